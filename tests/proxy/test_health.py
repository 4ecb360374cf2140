"""A server's health is the latest that any proxy saw, in words that hold no secret."""

import time

import pytest

from tests.harness.waiting import until
from tests.history.test_secrets import all_that_is_saved
from toolsearch.config.environment import Environment
from toolsearch.config.load import load_config
from toolsearch.proxy.status import collect_status


def reports(shop, folder=None):
    """What a look that starts no server finds, by name."""
    environment = Environment(folder=folder or shop.folder, variables=shop.env)
    config = load_config([shop.config], environment=environment)
    found = collect_status(config, shop.index, start="none", embed=False)
    return {server.name: server for server in found.servers}


def test_a_running_proxy_saves_a_death_and_the_recovery(shop):
    shop.server()
    client, began = shop.connect(), time.time()
    client.call("one__work", do="die")
    died = until(lambda: (one := reports(shop)["one"]).error and one, "the failure")
    assert (died.state, died.remembered) == ("failed", True)
    assert died.error.endswith(": it exited with code 7.") and began < died.seen_at < time.time()
    assert b"out of cheese" not in all_that_is_saved(shop)
    client.call("one__work")
    well = until(lambda: not (one := reports(shop)["one"]).error and one, "the recovery")
    assert well.state == "saved" and well.seen_at > died.seen_at


def test_the_cause_is_saved_without_the_config_or_the_servers_words(shop):
    gateway = shop.server("gateway", http=True)
    shop.entries["missing"] = {"command": "private-program"}
    shop.entries["lost"] = {"command": "python", "cwd": "private-folder"}
    shop.save(history=False)
    client = shop.connect()
    gateway.change(away=503)
    client.call("gateway__work")
    client.close()
    assert {name: server.error.partition(": ")[2] for name, server in reports(shop).items()} == {
        "gateway": "it answered HTTP 503 Service Unavailable.",
        "missing": "its command was not found.",
        "lost": "its cwd is not a folder.",
    }
    assert b"private-" not in all_that_is_saved(shop)


@pytest.mark.slow
def test_neither_a_tools_error_nor_the_proxys_own_end_is_a_failure(shop):
    server = shop.server()
    client = shop.connect()
    client.call("one__work", do="return", result={"content": [], "isError": True})
    client.start_call("one__work", do="hold")
    server.wait_for("tools/call", 2)
    client.close()
    one = reports(shop)["one"]
    assert one.error is None and one.seen_at


@pytest.mark.slow
def test_a_failure_belongs_to_one_entry_and_to_the_folder_that_its_program_is_in(shop):
    here, there = shop.folder / "here", shop.folder / "there"
    for folder in (here, there):
        folder.mkdir()
        (folder / "server.py").write_text("raise SystemExit(3)")
    entry = shop.server().entry
    shop.entries = {
        "local": {**entry, "args": ["server.py"]},
        "anywhere": {**entry, "args": ["-c", "raise SystemExit(4)"]},
    }
    shop.save()
    shop.connect(cwd=here).close()
    assert "code 3" in reports(shop, here)["local"].error
    assert reports(shop, there)["local"].error is None
    assert "code 4" in reports(shop, there)["anywhere"].error
    shop.entries["anywhere"] = entry
    shop.save()
    assert reports(shop, there)["anywhere"].error is None
