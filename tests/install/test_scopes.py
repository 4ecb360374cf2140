"""Several clients, several runs and several scopes share one config without getting mixed up."""

import pytest

from tests.install.home import reasons
from toolsearch.config.edit.document import Document
from toolsearch.config.load import load_config
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.install.discovery import Discovery
from toolsearch.install.overview import outside_by_client
from toolsearch.install.registration import split_options

A, B, C = ({"command": name} for name in "abc")


def served(client, proxy):
    """By name, the command of each server that this registration serves."""
    config = load_config(split_options(proxy)[0]["--config"], client=client)
    return {name: server.command for name, server in config.servers.items()}


def add_to(home, client, name, native):
    table = home.table(client)
    table.path.write_bytes(Document.read(table.path).put((*table.keys, name), native).encode())


def test_a_second_run_takes_only_new_servers_and_keeps_edits_to_the_registration(home):
    home.give("codex", {"a": A})
    home.install("codex")
    once = home.files()
    assert "Nothing new" in home.run("install", "codex", "--yes").out
    assert home.files() == once
    proxy = home.servers("codex")["toolsearch"]
    edited = {"args": [*proxy["args"], "--mode", "true"], "startup_timeout_sec": 99}
    add_to(home, "codex", "toolsearch", proxy | edited)
    add_to(home, "codex", "b", {**B, "env_vars": ["KEY"]})
    assert [move.name for move in home.install("codex").scopes[0].moves] == ["b"]
    assert home.servers("codex") == {"toolsearch": proxy | edited | {"env_vars": ["KEY"]}}
    home.uninstall("codex")
    assert home.servers("codex") == {"a": A, "b": {**B, "env_vars": ["KEY"]}}


def test_clients_share_the_same_server_and_each_keeps_its_own_namesake(home):
    home.give("cursor", {"same": {**A, "env": {"K": "${env:HOME}"}}, "db": B})
    home.give("gemini", {"same": {**A, "env": {"K": "$HOME"}, "args": []}, "db": C})
    home.give("vscode", {"db": {"type": "stdio", **C}})
    before = home.files()
    for client in ("cursor", "gemini", "vscode"):
        home.install(client)
    assert {name: entry["clients"] for name, entry in home.entries().items()} == {
        "same": ["cursor", "gemini"],
        "db": ["cursor"],
        "db-gemini": ["gemini", "vscode"],
    }
    assert served("cursor", home.servers("cursor")["toolsearch"]) == {"same": "a", "db": "b"}
    home.uninstall("cursor")
    assert served("gemini", home.servers("gemini")["toolsearch"]) == {"same": "a", "db-gemini": "c"}
    home.uninstall("gemini")
    home.uninstall("vscode")
    assert (home.files(), home.entries()) == (before, {})


def test_another_client_s_unguarded_copy_is_no_way_around_a_deny_rule(home):
    home.write(".claude/settings.json", {"permissions": {"deny": ["mcp__git__push"]}})
    for client in ("cursor", "claude-code"):
        home.give(client, {"git": A})
        home.install(client)
    servers = load_config(client="claude-code").servers.values()
    assert [server.deny_tools for server in servers] == [("push",)]


def test_a_server_that_the_user_put_in_the_config_outlives_an_uninstall(home):
    text = '{\n  // mine\n  "mcpServers": {\n    "a": {"command": "a"}\n  }\n}\n'
    home.write(home.config, text)
    home.give("cursor", {"a": A, "b": B})
    home.install("cursor")
    home.uninstall("cursor")
    assert (home.config.read_text(), home.servers("cursor")) == (text, {"a": A, "b": B})


@pytest.mark.parametrize("client", ["claude-code", "cursor", "vscode", "gemini"])
def test_a_project_ends_with_one_proxy_that_has_both_scopes(home, client):
    home.write(home.config, {"mcpServers": {"db": {**C, "clients": ["codex"]}}})
    home.give(client, {"a": A, "db": A})
    home.give(client, {"b": B, "db": B}, project=True)
    before = home.files()
    home.install(client)
    db = f"db-{client}"
    assert list(home.servers(client)) == list(home.servers(client, True)) == ["toolsearch"]
    assert served(client, home.servers(client)["toolsearch"]) == {"a": "a", db: "a"}
    assert served(client, home.servers(client, True)["toolsearch"]) == {"a": "a", "b": "b", db: "b"}
    home.uninstall(client)
    assert home.files() == before
    assert list((home.config.parent / "projects").iterdir()) == []


def test_each_scope_can_be_done_and_undone_alone(home):
    home.give("cursor", {"a": A})
    home.give("cursor", {"b": B}, project=True)
    home.install("cursor", scope="project")
    assert home.servers("cursor") == {"a": A}
    home.install("cursor", scope="user")
    assert served("cursor", home.servers("cursor", True)["toolsearch"]) == {"a": "a", "b": "b"}
    home.uninstall("cursor", "user")
    assert home.servers("cursor") == {"a": A}
    assert served("cursor", home.servers("cursor", True)["toolsearch"]) == {"b": "b"}


def test_a_file_that_git_tracks_is_rewritten_only_when_asked(home, monkeypatch):
    local = {home.project.as_posix(): {"mcpServers": {"c": C}}}
    state = home.give("claude-code", {"a": A}, projects=local)
    shared = home.give("claude-code", {"b": B}, project=True)
    home.track(shared)
    before = home.files()
    (home.project / "src").mkdir()
    monkeypatch.chdir(home.project / "src")
    assert "--tracked" in reasons(home.install("claude-code"))["b"]
    assert shared.read_bytes() == before[shared]
    home.install("claude-code", tracked=True)
    assert home.servers("claude-code", True) == {}
    [proxy] = Document.read(state).table(("projects", *local, "mcpServers")).values()
    assert served("claude-code", proxy) == {"a": "a", "b": "b", "c": "c"}
    home.uninstall("claude-code")
    assert home.files() == before


def test_secrets_are_not_moved_into_a_tracked_config_unasked(home):
    home.give("cursor", {"a": A})
    config = home.write(home.project / "ours.json", {"mcpServers": {}})
    home.track(config)
    with pytest.raises(ToolsearchError, match="git tracks it"):
        home.install("cursor", configs=(config,))


def test_an_entry_that_a_project_amends_stays(home):
    home.give("codex", {"a": A, "b": B})
    home.give("codex", {"a": {"enabled": False}}, project=True)
    home.install("codex")
    assert list(home.servers("codex")) == ["a", "toolsearch"]


def test_a_project_inside_an_installed_one_stays_as_it_is(home, monkeypatch):
    home.track(home.write(home.project / "README", ""))
    home.give("codex", {"a": A}, project=True)
    inner = home.write(home.project / "inner/.codex/config.toml", '[mcp_servers.b]\ncommand = "b"')
    home.install("codex")
    monkeypatch.chdir(inner.parents[1])
    assert "would hide the other" in reasons(home.install("codex"))["b"]


def test_a_project_that_is_away_is_undone_when_it_is_back(home, monkeypatch):
    home.give("cursor", {"b": B}, project=True)
    before = home.files()
    home.install("cursor")
    monkeypatch.chdir(home.path)
    away = home.project.rename(home.root / "away")
    assert "left for later" in home.uninstall("cursor").notes[0]
    away.rename(home.project)
    home.uninstall("cursor")
    assert home.files() == before


def test_the_home_folder_is_not_a_project(home, monkeypatch):
    home.give("cursor", {"a": A})
    monkeypatch.chdir(home.path)
    assert [part.scope.project for part in home.install("cursor").scopes] == [None]


def test_a_proxy_registered_by_hand_keeps_its_config_and_comes_back(home):
    config = home.write("mine.json", {"mcpServers": {"b": B}})
    by_hand = {"command": "toolsearch", "args": ["serve", "--config", str(config)]}
    home.give("cursor", {"toolsearch": by_hand, "a": A})
    before = home.files()
    with pytest.raises(ConfigError, match="add --config"):
        home.install("cursor")
    home.install("cursor", configs=(config,))
    assert served("cursor", home.servers("cursor")["toolsearch"]) == {"a": "a", "b": "b"}
    home.uninstall("cursor")
    assert home.files() == before


def test_servers_outside_the_proxy_are_named_past_a_broken_file(home):
    home.give("codex", {"a": A})
    home.install("codex")
    add_to(home, "codex", "late", B)
    add_to(home, "codex", "off", {**B, "enabled": False})
    home.write(home.table("cursor").path, "{broken")
    home.give("cursor", {"own": C}, project=True)
    assert outside_by_client(Discovery(home.project)()) == {"cursor": ["own"], "codex": ["late"]}
