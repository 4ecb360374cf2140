"""With a saved index, a server runs only when it is used."""

import json
import sqlite3
import subprocess
import sys

import psutil
import pytest

from tests.harness.clients import value_of
from tests.harness.waiting import is_running, until
from tests.harness.workshop import tool


@pytest.mark.posix
@pytest.mark.slow(but="legacy-client")
def test_listing_and_searching_start_nothing_and_a_call_starts_only_its_server(shop, modern):
    offers = {"prompts": [{"name": "p"}], "resources": []}
    used, unused = shop.server("used", **offers), shop.server("unused", **offers)
    shop.run("index")
    client = shop.connect("--mode", "true", modern=modern, capabilities={"roots": {}})
    assert "used: work" in client.tools()["search_tools"]["description"]
    assert len(client.request("prompts/list")["prompts"]) == 2
    assert client.request("resources/list")["resources"] == []
    assert len(client.found("work")) == 2
    proxy = psutil.Process(client.process.pid)
    assert proxy.children(recursive=True) == []
    pid = value_of(client.call("used__work", do="introspect"))["pid"]
    assert [child.pid for child in proxy.children(recursive=True)] == [pid]
    assert (len(used.pids()), len(unused.pids())) == (2, 1)


def test_an_always_loaded_server_starts_at_once(shop):
    server = shop.server(entry={"alwaysLoad": True})
    shop.run("index")
    shop.connect()
    until(lambda: len(server.pids()) == 2, "the start")


def test_a_saved_listing_is_refreshed_when_its_server_starts(shop):
    server = shop.server(tools=["work", "old"])
    shop.run("index")
    server.change(tools=[tool("work"), tool("new")])
    client = shop.connect()
    assert list(client.tools()) == ["one__work", "one__old"]
    assert client.direct("one__old")["isError"]
    assert not server.got("tools/call")
    assert list(client.tools()) == ["one__work", "one__new"]
    client.close()
    assert list(shop.connect().tools()) == ["one__work", "one__new"]


@pytest.mark.slow
def test_day_old_listings_are_refreshed_one_server_at_a_time(shop):
    servers = [shop.server(name) for name in "abc"]
    shop.run("index")
    with sqlite3.connect(shop.index / "index.sqlite") as database:
        database.execute("UPDATE listings SET saved_at = saved_at - 25 * 3600 WHERE server < 'c'")
    for server in servers:
        server.change(tools=[tool("new")], at_start="hang" if server is servers[0] else None)
    shop.entries["a"]["startSeconds"] = 3
    shop.save()
    client = shop.connect()
    until(lambda: len(servers[0].pids()) == 2, "the first refresh")
    assert len(servers[1].pids()) == 1
    until(lambda: list(client.tools()) == ["a__work", "b__new", "c__work"], "the second refresh")
    until(lambda: not is_running(servers[1].pids()[1]), "its server to be stopped again")
    assert len(servers[2].pids()) == 1


@pytest.mark.slow
def test_an_idle_server_is_stopped_but_never_during_a_call(shop):
    server = shop.server(entry={"stopAfterIdleSeconds": 0.3})
    client = shop.connect()
    assert value_of(client.call("one__work", do="progress", steps=1, pause=1.5)) == "done"
    until(lambda: not any(map(is_running, server.pids())), "the stop")
    assert value_of(client.call("one__work", do="count")) == 1


def test_the_opening_from_saved_listings_equals_the_one_from_live_servers(shop, modern):
    shop.server(instructions="Mind the gap.")
    shop.save(mode=True)
    live = shop.connect(modern=modern)
    answers = json.dumps([live.opening, live.tools()])
    live.close()
    saved = shop.connect(modern=modern)
    assert json.dumps([saved.opening, saved.tools()]) == answers


@pytest.mark.posix
@pytest.mark.slow
def test_nothing_at_import_needs_posix():
    code = """
import asyncio, importlib, os, pkgutil, signal, sys
import click, filelock, httpx, mcp, numpy, rich.console, uvicorn
import toolsearch
extras = ("psycopg", "sentence_transformers")
for name in ("fcntl", "pwd", "grp", "resource", "termios", "tty", "pty", *extras):
    sys.modules[name] = None
for name in ("killpg", "setsid", "getpgid", "getuid", "geteuid", "fork"):
    delattr(os, name)
del signal.SIGKILL, signal.SIGHUP
for module in pkgutil.walk_packages(toolsearch.__path__, "toolsearch."):
    try:
        if module.name != "toolsearch.__main__":
            importlib.import_module(module.name)
    except ModuleNotFoundError as error:
        assert error.name in extras, error
"""
    subprocess.run([sys.executable, "-c", code], check=True)
