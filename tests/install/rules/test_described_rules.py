"""The rules of the clients that are given as data are migrated, or hold their server in place."""

import pytest

from tests.install.home import reasons
from tests.install.rules.test_client_rules import SERVERS, TOOLS, hook, migrated
from toolsearch.config.edit.document import Document

QWEN, ZED = ".qwen/settings.json", ".config/zed/settings.json"
KIRO, DEVIN = ".kiro/settings/permissions.yaml", ".config/devin/config.json"
ANTIGRAVITY = ".gemini/antigravity-cli/settings.json"
CLINE = ".cline/data/settings/global-settings.json"
PUSH = {"git": ["push"]}


def deny(*rules, key="deny"):
    return {"permissions": {key: list(rules)}}


def zed_tools(default="confirm", **tools):
    named = {f"mcp:{name.replace('__', ':')}": given for name, given in tools.items()}
    return {"agent": {"tool_permissions": {"default": default, "tools": named}}}


def zed_profiles(**profiles):
    return {"agent": {"profiles": profiles}}


def profile(server="git", has_all=True, **tools):
    return {"enable_all_context_servers": has_all, "context_servers": {server: {"tools": tools}}}


def kiro(effect, match, more=""):
    return f"rules:\n  - capability: mcp\n    effect: {effect}\n    match: [{match}]\n    {more}"


def install(home, client, file, content):
    path = home.write(file, content)
    if path == home.table(client).path:
        home.give(client, SERVERS, **content)
    else:
        home.give(client, SERVERS)
    return home.install(client, TOOLS)


@pytest.mark.parametrize(
    ("client", "file", "content", "expected"),
    [
        ("qwen", QWEN, deny("mcp__git__push", "Bash(git push)"), PUSH),
        ("qwen", QWEN, deny("mcp__git"), {"git": ["*"]}),
        ("qwen", QWEN, deny("mcp__my.db__table.drop"), {"my.db": ["table.drop"]}),
        ("qwen", QWEN, deny("mcp__my.*"), {"my.db": ["*"]}),
        ("qwen", QWEN, deny("mcp__*__push"), {}),
        ("qwen", QWEN, {"tools": {"disabled": ["mcp__git__push", "mcp__git__l*"]}}, PUSH),
        (
            "qwen",
            "../etc/qwen-code/settings.json",
            {"tools": {"exclude": ["mcp__git__push"]}},
            PUSH,
        ),
        ("qwen", "../project/.qwen/settings.json", deny("mcp__git__push"), PUSH),
        ("cline", CLINE, {"disabledTools": ["git__push", "editor", "git__*"]}, PUSH),
        ("zed", ZED, zed_tools(git__push={"default": "deny"}, git__log={"default": "allow"}), PUSH),
        ("zed", ZED, zed_profiles(write=profile(push=False, log=True)), PUSH),
        ("kiro", KIRO, kiro("deny", "git/push"), PUSH),
        ("kiro", KIRO, kiro("deny", "git/push").replace("mcp", "shell"), {}),
        ("windsurf", DEVIN, deny("mcp__git__p*", "Exec(git)"), {"git": ["p*"]}),
        ("antigravity", ANTIGRAVITY, deny("mcp(git/push)", "mcp(my.db)", "command(git)"), PUSH),
        (
            "antigravity",
            ".gemini/config/config.json",
            {"userSettings": {"globalPermissionGrants": {"deny": ["mcp(git/*)"]}}},
            {"git": ["*"]},
        ),
        ("copilot", ".copilot/hooks/a.json", hook("push|log", "preToolUse"), {}),
    ],
)
def test_a_deny_rule_becomes_deny_tools_and_no_more(home, client, file, content, expected):
    assert reasons(install(home, client, file, content)) == {}
    assert migrated(home) == expected


@pytest.mark.parametrize(
    ("client", "file", "content"),
    [
        ("qwen", QWEN, {"permissions": {"deny": ["mcp__s__b_c_1ngn9lp"]}}),
        ("cline", CLINE, {"disabledTools": ["s__b_c_e0d7fc9d"]}),
    ],
)
def test_a_name_that_the_client_hashed_is_traced_to_its_tool(home, client, file, content):
    """The real clients gave `b.c` these names."""
    home.write(file, content)
    home.give(client, {"s": {"command": "c"}}, **(content if client == "qwen" else {}))
    home.install(client, {"s": ["a", "b.c"]})
    assert "b.c" in migrated(home)["s"]


@pytest.mark.parametrize(
    ("client", "file", "content"),
    [
        ("copilot", ".copilot/settings.json", {"disabledMcpServers": ["git"]}),
        ("qwen", QWEN, {"mcp": {"excluded": ["g*"]}}),
        ("qwen", QWEN, {"mcp": {"allowed": ["my.*", "toolsearch"]}}),
    ],
)
def test_a_server_that_was_off_moves_switched_off(home, client, file, content):
    install(home, client, file, content)
    assert migrated(home, "disabled") == {"git": True}


@pytest.mark.parametrize(
    ("client", "file", "content", "reason"),
    [
        ("copilot", ".copilot/hooks/a.json", hook("git-p.*", "preToolUse"), "preToolUse hook"),
        ("copilot", "../project/.claude/settings.json", hook("", command="grep git-push"), "names"),
        ("copilot", "../etc/github-copilot/managed-settings.json", deny("git(push)"), "git(push)"),
        (
            "copilot",
            "../project/.github/copilot/settings.json",
            {"disabledMcpServers": ["git"]},
            "disabledMcpServers",
        ),
        ("qwen", QWEN, deny("mcp__git__push", key="ask"), "cannot ask through Qwen Code"),
        ("qwen", QWEN, hook("mcp__git__.*"), "PreToolUse hook"),
        ("qwen", ".qwen/agents/a.md", "---\ndisallowedTools: edit, mcp__git\n---\n", "mcp__git"),
        ("qwen", ".qwen/mcpApprovals.json", {"/p": {"git": {"status": "rejected"}}}, "rejection"),
        ("cline", ".cline/hooks/PreToolUse", "#!/bin/sh\ngrep -q git__push && exit 1", "names git"),
        ("zed", ZED, zed_tools("allow", git__push={"default": "confirm"}), "cannot ask"),
        ("zed", ZED, zed_tools(git__push={"always_deny": [{"pattern": "."}]}), "mcp:git:push"),
        ("zed", ZED, zed_profiles(safe=profile(push=False)), 'profile "safe"'),
        ("kiro", KIRO, kiro("Deny", "git/push"), "Deny rule"),
        ("kiro", KIRO, kiro("ask", "git/*"), "cannot ask"),
        ("kiro", KIRO, kiro("allow", "'*'", "exclude: [git/push]"), "exclusion git/push"),
        ("kiro", KIRO, kiro("deny", "git/*", "exclude: [git/log]"), "makes an exception"),
        ("kiro", ".kiro/workspace-roots/ab/permissions.yaml", kiro("deny", "git/push"), "git/push"),
        ("kiro", ".kiro/agents/a.json", {"excludedTools": ["@git/push"]}, "excludedTools"),
        (
            "kiro",
            "../project/.kiro/hooks/a.json",
            {"hooks": [{"trigger": "PreToolUse", "matcher": "mcp_git_push"}]},
            "names git",
        ),
        ("windsurf", DEVIN, deny("mcp__git__push", key="ask"), "cannot ask"),
        (
            "windsurf",
            ".codeium/windsurf/hooks.json",
            {"hooks": {"pre_mcp_tool_use": [{"command": "check --server git"}]}},
            "names git",
        ),
        ("antigravity", ANTIGRAVITY, deny("mcp(git/push)", key="ask"), "cannot ask"),
        ("antigravity", ".gemini/config/projects/a.json", {"a": deny("mcp(git/push)")}, "git/push"),
    ],
)
def test_a_rule_that_cannot_move_holds_its_server_alone(home, client, file, content, reason):
    stays = reasons(install(home, client, file, content))
    assert reason in stays["git"]
    assert list(home.entries()) == ["my.db"]


@pytest.mark.parametrize(
    ("client", "file", "content"),
    [
        ("copilot", "../etc/github-copilot/managed-settings.json", {"allowedMcpServers": []}),
        ("qwen", QWEN, {"mcp": {"allowed": ["git", "my.db"]}}),
        ("qwen", QWEN, deny("mcp__*")),
        ("zed", ZED, zed_tools("deny", git__log={"default": "allow"})),
        ("zed", ZED, zed_profiles(few=profile("toolsearch", has_all=False, call_tool=True))),
        ("kiro", KIRO, kiro("deny", "'*'", "exclude: [git/*]")),
        ("antigravity", ANTIGRAVITY, deny("mcp(*)")),
    ],
)
def test_a_rule_over_all_servers_moves_none(home, client, file, content):
    assert list(reasons(install(home, client, file, content))) == list(SERVERS)
    assert home.entries() == {}


@pytest.mark.parametrize(
    ("client", "file", "content"),
    [
        ("qwen", QWEN, deny("mcp__toolsearch__call_tool", key="ask")),
        ("zed", ZED, zed_tools("allow", toolsearch__call_tool={"default": "confirm"})),
        ("windsurf", DEVIN, deny("mcp__toolsearch__call_tool", key="ask")),
        ("antigravity", ANTIGRAVITY, deny("mcp(toolsearch/call_tool)", key="ask")),
    ],
)
def test_a_rule_on_call_tool_is_copied_and_taken_out_again(home, client, file, content):
    install(home, client, file, content)
    assert Document.read(home.path / file).text.count("call_destructive_tool") == 1
    home.uninstall(client)
    assert "call_destructive_tool" not in Document.read(home.path / file).text


def test_rules_that_cannot_be_parsed_stop_the_install_with_the_line(home):
    home.give("kiro", SERVERS)
    path = home.write(KIRO, kiro("deny", "*"))
    before, result = home.files(), home.run("install", "kiro", "--yes")
    assert (result.code, f"{path}, line 4: not valid YAML" in result.err) == (2, True)
    assert home.files() == before
