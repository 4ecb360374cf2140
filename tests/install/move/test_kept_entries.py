"""A client rule that was added in the config holds again after `uninstall` and `install`."""

import pytest

from toolsearch.config.edit.document import Document
from toolsearch.config.load import load_config
from toolsearch.install.journal import Journal

DB = {"command": "db-server"}


def edit(home, key, value, config=None):
    config = config or home.config
    home.write(config, Document.read(config).put(("mcpServers", "db", key), value).text)


def served(client, field="deny_tools", files=()):
    return {n: getattr(s, field) for n, s in load_config(files, client=client).servers.items()}


@pytest.mark.parametrize(
    ("key", "value", "field", "expected"),
    [
        ("denyTools", ["drop_*"], "deny_tools", ("drop_*",)),
        ("allowTools", [], "allow_tools", ()),
        ("confirmTools", True, "confirm_tools", ("*",)),
        ("onChange", "hold", "hold_changes", True),
        ("prefix", "sql", "prefix", "sql"),
    ],
)
def test_the_kept_entry_is_used_again_however_often(home, key, value, field, expected):
    home.give("cursor", {"db": DB})
    home.install("cursor")
    edit(home, key, value)
    for _ in range(2):
        home.uninstall("cursor")
        home.install("cursor")
        assert served("cursor", field) == {"db": expected}


def test_also_in_a_project(home):
    home.give("cursor", {"db": DB}, project=True)
    home.install("cursor")
    configs = Journal.load("cursor").scope(home.project).configs
    edit(home, "denyTools", ["drop_*"], configs[-1])
    home.uninstall("cursor")
    home.install("cursor")
    assert served("cursor", files=configs) == {"db": ("drop_*",)}


@pytest.mark.parametrize("clients", [[], None], ids=["as the release kept it", "shared with all"])
def test_also_where_nothing_says_whose_it_was(home, clients):
    entry = {**DB, "denyTools": ["drop_*"]} | ({} if clients is None else {"clients": clients})
    home.write(home.config, {"mcpServers": {"db": entry}})
    home.give("cursor", {"db": DB})
    home.install("cursor")
    assert served("cursor") == {"db": ("drop_*",)}


def test_also_where_another_client_went_on_using_it(home):
    for client in ("cursor", "claude-code"):
        home.give(client, {"db": DB})
        home.install(client)
    edit(home, "denyTools", ["drop_*"])
    home.uninstall("cursor")
    home.install("cursor")
    assert served("cursor") == served("claude-code") == {"db": ("drop_*",)}


def test_a_new_rule_joins_it_and_a_new_command_takes_its_guards(home):
    home.give("claude-code", {"db": DB})
    home.install("claude-code")
    edit(home, "denyTools", ["drop_*"])
    home.uninstall("claude-code")
    home.write(".claude/settings.json", {"permissions": {"deny": ["mcp__db__wipe"]}})
    home.install("claude-code")
    assert served("claude-code") == {"db": ("drop_*", "wipe")}
    home.uninstall("claude-code")
    home.give("claude-code", {"db": {**DB, "args": ["--v2"]}})
    home.install("claude-code")
    assert list(served("claude-code").values()) == [("drop_*", "wipe")]
