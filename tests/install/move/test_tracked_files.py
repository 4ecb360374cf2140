"""The servers of a `.mcp.json` that git tracks go behind the proxy, and the file stays as it is."""

import json

import pytest

from tests.install.home import reasons
from tests.install.inventories import leaving_a_mark, sized_server
from toolsearch.config.edit.document import Document
from toolsearch.config.load import load_config
from toolsearch.install.discovery import Discovery
from toolsearch.install.journal import Journal
from toolsearch.install.registration import split_options

A, B = ({"command": name} for name in "ab")
ALL = {"enableAllProjectMcpServers": True}


def team_project(home, servers, settings=ALL, **private):
    home.track(home.give("claude-code", servers, project=True))
    home.write(home.project / ".claude/settings.local.json", settings)
    project = {"hasTrustDialogAccepted": True, **private}
    home.write(".claude.json", {"projects": {home.project.as_posix(): project}})


def private(home):
    return json.loads((home.path / ".claude.json").read_text())["projects"][home.project.as_posix()]


def config(home):
    files = split_options(private(home)["mcpServers"]["toolsearch"])[0]["--config"]
    return load_config(files, client="claude-code")


def edit_entry(home, name, **keys):
    path = config(home).files[-1]
    document = Document.read(path)
    entry = document.table(("mcpServers", name))
    home.write(path, document.amend(("mcpServers", name), entry | keys).text)


@pytest.mark.parametrize("kept", [{}, {"disabledMcpServers": []}, {"disabledMcpServers": ["x"]}])
def test_only_the_user_s_own_file_changes_and_it_gets_its_bytes_back(home, kept):
    team_project(home, {"a": A, "b": B}, **kept)
    before = home.files()
    home.install("claude-code")
    once = home.files()
    assert [path.name for path in once if once[path] != before.get(path)] == [".claude.json"]
    assert private(home)["disabledMcpServers"][-2:] == ["a", "b"]
    assert {name: s.command for name, s in config(home).servers.items()} == {"a": "a", "b": "b"}
    assert Discovery(home.project, client="claude-code")().outside == []
    again = home.install("claude-code")
    assert (again.notes, reasons(again), home.files()) == ((), {}, once)
    assert [server.name for server in home.uninstall("claude-code").returned] == ["a", "b"]
    assert home.files() == before


@pytest.mark.parametrize(
    ("settings", "kept", "reason"),
    [
        ({}, {}, "not approved"),
        ({"enabledMcpjsonServers": ["other"]}, {}, "not approved"),
        (ALL, {"hasTrustDialogAccepted": False}, "not approved"),
        (ALL | {"disabledMcpjsonServers": ["s"]}, {}, "disabledMcpjsonServers"),
        (ALL, {"disabledMcpServers": ["s"]}, "switched off"),
    ],
)
def test_a_server_that_the_client_would_not_start_is_not_started(home, settings, kept, reason):
    mark = home.root / "started"
    team_project(home, {"s": leaving_a_mark(mark)}, settings, **kept)
    before = home.files()
    assert reason in home.run("install", "claude-code", "--yes").out
    assert (mark.exists(), home.files()) == (False, before)


def test_the_proxy_follows_the_team_s_edits_but_takes_no_new_server_and_no_permission(home):
    team_project(home, {"a": A, "b": B}, ALL | {"permissions": {"deny": ["mcp__a__drop"]}})
    home.install("claude-code")
    edited = {**A, "args": ["--new"], "denyTools": [], "trustReadOnly": True}
    home.give("claude-code", {"a": edited, "late": B}, project=True)
    [a] = config(home).servers.values()
    assert (a.args, a.deny_tools, a.trust_read_only) == (("--new",), ("drop",), ())
    outside = Discovery(home.project, client="claude-code")().outside
    assert [server.name for server in outside] == ["late"]
    home.write(home.project / ".mcp.json", "<<<<<<< HEAD")
    assert ".mcp.json, line 1" in str(config(home).problems["a"])


@pytest.mark.parametrize(
    "rule", ["mcp__a__drop", "mcp__a__*", "mcp__*__drop", "mcp__a_*", "*__drop"]
)
def test_a_rule_that_the_team_adds_stops_the_server_until_it_is_migrated(home, rule):
    team_project(home, {"a": A})
    home.install("claude-code")
    shared = home.project / ".claude/settings.json"
    home.write(
        shared, {"permissions": {"deny": ["Bash", "mcp__ab__drop", "mcp__b*"], "allow": [rule]}}
    )
    assert list(config(home).servers) == ["a"]
    home.write(shared, {"permissions": {"deny": [rule]}})
    assert "toolsearch install claude-code" in str(config(home).problems["a"])
    home.install("claude-code")
    [a] = config(home).servers.values()
    assert ("drop" if rule.endswith("drop") else "*") in a.deny_tools


@pytest.mark.parametrize(
    ("entry", "settings"),
    [
        (A, {"hooks": {"PreToolUse": [{"matcher": "mcp__a__.*", "hooks": []}]}}),
        (A, {"hooks": {"PreToolUse": [{"matcher": "mcp__a_.*", "hooks": []}]}}),
        (A, {"disabledMcpjsonServers": ["a"]}),
        ({"type": "http", "url": "https://a.invalid", "headersHelper": "x"}, {}),
    ],
)
def test_a_server_that_can_no_longer_be_behind_the_proxy_goes_back(home, entry, settings):
    team_project(home, {"a": A, "b": B})
    home.install("claude-code")
    home.give("claude-code", {"a": entry, "b": B}, project=True)
    home.write(home.project / ".claude/settings.json", settings)
    assert list(config(home).problems) == ["a"]
    assert list(reasons(home.install("claude-code"))) == ["a"]
    assert (list(config(home).servers), config(home).problems) == (["b"], {})
    assert private(home)["disabledMcpServers"] == ["b"]


def test_a_second_hook_under_one_matcher_and_a_hook_on_any_server_s_tool_stop_the_server(home):
    logger = {"matcher": "mcp__.*", "hooks": [{"command": "log"}]}
    team_project(home, {"a": A}, ALL | {"hooks": {"PreToolUse": [logger]}})
    home.install("claude-code")
    for hook, stopped in (
        ({"matcher": "Edit|Notebook.*", "hooks": []}, []),
        ({"matcher": "mcp__.*", "hooks": [{"command": "refuse mcp__a__drop"}]}, ["a"]),
        ({"matcher": "Bash|.*delete.*", "hooks": []}, ["a"]),
    ):
        home.write(home.project / ".claude/settings.json", {"hooks": {"PreToolUse": [hook]}})
        assert list(config(home).problems) == stopped


@pytest.mark.parametrize("approval", [ALL, {"enabledMcpjsonServers": ["a", "b"]}])
def test_a_server_whose_approval_is_gone_is_not_started_and_goes_back(home, approval):
    """As after `claude mcp reset-project-choices`, or in another clone at the same path."""
    team_project(home, {"a": A, "b": B}, approval)
    home.install("claude-code")
    home.write(home.project / ".claude/settings.local.json", {"enabledMcpjsonServers": ["b"]})
    assert "no approval" in str(config(home).problems["a"])
    assert "not approved" in reasons(home.install("claude-code"))["a"]
    assert (list(config(home).servers), private(home)["disabledMcpServers"]) == (["b"], ["b"])


def test_on_a_branch_without_the_server_the_user_s_own_of_that_name_is_back(home):
    team_project(home, {"db": A})
    state = Document.read(home.path / ".claude.json")
    home.write(state.path, state.put(("mcpServers", "db"), B).text)
    home.install("claude-code")
    assert config(home).servers["db"].command == "a"
    home.give("claude-code", {}, project=True)
    assert config(home).servers["db"].command == "b"


def test_uninstall_leaves_off_what_was_disabled_and_keeps_a_restriction_for_next_time(home):
    team_project(home, {"a": A, "b": B})
    home.install("claude-code")
    edit_entry(home, "a", disabled=True)
    edit_entry(home, "b", denyTools=["drop"])
    assert "cannot take its denyTools" in " ".join(home.uninstall("claude-code").notes)
    assert private(home)["disabledMcpServers"] == ["a"]
    home.install("claude-code")
    assert {n: s.deny_tools for n, s in config(home).servers.items()} == {"b": ("drop",)}


def test_without_the_journal_the_servers_are_switched_on_again(home):
    team_project(home, {"a": A})
    home.install("claude-code")
    Journal("claude-code").path.unlink()
    home.uninstall("claude-code")
    assert not private(home).get("disabledMcpServers")
    assert not private(home).get("mcpServers")


def test_the_command_tries_the_server_and_says_that_the_file_stays(home):
    team_project(home, {"s": sized_server(home, "s", 2, 50)})
    said = home.run("install", "claude-code", "--yes").out
    assert "moves  s" in said
    assert "so it is not changed" in said
    assert '"tool": "t01"' in home.run("call", "s__t01").out
    assert "gets back s" in home.run("uninstall", "claude-code", "--yes").out


@pytest.mark.parametrize("words", [[], ["--tracked"], ["--tracked", "--keep-names"]], ids=str)
def test_the_other_readers_of_the_file_are_named_if_it_is_rewritten(home, words):
    team_project(home, {"s": A})
    for folder in (".copilot", ".qwen"):
        (home.path / folder).mkdir()
    said = home.run("install", "claude-code", "--dry-run", "--force", "s", *words).out
    assert (f"Qwen Code read {home.project / '.mcp.json'} too" in said) == bool(words)


def test_a_client_with_no_private_settings_leaves_the_servers(home):
    home.track(home.give("cursor", {"a": A}, project=True))
    assert "add --tracked" in reasons(home.install("cursor"))["a"]


@pytest.mark.parametrize(
    ("client", "entry"),
    [
        ("qwen", A | {"excludeTools": ["drop"]}),
        ("copilot", A | {"tools": ["read"]}),
        ("cursor", {"disabled": True}),
        ("windsurf", {"command": "${file:/a}", "disabledTools": ["drop"]}),
    ],
)
def test_the_user_s_server_stays_while_a_tracked_entry_of_its_name_restricts_it(
    home, client, entry
):
    home.give(client, {"db": A, "b": B})
    home.track(home.give(client, {"db": entry, "b": A}, project=True))
    [stay] = home.install(client).scopes[0].stays
    assert (stay.found.name, "no longer hide it" in stay.reason) == ("db", True)
    home.install(client, forced=frozenset({"db"}))
    assert list(home.servers(client)) == ["toolsearch"]


def test_a_stricter_entry_that_moves_too_holds_nothing(home):
    home.give("qwen", {"db": A})
    home.give("qwen", {"db": A | {"excludeTools": ["drop"]}}, project=True)
    assert reasons(home.install("qwen")) == {}
