"""Each client's entry becomes one of ours that starts the same server, or stays with the reason."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.install.home import reasons
from tests.install.samples import FORCE
from toolsearch.config.environment import Environment
from toolsearch.config.load import load_config
from toolsearch.install.client_files import Places
from toolsearch.install.clients import CLIENTS
from toolsearch.install.dialect import Unmovable

URL = "https://example.com/mcp"
HTTP = {"type": "http", "url": URL}
MOVES = {
    "claude-code ignores disabled and cwd": (
        {"type": "stdio", "command": "c", "args": [], "disabled": True, "cwd": "/x"},
        {"command": "c"},
    ),
    "claude-code oauth and pinning": (
        {**HTTP, "oauth": {"clientId": "i", "callbackPort": 8}, "alwaysLoad": True},
        {**HTTP, "oauth": {"clientId": "i", "callbackPort": 8}, "alwaysLoad": True},
    ),
    "claude-code long timeout": (
        {"command": "c", "timeout": 900_000},
        {"command": "c", "timeout": 900_000, "stallSeconds": 900},
    ),
    "claude-desktop leftovers from a readme": (
        {"command": "c", "autoApprove": [], "_comment": "x"},
        {"command": "c"},
    ),
    "cursor variables": (
        {"command": "${userHome}${/}c", "args": ["${env:A}"], "envFile": ".env", "disabled": True},
        {
            "command": "${userHome}${/}c",
            "args": ["${A}"],
            "envFile": "${workspaceFolder}/.env",
            "disabled": True,
        },
    ),
    "cursor auth": (
        {"url": URL, "auth": {"CLIENT_ID": "${env:I}", "CLIENT_SECRET": "s", "scopes": ["a"]}},
        {**HTTP, "oauth": {"clientId": "${I}", "clientSecret": "s", "scopes": ["a"]}},
    ),
    "vscode sse": ({"type": "sse", "url": URL, "version": "1"}, {"type": "sse", "url": URL}),
    "codex local": (
        {"command": "c", "env_vars": ["A"], "enabled": False, "enabled_tools": [], "cwd": "/x"},
        {"command": "c", "env": {"A": "${A:-}"}, "disabled": True, "allowTools": [], "cwd": "/x"},
    ),
    "codex remote": (
        {
            "url": URL,
            "bearer_token_env_var": "T",
            "http_headers": {"A": "a"},
            "env_http_headers": {"B": "B"},
            "scopes": ["s"],
        },
        {
            **HTTP,
            "headers": {"A": "a", "B": "${B:-}", "Authorization": "Bearer ${T}"},
            "oauth": {"scopes": ["s"]},
        },
    ),
    "codex filters and timeouts": (
        {"command": "c", "disabled_tools": ["a*"], "startup_timeout_sec": 9, "tool_timeout_sec": 2},
        {"command": "c", "denyTools": ["a[*]"], "startSeconds": 9, "timeout": 2000},
    ),
    "claude-code with another client's filters": (
        {"command": "c", "tools": [], "excludeTools": ["a"]},
        {"command": "c", "tools": [], "excludeTools": ["a"]},
    ),
    "codex approvals": (
        {"command": "c", "tools": {"a": {"approval_mode": "prompt"}}},
        {"command": "c", "confirmTools": ["a"]},
    ),
    "gemini variables and filters": (
        {
            "command": "c",
            "args": ["$HOME/${B:-b}"],
            "includeTools": ["a(x)"],
            "excludeTools": ["b"],
        },
        {"command": "c", "args": ["${HOME}/${B:-b}"], "allowTools": ["a"], "denyTools": ["b"]},
    ),
    "gemini httpUrl": ({"httpUrl": URL, "trust": True, "oauth": {"enabled": True}}, HTTP),
    "opencode local": (
        {"type": "local", "command": ["c", "{env:A}"], "enabled": False, "timeout": 9000},
        {"command": "c", "args": ["${A}"], "disabled": True, "startSeconds": 9, "stallSeconds": 9},
    ),
    "opencode remote": (
        {"type": "remote", "url": URL, "oauth": {"clientId": "{env:I}", "scope": "a b"}},
        {**HTTP, "oauth": {"clientId": "${I}", "scopes": "a b"}},
    ),
    "copilot all tools, and a filter that it ignores": (
        {"type": "local", "command": "c", "tools": ["*"], "disabledTools": ["a"], "timeout": 9000},
        {"command": "c", "timeout": 9000},
    ),
    "copilot no tools": (
        {"command": "c", "tools": [], "disabled": True},
        {"command": "c", "allowTools": [], "disabled": True},
    ),
    "copilot whole names": (
        {**HTTP, "tools": ["a*"], "excludeTools": ["*"], "deferTools": "never"},
        {**HTTP, "allowTools": ["a[*]"], "denyTools": ["[*]"], "alwaysLoad": True},
    ),
    "copilot variables": (
        {"command": "c", "args": ["$HOME", "${B:-b}", "pa$word"], "env": {"K": "HOME", "L": "B"}},
        {
            "command": "c",
            "args": ["${HOME}", "${B:-b}", "pa${word:-$word}"],
            "env": {"K": "${HOME}", "L": "B"},
        },
    ),
    "qwen url is sse": ({"url": URL, "disabled": True, "trust": True}, {**HTTP, "type": "sse"}),
    "qwen filters, and no defaults": (
        {"httpUrl": URL, "headers": {"H": "${A} ${B:-b} $C"}, "includeTools": ["a(x)"]},
        {**HTTP, "headers": {"H": "${A} $${B:-b} ${C:-$C}"}, "allowTools": ["a"]},
    ),
    "cline nested, with seconds": (
        {"transport": {"type": "stdio", "command": "c", "args": ["${A}"]}, "timeout": 30},
        {"command": "c", "args": ["$${A}"], "timeout": 30_000},
    ),
    "cline url is sse": ({"url": URL, "disabledTools": ["a"]}, {**HTTP, "type": "sse"}),
    "cline login": (
        {"url": URL, "transportType": "http", "oauth": {"tokens": {}}, "disabled": True},
        {**HTTP, "disabled": True},
    ),
    "zed switched off": (
        {"command": "c", "args": ["${A}"], "enabled": False, "remote": False, "timeout": 5},
        {"command": "c", "args": ["$${A}"], "disabled": True, "timeout": 5000},
    ),
    "zed older form": (
        {"command": {"path": "c", "args": ["a"], "env": None}, "settings": {}, "disabled": True},
        {"command": "c", "args": ["a"]},
    ),
    "kiro filters": (
        {"command": "c", "env": {"K": "${A}"}, "autoApprove": ["*"], "disabledTools": ["*"]},
        {"command": "c", "env": {"K": "${A}"}, "denyTools": ["*"]},
    ),
    "windsurf remote": (
        {
            "serverUrl": URL,
            "transport": "sse",
            "headers": {"H": "${env:A}"},
            "disabledTools": ["a"],
        },
        {**HTTP, "type": "sse", "headers": {"H": "${A}"}, "denyTools": ["a"]},
    ),
    "antigravity empty means all": (
        {"serverUrl": URL, "enabledTools": [], "tools": {"a": {"eager": True}}},
        HTTP,
    ),
    "antigravity filters": (
        {"command": "c", "enabledTools": ["a"], "disabledTools": ["b"], "timeoutSeconds": 5},
        {"command": "c", "allowTools": ["a"], "denyTools": ["b"], "timeout": 5000},
    ),
}
STAYS = {
    "copilot unknown key": ({**HTTP, "oidc": True}, "oidc"),
    "qwen google": ({"httpUrl": URL, "authProviderType": "google_credentials"}, "sign in"),
    "cline variable": ({"command": "c", "env": {"K": "${env:A}"}}, "not on the command line"),
    "zed extension": ({"settings": {"token": "t"}}, "an extension"),
    "zed remote": ({"command": "c", "args": [], "remote": True}, "remote machine"),
    "windsurf file": ({"command": "c", "env": {"K": "${file:~/key}"}}, "${file:~/key}"),
    "antigravity variable": ({"command": "c", "env": {"K": "$A"}}, "not known to fill"),
    "claude-code helper": ({**HTTP, "headersHelper": "get"}, "headersHelper"),
    "claude-code websocket": ({"type": "ws", "url": "wss://example.com"}, 'transport "ws"'),
    "claude-code discovery": ({**HTTP, "oauth": {"authServerMetadataUrl": URL}}, "authServer"),
    "claude-desktop remote": ({"url": URL}, "only local servers"),
    "cursor wrong type": ({"command": "c", "args": "-v"}, '"args" has the wrong type'),
    "cursor no object": ("c", "not an object"),
    "cursor a proxy": ({"command": "uvx", "args": ["toolsearch", "serve"]}, "proxy itself"),
    "vscode input": ({"command": "c", "env": {"K": "${input:key}"}}, "${input:key}"),
    "vscode sandbox": ({"command": "c", "sandboxEnabled": True, "sandbox": {}}, "sandbox"),
    "vscode socket": ({"type": "http", "url": "unix:///tmp/s"}, "only http and https"),
    "codex unknown key": ({"command": "c", "environment_id": "remote"}, "environment_id"),
    "codex unknown approval": ({"command": "c", "default_tools_approval_mode": "writes"}, "writes"),
    "gemini google": ({"url": URL, "authProviderType": "google_credentials"}, "authProviderType"),
    "opencode file": ({"type": "local", "command": ["c", "{file:~/key}"]}, "{file:~/key}"),
    "opencode only a switch": ({"enabled": False}, "either a command or a URL"),
}


@pytest.mark.parametrize("case", MOVES)
def test_an_entry_is_translated_into_one_that_the_proxy_accepts(home, case):
    client, (native, expected) = case.split()[0], MOVES[case]
    home.give(client, {"s": native})
    home.install(client)
    [entry] = home.entries().values()
    if entry.pop("trustedBy", None):
        del entry["trustReadOnly"]
    assert entry == {**expected, "clients": [client]}
    environment = Environment(variables=dict.fromkeys([*"AIT", "HOME"], "x"))
    assert load_config([home.config], environment=environment).problems == {}


@pytest.mark.parametrize("case", STAYS)
def test_what_cannot_be_moved_faithfully_stays_with_the_reason(home, case):
    client, (native, reason) = case.split()[0], STAYS[case]
    home.give(client, {"s": native})
    before = home.files()
    assert reason in reasons(home.install(client))["s"]
    assert home.files() == before


KEYS = st.sampled_from(sorted({key for native, _ in MOVES.values() for key in native}))
JUNK = st.recursive(
    st.one_of(st.none(), st.booleans(), st.floats(), st.sampled_from(["", "c", "${A", URL, 7])),
    lambda inner: st.one_of(st.lists(inner, max_size=2), st.dictionaries(KEYS, inner, max_size=2)),
    max_leaves=3,
)


@given(
    st.sampled_from([{"command": "c"}, {"command": ["c"]}, HTTP]),
    st.dictionaries(KEYS, JUNK, max_size=2),
)
@settings(max_examples=300)
def test_an_entry_of_any_shape_is_translated_or_refused_with_a_reason(launch, junk):
    for client in CLIENTS.values():
        with contextlib.suppress(Unmovable):
            entry = client.translate(launch | junk).entry
            assert isinstance(entry.get("command", entry.get("url")), str)


@pytest.mark.parametrize("client", ["claude-desktop", "codex", "opencode", "zed"])
def test_text_that_the_client_did_not_expand_is_not_expanded_by_the_proxy(home, client):
    script = "echo ${HOME} $${HOME} ${input:x} ${A:-b} ${#}"
    launch = {"command": ["sh", script]} if client == "opencode" else {"command": "sh"}
    home.give(client, {"s": launch if client == "opencode" else {**launch, "args": [script]}})
    home.install(client)
    assert load_config().servers["s"].args == (script,)


def test_gemini_s_unset_variable_in_an_argument_stays_as_written(home):
    home.give("gemini", {"s": {"command": "c", "args": ["pa$word"]}})
    home.install("gemini")
    for value, expected in (("", "pa$word"), ("ss", "pass")):
        config = load_config([home.config], environment=Environment(variables={"word": value}))
        assert config.servers["s"].args == (expected,)


@pytest.mark.parametrize(
    ("client", "key", "passed"),
    [
        ("codex", "env_vars", {"FILES_KEY", "WEB_TOKEN"}),
        ("gemini", "env", {("FILES_KEY", "${FILES_KEY}"), ("WEB_TOKEN", "${WEB_TOKEN}")}),
        ("vscode", "env", {("FILES_KEY", "${env:FILES_KEY}")}),
        ("opencode", "environment", {("FILES_KEY", "{env:FILES_KEY}")}),
        ("kiro", "env", {("FILES_KEY", "${FILES_KEY}")}),
        ("windsurf", "env", {("FILES_KEY", "${env:FILES_KEY}")}),
        ("cursor", "env", {("TOOLSEARCH_WORKSPACE", "${workspaceFolder}")}),
    ],
)
def test_a_variable_stays_a_variable_and_is_passed_on(home, monkeypatch, client, key, passed):
    monkeypatch.setenv("FILES_KEY", "the-secret")
    home.write(home.table(client).path, home.sample(client))
    result = home.run("install", client, "--yes", *FORCE)
    found = home.servers(client)["toolsearch"][key]
    assert passed <= set(found.items() if isinstance(found, dict) else found)
    stored = [path.read_bytes() for path in home.root.rglob("*") if path.is_file()]
    assert b"the-secret" not in b"".join(stored) + result.out.encode()


@pytest.mark.parametrize(
    ("client", "platform", "environ", "expected"),
    [
        ("claude-code", "linux", {"CLAUDE_CONFIG_DIR": "../home/c"}, "c/.claude.json"),
        ("codex", "linux", {"CODEX_HOME": "~/c"}, "c/config.toml"),
        ("gemini", "linux", {"GEMINI_CLI_HOME": "~/g"}, "g/.gemini/settings.json"),
        ("copilot", "linux", {"COPILOT_HOME": "~/c"}, "c/mcp-config.json"),
        ("qwen", "linux", {"QWEN_HOME": "../home/q"}, "q/settings.json"),
        ("cline", "linux", {"CLINE_DIR": "~/c"}, "c/data/settings/cline_mcp_settings.json"),
        ("cline", "linux", {"CLINE_DIR": "~/c", "CLINE_MCP_SETTINGS_PATH": "~/m.json"}, "m.json"),
        ("zed", "darwin", {}, ".config/zed/settings.json"),
        ("zed", "win32", {}, "AppData/Roaming/zed/settings.json"),
        ("windsurf", "win32", {}, "AppData/Roaming/devin/mcp_config.json"),
        ("antigravity", "linux", {}, ".gemini/antigravity/mcp_config.json"),
        ("opencode", "darwin", {}, ".config/opencode/opencode.json"),
        ("vscode", "darwin", {}, "Library/Application Support/Code/User/mcp.json"),
        ("vscode", "win32", {}, "AppData/Roaming/Code/User/mcp.json"),
        (
            "claude-desktop",
            "win32",
            {},
            "AppData/Local/Packages/Claude_x/LocalCache/Roaming/Claude/claude_desktop_config.json",
        ),
    ],
)
def test_the_user_s_file_is_found_on_each_system(home, client, platform, environ, expected):
    path = home.write(expected, "")
    [table] = CLIENTS[client].user_tables(Places(home.path, home.project, environ, platform))
    assert table.path.resolve() == path.resolve()
