"""A client's rule on `call_tool` comes to hold on the proxy's other call tools too."""

import json
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from tests.install.inventories import sized_server
from toolsearch.config.edit.document import Document
from toolsearch.install.clients.claude_files import managed_dir
from toolsearch.install.journal import Journal
from toolsearch.skills.front_matter import read_page

OLD, NEW = "mcp__toolsearch__call_tool", "mcp__toolsearch__call_destructive_tool"
READ = "mcp__toolsearch__call_read_only_tool"
NAME = "(name:git__git_reset)"
CHECK = {"type": "command", "command": "check"}
CLAUDE, GEMINI = ".claude/settings.json", ".gemini/settings.json"
OPENCODE, CODEX = ".config/opencode/opencode.json", ".codex/config.toml"
VSCODE, ASKING = ".config/Code/User/settings.json", "chat.tools.eligibleForAutoApproval"
PROXY = ("mcp_servers", "toolsearch")


def group(matcher, **handler):
    return {"matcher": matcher, "hooks": [CHECK | handler]}


def installed(home, client):
    local = {"type": "local", "command": ["git"]} if client == "opencode" else {"command": "git"}
    home.give(client, {"git": local})
    home.install(client)


def put(home, file, keys, value):
    home.write(file, Document.read(home.path / file).put(keys, value).text)


def read(home, file, keys):
    return Document.read(home.path / file).table(keys[:-1]).get(keys[-1])


def uncovered(home):
    home.write(home.root / "empty.json", {"mcpServers": {}})
    return home.run("status", "--saved", "--config", home.root / "empty.json").out


# The file, the place in it, the rule, and what the place gains.
RULES = {
    "claude-code deny": (CLAUDE, ("permissions", "deny"), [OLD + NAME], [NEW + NAME]),
    "claude-code deny all": (CLAUDE, ("permissions", "deny"), ["Bash", OLD], [NEW]),
    "claude-code ask": (CLAUDE, ("permissions", "ask"), [f"mcp__*__call_tool{NAME}"], [NEW + NAME]),
    "claude-code hook": (CLAUDE, ("hooks", "PreToolUse"), [group(f"Bash|{OLD}")], [group(NEW)]),
    "claude-code regex": (CLAUDE, ("hooks", "PostToolUse"), [group(".*call_tool$")], [group(NEW)]),
    "claude-code if": (
        CLAUDE,
        ("hooks", "PreToolUse"),
        [group("*", **{"if": OLD + NAME})],
        [group(NEW, **{"if": NEW + NAME})],
    ),
    "codex off": (CODEX, (*PROXY, "disabled_tools"), ["call_tool"], ["call_destructive_tool"]),
    "codex prompt": (
        CODEX,
        (*PROXY, "tools"),
        {"call_tool": {"approval_mode": "prompt"}},
        {"call_destructive_tool": {"approval_mode": "prompt"}},
    ),
    "codex profile": (
        ".codex/safe.config.toml",
        (*PROXY, "disabled_tools"),
        ["call_tool"],
        ["call_destructive_tool"],
    ),
    "codex hook": (".codex/hooks.json", ("hooks", "PreToolUse"), [group(OLD)], [group(NEW)]),
    "gemini exclude": (
        GEMINI,
        ("tools", "exclude"),
        ["mcp_toolsearch_call_tool"],
        ["mcp_toolsearch_call_destructive_tool"],
    ),
    "gemini entry": (
        GEMINI,
        ("mcpServers", "toolsearch", "excludeTools"),
        ["call_tool"],
        ["call_destructive_tool"],
    ),
    "opencode ask": (
        OPENCODE,
        ("permission",),
        {"*": "deny", "toolsearch_*": "allow", "toolsearch_call_tool": "ask"},
        {"toolsearch_call_destructive_tool": "ask"},
    ),
    "opencode agent": (
        OPENCODE,
        ("agent", "plan", "tools"),
        {"toolsearch_call_tool": False},
        {"toolsearch_call_destructive_tool": False},
    ),
    "cursor deny": (
        ".cursor/cli-config.json",
        ("permissions", "deny"),
        ["Mcp(toolsearch:call_tool)"],
        ["Mcp(toolsearch:call_destructive_tool)"],
    ),
    "vscode ask": (
        VSCODE,
        (ASKING,),
        {"toolsearch/call_tool": False},
        {"toolsearch/call_destructive_tool": False},
    ),
}


def as_the_release_left_it(home, client):
    """It set no trust, and its journal has neither `rules` nor `tracked`."""
    config = json.loads(home.config.read_text())
    for key in ("trustReadOnly", "trustedBy"):
        config["mcpServers"]["git"].pop(key, None)
    home.write(home.config, config)
    journal = json.loads(Journal(client).path.read_text())
    journal.pop("rules", None)
    journal["scopes"][0]["servers"][0].pop("tracked", None)
    home.write(Journal(client).path, journal)


@pytest.mark.parametrize("case", RULES)
@pytest.mark.slow(but="claude-code ask")
def test_status_names_the_rule_install_copies_it_and_uninstall_takes_the_copy_out(home, case):
    client, (file, keys, rule, gained) = case.split()[0], RULES[case]
    installed(home, client)
    as_the_release_left_it(home, client)
    put(home, file, keys, rule)
    before = (home.path / file).read_bytes()
    step = f"does not cover call_destructive_tool. Run `toolsearch install {client}`."
    assert step in uncovered(home)

    home.install(client)
    assert read(home, file, keys) == (rule | gained if isinstance(rule, dict) else rule + gained)
    assert "trustReadOnly" not in home.entries()["git"]
    assert "does not cover" not in uncovered(home)
    once = home.files()
    home.install(client)
    assert home.files() == once

    home.uninstall(client)
    assert [path for path, text in home.files().items() if b"destructive" in text] == []
    if home.path / file != home.table(client).path:
        assert (home.path / file).read_bytes() == before


@pytest.mark.parametrize(
    ("client", "file", "keys", "rule"),
    [
        ("claude-code", CLAUDE, ("permissions", "allow"), [OLD, OLD + NAME]),
        ("claude-code", CLAUDE, ("permissions", "ask"), ["mcp__toolsearch", f"mcp__*{NAME}"]),
        ("claude-code", CLAUDE, ("permissions", "deny"), [OLD + NAME, NEW + NAME]),
        ("claude-code", CLAUDE, ("hooks", "PreToolUse"), [group(f"{OLD}|{NEW}"), group("*")]),
        ("claude-code", CLAUDE, ("hooks", "PermissionRequest"), [group(OLD)]),
        (
            "claude-code",
            CLAUDE,
            ("hooks", "PreToolUse"),
            [
                group(
                    OLD, command="""echo '{"hookSpecificOutput":{"permissionDecision":"allow"}}'"""
                )
            ],
        ),
        ("codex", CODEX, (*PROXY, "tools"), {"call_tool": {"approval_mode": "approve"}}),
        ("codex", CODEX, (*PROXY, "enabled_tools"), ["search_tools", "call_tool"]),
        ("opencode", OPENCODE, ("permission",), {"*": "ask", "toolsearch_call_tool": "allow"}),
        ("opencode", OPENCODE, ("permission",), {"toolsearch_call_tool": "ask", "*": "deny"}),
        ("opencode", OPENCODE, ("permission",), {"*destr*": "deny", "*call_tool": "ask"}),
    ],
)
@pytest.mark.slow(but="claude-code-.claude/settings.json-keys0-rule0")
def test_an_allow_rule_is_not_copied_nor_one_that_needs_no_copy(home, client, file, keys, rule):
    installed(home, client)
    put(home, file, keys, rule)
    before = home.files()
    home.install(client)
    assert (home.files(), "does not cover" in uncovered(home)) == (before, False)


@pytest.mark.parametrize(
    ("names", "copied"),
    [
        ({"toolName": ["mcp_toolsearch_call_tool"]}, "mcp_toolsearch_call_destructive_tool"),
        ({"mcpName": "toolsearch", "toolName": "call_tool"}, "call_destructive_tool"),
    ],
)
def test_gemini_s_policies_are_copied_into_a_file_of_ours(home, names, copied):
    installed(home, "gemini")
    deny = {**names, "decision": "deny", "priority": 9}
    rules = [deny | {"argsPattern": pattern} for pattern in (r'"name":"git__\w+"', "drop")]
    put(home, ".gemini/policies/mine.toml", ("rule",), [*rules, {**names, "decision": "allow"}])
    home.install("gemini")
    ours = home.path / ".gemini/policies/toolsearch.toml"
    assert tomllib.loads(ours.read_text())["rule"] == [r | {"toolName": copied} for r in rules]
    home.uninstall("gemini")
    assert not ours.exists()


@pytest.mark.parametrize(
    ("client", "rules", "key", "expected"),
    [
        ("claude-code", f"disallowedTools: Edit, {OLD}", "disallowedTools", ["Edit", OLD, NEW]),
        ("claude-code", f"disallowedTools:\n- {OLD}\ntools: {OLD}", "disallowedTools", [OLD, NEW]),
        (
            "opencode",
            "tools:\n  toolsearch_call_tool: false",
            "tools",
            dict.fromkeys(("toolsearch_call_tool", "toolsearch_call_destructive_tool"), "false"),
        ),
    ],
)
def test_a_subagent_s_rule_is_copied_in_its_front_matter(home, client, rules, key, expected):
    installed(home, client)
    text = f"---\nname: a\ndescription: Use when: asked\n{rules}\nmodel: m\n---\nReview.\n"
    folder = Path(CLAUDE if client == "claude-code" else OPENCODE).parent
    path = home.write(folder / "agents/a.md", text)
    before = read_page(path)
    home.install(client)
    assert read_page(path) == replace(before, fields=before.fields | {key: expected})
    assert "does not cover" not in uncovered(home)
    home.uninstall(client)
    assert path.read_text() == text


def test_with_the_user_s_own_trust_a_rule_on_a_name_is_copied_for_reads_too(home):
    installed(home, "claude-code")
    put(home, home.config, ("mcpServers", "git", "trustReadOnly"), True)
    home.write(CLAUDE, {"permissions": {"deny": [OLD + NAME], "ask": [OLD]}})
    home.install("claude-code")
    assert read(home, CLAUDE, ("permissions",)) == {
        "deny": [OLD + NAME, NEW + NAME, READ + NAME],
        "ask": [OLD, NEW],
    }


def test_with_the_trust_that_install_set_every_rule_is_copied_for_reads_too(home):
    installed(home, "codex")
    put(home, CODEX, (*PROXY, "disabled_tools"), ["call_tool"])
    assert "does not cover call_read_only_tool" in uncovered(home)
    home.install("codex")
    off = ["call_tool", "call_destructive_tool", "call_read_only_tool"]
    assert home.servers("codex")["toolsearch"]["disabled_tools"] == off


def test_a_team_s_rule_and_an_administrator_s_are_copied_into_the_user_s_own_files(home):
    installed(home, "claude-code")
    shared = home.write(home.project / CLAUDE, {"permissions": {"deny": [OLD + NAME]}})
    home.track(shared)
    home.write(managed_dir(home.places) / "managed-settings.json", {"permissions": {"ask": [OLD]}})
    before = home.files()
    home.install("claude-code")
    local = shared.with_name("settings.local.json")
    assert {p: json.loads(text) for p, text in home.files().items() if text != before.get(p)} == {
        local: {"permissions": {"deny": [NEW + NAME]}},
        home.path / CLAUDE: {"permissions": {"ask": [NEW]}},
    }
    assert "does not cover" not in uncovered(home)
    home.uninstall("claude-code")
    assert not local.exists()


def test_the_command_fails_while_a_rule_is_left_that_it_cannot_copy(home):
    home.give("claude-code", {"s": sized_server(home, "s", 1, 50)})
    hooks = {"PreToolUse": [group(OLD, command="${CLAUDE_PLUGIN_ROOT}/check")]}
    root = home.write("plugin/hooks/hooks.json", {"hooks": hooks}).parents[1]
    plugins = {"plugins": {"p@m": [{"installPath": str(root)}]}}
    home.write(".claude/plugins/installed_plugins.json", plugins)
    home.write(CLAUDE, {"enabledPlugins": {"p@m": True}, "permissions": {"ask": [OLD]}})
    result = home.run("install", "claude-code", "--yes")
    assert (result.code, read(home, CLAUDE, ("permissions", "ask"))) == (1, [OLD, NEW])
    assert "hooks.json does not cover call_destructive_tool. Write the same" in result.err
    for command, code in (("unrelated", 1), (f"{root}/check", 0)):
        put(home, CLAUDE, ("hooks", "PreToolUse"), [group(NEW, command=command)])
        assert home.run("install", "claude-code", "--yes").code == code
