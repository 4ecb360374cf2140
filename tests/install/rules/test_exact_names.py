"""A client's rule on the `name` in `call_tool` cannot be passed by an alias."""

import pytest

from tests.harness.clients import text_of
from toolsearch.config.load import load_config

RULE = "mcp__toolsearch__call_tool(name:git__git_reset)"
HOOK = {"matcher": "mcp__toolsearch__.*", "hooks": [{"type": "command", "command": "check"}]}
POLICY = '[[rule]]\ndecision = "deny"\nargsPattern = "git__git_reset"\n'
GUARDS = {
    "claude-code deny": (".claude/settings.json", {"permissions": {"deny": [RULE]}}),
    "claude-code ask": (".claude/settings.json", {"permissions": {"ask": [RULE]}}),
    "claude-code any server": (
        ".claude/settings.json",
        {"permissions": {"deny": ["mcp__*(name:git__git_reset)"]}},
    ),
    "gemini any tool": (".gemini/policies/p.toml", POLICY + 'toolName = "*"'),
    "claude-code hook": (".claude/settings.json", {"hooks": {"PreToolUse": [HOOK]}}),
    "gemini policy": (".gemini/policies/p.toml", POLICY + 'toolName = "mcp_toolsearch_call_tool"'),
    "gemini by server": (".gemini/policies/p.toml", POLICY + 'mcpName = "toolsearch"'),
}


def test_by_default_no_alias_reaches_the_server(shop):
    server = shop.server("git", ["git_reset", "a.b"], entry={"trustReadOnly": True})
    shop.save(mode="true")
    client = shop.connect()
    for alias in ("git_reset", "a.b", "git__a.b", " git__git_reset", "git__git_reset\n"):
        for route in ("call_tool", "call_read_only_tool", "call_destructive_tool"):
            assert client.direct(route, name=alias)["isError"], (route, alias)
    assert "exact name, here git__git_reset" in text_of(client.call("git_reset"))
    assert server.got("tools/call") == []
    assert not client.direct("call_destructive_tool", name="git__git_reset").get("isError")


@pytest.mark.parametrize("case", GUARDS)
def test_the_user_s_false_is_kept_with_a_warning_where_install_sees_such_a_rule(home, case):
    client = case.split()[0]
    home.write(home.config, {"mcpServers": {}, "toolSearch": {"exactNames": False}})
    assert "exactNames" not in home.run("install", client, "--yes").out
    home.write(*GUARDS[case])
    assert "exactNames is false, so an alias" in home.run("install", client, "--yes").out
    assert not load_config().settings.exact_names
