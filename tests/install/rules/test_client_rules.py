"""No client rule is silently lost: it is migrated, holds its server in place, or is listed."""

from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.install.home import reasons
from toolsearch.install.client_rules import ClientRule, Effect, ServerInClient
from toolsearch.install.clients.claude_files import managed_dir

SERVERS = {"git": {"command": "git-server"}, "my.db": {"command": "db-server"}}
LOCAL = {name: {"type": "local", "command": [name]} for name in SERVERS}
TOOLS = {"git": ["log", "push"], "my.db": ["query", "table.drop"]}


def hook(matcher, event="PreToolUse", **handler):
    handlers = [{"type": "command", "command": "check", **handler}]
    return {"hooks": {event: [{"matcher": matcher, "hooks": handlers}]}}


def claude(home, user_settings, **options):
    home.give("claude-code", SERVERS)
    home.write(".claude/settings.json", user_settings)
    return home.install("claude-code", options.pop("tools", TOOLS), **options)


def migrated(home, key="denyTools"):
    return {name: entry[key] for name, entry in home.entries().items() if key in entry}


@given(st.text("ab_*?", max_size=7), st.text("ab_", max_size=3), st.text("ab_", min_size=1))
@settings(max_examples=400, deadline=None)
def test_a_carried_pattern_covers_exactly_what_the_rule_did(pattern, server, tool):
    globs = ServerInClient(server, "{}_{}".format).globs(
        ClientRule(Effect.DENY, "", "", Path(), pattern)
    )
    assert any(fnmatchcase(tool, g) for g in globs) == fnmatchcase(f"{server}_{tool}", pattern)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("mcp__git__push", {"git": ["push"]}),
        ("mcp__git", {"git": ["*"]}),
        ("mcp__git__p*", {"git": ["p*"]}),
        ("mcp__my_db__table_drop", {"my.db": ["table_drop", "table.drop"]}),
        ("*push", {"git": ["*push"], "my.db": ["*push"]}),
        ("mcp__github__push", {}),
        ("Bash(git push *)", {}),
    ],
)
def test_a_deny_rule_becomes_deny_tools(home, rule, expected):
    assert reasons(claude(home, {"permissions": {"deny": [rule]}})) == {}
    assert migrated(home) == expected


def test_an_ask_rule_becomes_confirm_tools_where_the_client_can_be_asked(home):
    claude(home, {"permissions": {"ask": ["mcp__git__push"]}})
    assert migrated(home, "confirmTools") == {"git": ["push"]}


@pytest.mark.parametrize(
    ("guarded", "held"),
    [
        (hook("mcp__git__push"), {"git"}),
        (hook("mcp__git"), {"git"}),
        (hook("Edit|mcp__git__not_yet"), {"git"}),
        (hook("mcp__(git|svn)__.*", "PostToolUse"), {"git"}),
        (hook("mcp__.*__(push|write)"), {"git"}),
        (hook(".*drop.*"), {"my.db"}),
        (hook("*", **{"if": "mcp__git__push"}), {"git"}),
        (hook("", command="grep -q mcp__my_db__ && exit 2"), {"my.db"}),
        (hook("", "Stop", type="mcp_tool", server="git"), {"git"}),
        (hook("git", "Elicitation"), {"git"}),
        (hook("svn|git", "ElicitationResult"), {"git"}),
        (hook(r"^my\..*", "Elicitation"), {"my.db"}),
        (hook("", "Elicitation", command="""jq -e '.mcp_server_name == "git"'"""), {"git"}),
        (hook("github", "Elicitation"), set()),
        (hook("*", "Elicitation"), set()),
        ({**hook("*", "Elicitation"), "permissions": {"ask": ["mcp__git__push"]}}, {"git"}),
        (hook("Edit|Write"), set()),
        (hook("Notebook.*"), set()),
        ({"permissions": {"deny": ["mcp__git__push(force:true)"]}}, {"git"}),
        ({"permissions": {"deny": ["mcp__*"]}}, set(SERVERS)),
        ({"allowedMcpServers": [{"serverName": "git"}]}, set(SERVERS)),
    ],
)
def test_a_guard_that_cannot_be_carried_keeps_its_server_in_place(home, guarded, held):
    stays = reasons(claude(home, guarded))
    assert set(stays) == held == set(home.servers("claude-code")) - {"toolsearch"}
    assert all("settings.json" in reason for reason in stays.values())


@pytest.mark.parametrize(
    "command",
    [
        "python3 ~/.claude/guard.py >> ~/calls",
        '"$CLAUDE_PROJECT_DIR"/.claude/guard.py | tee ~/calls.log',
        'sh "${HOME}/.claude/guard.py"',
    ],
)
def test_a_hook_on_every_tool_holds_the_server_that_its_script_names(home, command):
    home.write(".claude/guard.py", 'if call["tool_name"] == "mcp__git__push": exit(2)')
    for log in ("calls", "calls.log"):
        home.write(log, "mcp__my_db__query")
    [(held, reason)] = reasons(claude(home, hook("*", command=command))).items()
    assert (held, "guard.py names mcp__git__push" in reason) == ("git", True)


def test_a_pattern_holds_a_server_whose_tools_are_unknown(home):
    plan = claude(home, hook("mcp__.*__write.*"), tools={"git": ["log"]})
    assert set(reasons(plan)) == {"my.db"}
    assert "would miss one that a server adds later" in plan.notes[0]


def test_force_moves_one_held_server_and_says_what_is_lost(home):
    plan = claude(home, hook("mcp__(git|my_db)__.*"), forced=frozenset(["git"]))
    assert list(home.entries()) == ["git"]
    assert "forced: the PreToolUse hook" in plan.scopes[0].moves[0].notes[0]


def test_the_rest_is_listed(home):
    home.write(".claude/agents/a.md", "---\nname: a\ntools: Read, mcp__git__log\n---\n")
    plan = claude(home, {"permissions": {"allow": ["mcp__git__log", "Bash"]}, **hook("mcp__.*")})
    assert reasons(plan) == {}
    assert [note.partition(" in /")[0] for note in sorted(plan.notes)] == [
        'No longer matches: "tools" entry mcp__git__log',
        "No longer matches: allow rule mcp__git__log",
        "Still applies, but sees call_tool in place of a tool's name: PreToolUse hook mcp__.*",
    ]


def test_subagents_plugins_and_an_administrator_guard_too(home):
    home.write(".claude/agents/a.md", "---\nname: a\ndisallowedTools: [mcp__git]\n---\n")
    root = home.write("plugin/hooks/hooks.json", hook("mcp__my_db__query")).parents[1]
    plugins = {"plugins": {"p@m": [{"installPath": str(root)}]}}
    home.write(".claude/plugins/installed_plugins.json", plugins)
    assert set(reasons(claude(home, {"enabledPlugins": {"p@m": True}}))) == set(SERVERS)
    managed = managed_dir(home.places)
    home.write(managed / "managed-settings.json", {"permissions": {"deny": ["mcp__my_db__query"]}})
    claude(home, {})
    assert migrated(home) == {"my.db": ["query"]}


def test_the_rules_of_another_project_that_claude_code_knows_count(home):
    other = home.root / "other"
    home.write(other / ".claude/settings.json", {"permissions": {"deny": ["mcp__git__push"]}})
    projects = {other.as_posix(): {"disabledMcpServers": ["my.db"]}}
    home.give("claude-code", SERVERS, projects=projects)
    assert "turns it off" in reasons(home.install("claude-code", TOOLS))["my.db"]
    assert migrated(home) == {"git": ["push"]}


def test_a_rule_added_after_the_move_is_pointed_out_on_the_next_run(home):
    claude(home, {})
    home.write(".claude/settings.json", {"permissions": {"deny": ["mcp__git__push"]}})
    assert 'set its "denyTools" to ["push"]' in home.install("claude-code").notes[0]


def test_an_unguarded_copy_that_is_in_the_config_for_every_client_is_pointed_out(home):
    home.write(home.config, {"mcpServers": {"git": SERVERS["git"]}})
    plan = claude(home, {"permissions": {"deny": ["mcp__git__push"]}})
    assert plan.notes[0].startswith("git is behind the proxy already, and a rule")


def test_settings_that_cannot_be_parsed_stop_the_install(home):
    home.give("claude-code", SERVERS)
    home.write(".claude/settings.json", '{"permissions": {"deny": ["mcp__git"}}')
    result = home.run("install", "claude-code", "--yes")
    assert (result.code, "settings.json, line 1" in result.err) == (2, True)
    assert home.servers("claude-code") == SERVERS


def test_gemini_s_switches_lists_and_policies(home):
    servers = {name: {"command": name} for name in ("Off", "out", "git", "ask", "some", "hooked")}
    home.give("gemini", servers, mcp={"excluded": ["out"]}, **hook("mcp_hooked_.*", "BeforeTool"))
    home.write(".gemini/mcp-server-enablement.json", {"off": {"enabled": False}})
    rules = [
        'mcpName = "git"\ntoolName = ["push"]\ndecision = "deny"',
        'toolName = "mcp_ask_*"\ndecision = "ask_user"',
        'mcpName = "some"\ndecision = "deny"\npriority = 1',
        'mcpName = "some"\ntoolName = "log"\ndecision = "allow"\npriority = 2',
    ]
    home.write(".gemini/policies/mine.toml", "".join(f"[[rule]]\n{rule}\n" for rule in rules))
    stays = reasons(home.install("gemini", dict.fromkeys(servers, ("log", "push"))))
    assert "cannot ask through Gemini CLI" in stays.pop("ask")
    assert "makes an exception" in stays.pop("some")
    assert list(stays) == ["hooked"]
    assert migrated(home, "disabled") == {"Off": True, "out": True}
    assert migrated(home) == {"git": ["push"]}


def test_gemini_excludes_a_tool_by_its_bare_name_too(home):
    home.give("gemini", SERVERS, tools={"exclude": ["push", "run_shell_command"]})
    home.install("gemini", TOOLS)
    assert migrated(home) == {"git": ["push"]}


def test_an_allow_list_that_lacks_the_proxy_moves_nothing(home):
    home.give("gemini", SERVERS, mcp={"allowed": ["git"]})
    before = home.files()
    result = home.run("install", "gemini", "--yes")
    assert (result.code, "mcp.allowed" in result.out, home.files()) == (1, True, before)


@pytest.mark.parametrize(
    ("rules", "denied", "held"),
    [
        ({"permission": {"git_*": "allow", "git_push": "deny"}}, {"git": ["push"]}, set()),
        ({"tools": {"my_db*": False}}, {"my.db": ["*"]}, set()),
        ({"permission": {"*": "ask"}}, {}, set()),
        ({"permission": {"git_*": "deny", "git_log": "allow"}}, {}, {"git"}),
        ({"permission": {"git_push": "ask"}}, {}, {"git"}),
        ({"agent": {"plan": {"tools": {"git_*": False}}}}, {}, {"git"}),
        ({"permissions": [{"action": "git_push", "effect": "deny"}]}, {"git": ["push"]}, set()),
        ({"permission": "deny"}, {}, set(SERVERS)),
    ],
)
def test_opencode_s_rules_count_in_their_order(home, rules, denied, held):
    home.give("opencode", LOCAL, **rules)
    assert (set(reasons(home.install("opencode", TOOLS))), migrated(home)) == (held, denied)


def test_codex_s_hooks_and_profiles_hold_their_servers(home):
    home.give("codex", {**SERVERS, "free": {"command": "c"}})
    home.write(".codex/hooks.json", hook("mcp__git__.*"))
    home.write(".codex/safe.config.toml", '[mcp_servers."my.db"]\nenabled = false\n')
    assert set(reasons(home.install("codex", TOOLS))) == set(SERVERS)


def test_cursor_s_and_vs_code_s_rules_are_carried(home):
    home.give("cursor", SERVERS)
    home.write(".cursor/cli-config.json", {"permissions": {"deny": ["Mcp(git:push)"]}})
    home.write(".cursor/hooks.json", {"hooks": {"preToolUse": [{"matcher": "MCP:query"}]}})
    assert (set(reasons(home.install("cursor", TOOLS)))) == {"my.db"}
    path = home.give("vscode", {"web": {"command": "c"}}).with_name("settings.json")
    rule = (
        '"chat.tools.eligibleForAutoApproval": {"web/post": false, "put": false, "runTask": false}'
    )
    home.write(path, f'{{"twice": 1, "twice": 2, {rule}}}')
    home.install("vscode", {"web": ["get", "post", "put"]})
    assert (migrated(home), migrated(home, "confirmTools")) == (
        {"git": ["push"]},
        {"web": ["post", "put"]},
    )


@pytest.mark.parametrize(
    "matcher", ["mcp__my-db__.*", "mcp__my_db__.*", "mcp__my-db__query", r"mcp__my\-db__[a-z]+"]
)
def test_a_codex_hook_holds_a_server_however_it_spells_a_hyphen(home, matcher):
    home.give("codex", {"my-db": {"command": "db"}, "git": {"command": "git"}})
    home.write(".codex/hooks.json", hook(matcher))
    assert set(reasons(home.install("codex", {"my-db": ["query"], "git": ["log"]}))) == {"my-db"}


def test_install_says_that_a_project_s_servers_will_start_without_approval(home):
    home.give("claude-code", {"theirs": {"command": "no-such-program"}}, project=True)
    result = home.run("install", "claude-code", "--dry-run", "--force", "theirs")
    assert "It will not ask about those" in result.out


def test_uninstall_names_a_rule_that_was_written_for_the_proxy(home):
    claude(home, {})
    rules = {"deny": ["mcp__toolsearch__git__push"], "allow": ["mcp__toolsearch"]}
    home.write(".claude/settings.json", {"permissions": rules})
    [note] = home.uninstall("claude-code").notes
    assert "deny rule mcp__toolsearch__git__push" in note


def test_a_rule_for_a_whole_server_is_carried_even_if_its_name_has_the_separator(home):
    home.give("claude-code", {"team__db": {"command": "db-server"}})
    home.write(".claude/settings.json", {"permissions": {"deny": ["mcp__team__db"]}})
    home.install("claude-code", {"team__db": ["query"]})
    assert migrated(home) == {"team__db": ["*"]}
