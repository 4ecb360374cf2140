"""A saved listing saves a start, and never gives an answer that its server would not."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.harness.clients import RemoteError, StdioClient, refusal_of, value_of
from tests.harness.waiting import until
from tests.harness.workshop import SERVERS, Server, tool

READS, DESTROYS = {"readOnlyHint": True}, {"destructiveHint": True}


def resource(name):
    return {"uri": f"notes://{name}", "name": name}


def uris(client):
    return [each["uri"] for each in client.request("resources/list")["resources"]]


def folder_in(shop, name):
    (folder := shop.folder / name).mkdir()
    return folder


@pytest.fixture(params=["serve", "wrap"])
def front(request, shop):
    """Opens a client to the server "one". Returns it, and what stands before the server's names."""

    def connect(cwd=shop.folder):
        if request.param == "serve":
            return shop.connect(cwd=cwd), "one__"
        entry = shop.entries["one"]
        words = [
            "--name",
            "one",
            "--index",
            str(shop.index),
            "--",
            entry["command"],
            *entry["args"],
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = shop.spawn([*shop.program, "wrap", *words], cwd=cwd, **pipes)
        return StdioClient(process).open(), ""

    return connect


@pytest.mark.slow(but="serve")
def test_one_command_line_is_another_server_in_each_project(shop, front):
    shop.entries["one"] = {"command": sys.executable, "args": ["-S", "server.py", "spec.json"]}
    shop.save()
    # The first two agree, which would do for a command that named nothing in the folder.
    for project, name in (("a", "same"), ("b", "same"), ("c", "other")):
        shutil.copy(SERVERS / "scripted.py", (folder := folder_in(shop, project)) / "server.py")
        Server(folder / "spec.json", {"tools": [tool(name)], "instructions": f"Be {name}."})
        client, prefix = front(folder)
        assert list(client.tools()) == [prefix + name]
        assert client.opening["instructions"].endswith(f"Be {name}.")
        client.close()
    assert shop.connect(cwd=folder_in(shop, "empty")).tools() == {}


@pytest.mark.parametrize("agree", [True, False])
def test_a_listing_serves_a_new_folder_once_two_have_given_it(shop, agree):
    server = shop.server()
    for project in "abc":
        client = shop.connect(cwd=folder_in(shop, project))
        assert "one__work" in client.tools()
        client.close()
        if not agree:
            server.change(tools=[tool("work"), tool(project)])
    assert len(server.pids()) == (2 if agree else 3)


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.slow(but="serve-False")
def test_what_a_server_has_gained_is_not_refused(shop, front, running):
    server = shop.server(prompts=[])
    front()[0].close()
    client, prefix = front()
    if running:
        client.direct(f"{prefix}work")
    server.change(tools=[tool("work"), tool("new")], prompts=[{"name": "new"}])
    assert value_of(client.direct(f"{prefix}new"))["tool"] == "new"
    assert client.request("prompts/get", name=f"{prefix}new")["messages"]


def test_a_search_by_name_finds_what_a_server_has_gained(shop):
    server, other = shop.server(), shop.server("two")
    shop.run("index")
    server.change(tools=[tool("new")])
    assert shop.connect().found("select:one__new") == ["one__new"]
    assert len(other.pids()) == 1


def test_wrong_names_have_a_server_listed_at_a_bounded_rate(shop):
    server = shop.server()
    client = shop.connect()
    calls = [client.start_call(f"one__wrong{number}") for number in range(60)]
    assert all("There is no tool" in refusal_of(client.finish(call)) for call in calls)
    assert 1 < len(server.got("tools/list")) < 10


def test_a_server_that_had_resources_is_asked_for_them(shop, front):
    server = shop.server(resources=[resource("monday")])
    front()[0].close()
    client, _ = front()
    for day in ("tuesday", "wednesday"):  # Stopped, and then running but announcing nothing.
        server.change(resources=[resource(day)])
        assert uris(client) == [f"notes://{day}"]
    assert not client.heard("resources/list_changed")


def test_a_server_that_does_not_come_up_has_no_resources_and_holds_up_no_others(shop):
    down = shop.server("down", resources=[resource("old")])
    shop.server("up", resources=[resource("new")])
    shop.run("index")
    down.change(at_start="exit")
    assert uris(shop.connect()) == ["notes://new"]


def test_resources_that_come_late_are_announced(shop):
    shop.server(resources=[resource("late")])
    shop.run("index")
    shop.save(openingWaitSeconds=0)
    client = shop.connect()
    assert uris(client) == []
    client.wait_to_hear("resources/list_changed")
    assert uris(client) == ["notes://late"]


def test_a_running_server_that_announces_nothing_is_asked_for_its_tools(shop):
    server = shop.server(announces=False)
    client = shop.connect()
    client.call("one__work")
    server.change(tools=[tool("new")])
    until(lambda: list(client.tools()) == ["one__new"], "the new list")


@pytest.mark.parametrize("now", [DESTROYS, {}], ids=["destructive", "no-hints"])
@pytest.mark.slow(but="serve-destructive")
def test_a_call_does_not_run_on_the_approval_of_a_tool_that_was_read_only(shop, front, now):
    server = shop.server(tools=[tool("sync", annotations=READS)])
    front()[0].close()
    server.change(tools=[tool("sync", annotations=now)])
    client, prefix = front()
    assert client.tools()[f"{prefix}sync"]["annotations"] == READS
    for _ in range(2):  # A client that ignores the notification still holds the old approval.
        assert "no longer marked as read-only" in refusal_of(client.direct(f"{prefix}sync"))
    client.wait_to_hear("tools/list_changed")
    assert not server.got("tools/call")
    assert client.tools()[f"{prefix}sync"]["annotations"] == now
    assert value_of(client.direct(f"{prefix}sync"))["tool"] == "sync"


def test_call_tool_does_not_run_a_tool_that_has_become_destructive(shop):
    server = shop.server(tools=[tool("sync", annotations=READS)])
    shop.run("index")
    server.change(tools=[tool("sync", annotations=DESTROYS)])
    client = shop.connect("--mode", "true")
    assert "call_destructive_tool" in refusal_of(client.call("one__sync"))
    assert client.wait_to_hear("tools/list_changed") and "call_destructive_tool" in client.tools()
    assert not server.got("tools/call")


@pytest.mark.parametrize("front", ["wrap"], indirect=True)
@pytest.mark.slow
def test_a_wrapped_server_that_hangs_at_start_ends_the_call_with_the_cause(shop, front):
    server = shop.server()
    front()[0].close()
    server.change(at_start="hang")
    shop.env["MCP_TIMEOUT"] = "1500"
    client, _ = front()
    said = refusal_of(client.direct("work"))
    assert said.startswith("The call did not run.") and "waiting for the database" in said
    server.change(at_start=None)
    until(lambda: not client.direct("work").get("isError"), "a start that works")


@pytest.mark.parametrize("front", ["wrap"], indirect=True)
def test_a_wrapped_server_that_has_never_started_fails_its_handshake(shop, front):
    shop.server(at_start="exit")
    with pytest.raises(RemoteError, match="no licence key"):
        front()


@pytest.mark.slow
def test_a_client_with_no_session_is_held_to_the_hints_that_it_read(shop):
    server = shop.server(tools=["work", tool("sync", annotations=READS)])
    shop.run("index")
    server.change(tools=[tool("work"), tool("sync", annotations=DESTROYS)])
    client = shop.serve_http().connect(modern=True)
    client.tools()
    client.direct("one__work")
    assert "no longer marked" in refusal_of(client.direct("one__sync"))
    client.tools()
    assert value_of(client.direct("one__sync"))["tool"] == "sync"


def test_a_slow_or_failed_list_of_resources_is_not_replaced_by_an_old_one(shop):
    server = shop.server(resources=[resource("old")])
    client = shop.connect()
    server.change(resources=[resource("new")], resources_seconds=1.3)
    assert uris(client) == ["notes://new"]
    server.change(resources_fault=True, resources_seconds=None)
    assert uris(client) == []


@pytest.mark.slow
def test_a_change_to_a_rule_the_mode_or_a_listing_is_in_the_next_window_s_first_list(shop):
    def listed(*arguments):
        return str(shop.connect(*arguments).tools())

    server = shop.server(tools=["work", "rest"])
    shop.save(mode=True)
    first = shop.connect()
    assert "one: rest, work" in listed()
    assert "one__work" in listed("--mode", "false")
    server.change(tools=[tool("work"), tool("zebra")])
    first.call("one__work", do="announce")
    until(lambda: "one: work, zebra" in listed())
    shop.entries["one"]["denyTools"] = ["work"]
    shop.save()
    assert "one: zebra" in listed()


def test_a_server_whose_saved_tools_are_lost_is_listed_again(shop):
    shop.server()
    shop.run("index")
    with closing(sqlite3.connect(shop.index / "index.sqlite")) as database, database:
        assert database.execute("DELETE FROM blocks").rowcount
    assert list(shop.connect().tools()) == ["one__work"]
