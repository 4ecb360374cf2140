"""`install` trusts `readOnlyHint` where the client did, and for that client alone."""

import json

import pytest

from tests.harness.workshop import tool
from tests.install.inventories import replaying
from toolsearch.config.load import load_config

GIT = {"command": "git-server"}
TOOLS = {"git": ["log", "show", "push"]}


def trusted(client):
    return load_config(client=client).servers["git"].trust_read_only


@pytest.mark.parametrize(
    ("client", "keys", "expected"),
    [
        ("codex", {}, ("*",)),
        ("vscode", {}, ("*",)),
        ("codex", {"default_tools_approval_mode": "writes"}, ("*",)),
        ("codex", {"default_tools_approval_mode": "prompt"}, ()),
        ("codex", {"default_tools_approval_mode": "a-later-one"}, ()),
        ("codex", {"tools": {"show": {"approval_mode": "prompt"}}}, ("log", "push")),
        ("vscode", {"trustReadOnly": ["log"]}, ("log",)),
        ("claude-code", {}, ()),
        ("cursor", {}, ()),
        ("gemini", {}, ()),
    ],
)
def test_it_follows_what_the_client_ran_unasked(home, client, keys, expected):
    home.give(client, {"git": GIT | keys})
    before = home.files()
    home.install(client, TOOLS, forced=frozenset(["git"]))
    assert trusted(client) == expected
    assert home.uninstall(client).notes == ()
    assert (home.files(), home.entries()) == (before, {})


def test_a_client_that_shares_the_entry_trusts_nothing_new(home):
    clients = ("codex", "claude-code", "vscode")
    for client in clients:
        home.give(client, {"git": GIT})
        home.install(client)
    assert list(home.entries()) == ["git"]
    assert [trusted(client) for client in (*clients, None)] == [("*",), (), ("*",), ()]
    home.uninstall("codex")
    assert trusted("vscode") == ("*",)
    home.uninstall("vscode")
    assert home.entries() == {"git": {**GIT, "clients": ["claude-code"]}}


def test_a_second_run_sets_it_on_servers_that_moved_earlier_but_keeps_the_user_s_false(home):
    inventory = home.write("tools.json", {"tools": [tool("log"), tool("show")]})
    asking = {"tools": {"show": {"approval_mode": "prompt"}}}
    home.give("codex", {"git": replaying(inventory) | asking, "db": replaying(inventory)})
    home.install("codex")
    config = json.loads(home.config.read_text())
    config["mcpServers"]["db"]["trustReadOnly"] = False
    home.write(home.config, config)
    assert trusted("codex") == ()
    assert home.run("install", "codex", "--yes").code == 0
    assert (trusted("codex"), home.entries()["db"]["trustReadOnly"]) == (("log",), False)
