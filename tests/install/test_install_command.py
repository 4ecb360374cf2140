"""What `install` shows and asks, and that the entry it writes starts a working proxy."""

import asyncio
import json
import os
import tomllib

import pytest
from mcp import Client, StdioServerParameters

from tests.install.inventories import leaving_a_mark, sized_server


def test_with_no_name_it_lists_the_clients_found(home):
    home.give("codex", {"a": {"command": "a"}})
    home.install("cursor")
    rows = home.run("install", "--json").json["clients"]
    assert [(row["client"], row["installed"], row["outside"]) for row in rows] == [
        ("cursor", True, []),
        ("codex", False, ["a"]),
    ]
    said = home.run("install").out
    assert "0 servers outside" in said
    assert "1 server outside" in said


def test_print_gives_a_snippet_for_any_client_and_writes_nothing(home):
    assert "--print" in home.run("install", "goose").err
    entry = json.loads(home.run("install", "goose", "--print").out)["mcpServers"]["toolsearch"]
    native = tomllib.loads(home.run("install", "codex", "--print").out)["mcp_servers"]["toolsearch"]
    assert entry["command"] == native["command"]
    assert os.path.isabs(entry["command"])
    assert home.files() == {}


@pytest.mark.parametrize(
    ("words", "answers", "code"), [(["--dry-run"], None, 0), ([], "n\n", 1), ([], "", 1)]
)
def test_without_a_yes_it_shows_the_change_and_makes_none(home, words, answers, code):
    home.give("gemini", {"gone": {"command": "no-such-program"}})
    before = home.files()
    result = home.run("install", "gemini", "--force", "gone", *words, answers=answers)
    assert "moves  gone" in result.out
    assert "not working behind the proxy yet: gone" in result.out
    assert (result.code, home.files(), home.config.exists()) == (code, before, False)


def test_it_says_what_changes_what_that_saves_and_what_to_do_next(home):
    home.give("claude-code", {name: sized_server(home, name, 2, 50) for name in "abc"})
    detailed = home.run("install", "claude-code", "--dry-run", "--verbose").out
    lines = home.run("install", "claude-code", "--yes").out.splitlines()
    # With no model at hand, there is a line about search by keyword.
    advice, file, moves, tokens, _, done, scripts = (x for x in lines if "keyword" not in x)
    assert "--keep-names" in advice
    assert (".claude.json" in file, moves) == (True, "    moves  a, b, c")
    assert tokens.startswith("Tokens in every request")
    assert "Restart Claude Code" in done
    assert "`toolsearch set scripts true`" in scripts
    for detail in (str(home.config), "serve --client", "defers tools by itself"):
        assert (detail in detailed, detail in "".join(lines)) == (True, False)


def test_a_failure_is_given_by_its_cause_alone(home):
    home.give("cursor", {'a"b': {"command": "no-such-program"}})
    [cause] = home.run("install", "cursor", "--dry-run", "--json").json["failures"].values()
    assert cause.startswith("could not start: ")


def test_a_project_s_servers_are_not_started_before_the_user_agrees(home):
    mark = home.root / "started"
    home.give("cursor", {"theirs": leaving_a_mark(mark)}, project=True)
    result = home.run("install", "cursor", "--dry-run", answers="n\n")
    assert (str(mark) in result.err, mark.exists()) == (True, False)
    assert home.run("install", "cursor", "--force", "theirs", answers="y\ny\n").code == 0
    assert mark.exists()


@pytest.mark.parametrize(
    ("client", "environ", "today"),
    [
        # Gemini CLI renames each tool and its schema's key, adds a parameter, and frames the text.
        ("gemini", {}, 30 * (1000 + 3 + 64) + 100.75 + 35),
        ("claude-code", {"ENABLE_TOOL_SEARCH": "auto:10"}, 30 * len("mcp__big__t00\n") / 4 + 100),
        ("claude-code", {"ANTHROPIC_BASE_URL": "https://example.com"}, 30 * 1000 + 100),
        ("codex", {}, (250 + len("- mcp__big: \n")) / 4 + 468),
    ],
)
def test_the_saving_is_against_what_the_client_really_loads(
    home, monkeypatch, client, environ, today
):
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    home.give(client, {"big": sized_server(home, "big", 30, 1000, "i" * 400)})
    result = home.run("install", client, "--dry-run", "--json")
    tokens = result.json["tokens"]
    assert (tokens["upfront"], tokens["today"]) == (30_000, today)
    assert 0 < tokens["after"] < 1000
    assert (tokens["saved"] < 100) == (today < 1000)
    assert ("saves nothing" in result.err) == ("ENABLE_TOOL_SEARCH" in environ)


def test_a_proxy_that_would_list_everything_leaves_claude_code_its_own_deferral(home):
    home.give("claude-code", {"small": sized_server(home, "small", 2, 1000)})
    assert home.run("install", "claude-code", "--yes", "--json").json["tokens"]["after"] < 200
    assert "alwaysLoad" not in home.servers("claude-code")["toolsearch"]


def test_the_registered_entry_serves_with_no_shell_and_no_path_from_a_hostile_folder(home):
    home.give("claude-code", {"big": sized_server(home, "big", 30, 1000)})
    home.write(".claude/settings.json", {"permissions": {"deny": ["mcp__big__t07"]}})
    assert "Indexed 29 tools" in home.run("install", "claude-code", "--yes").out
    entry = home.servers("claude-code")["toolsearch"]
    for module in ("json", "click", "toolsearch"):
        home.write(home.project / f"{module}.py", "raise SystemExit('shadowed')")
    env = {"HOME": str(home.path), "PATH": "", "HF_HUB_OFFLINE": "1", **entry["env"]}
    launch = StdioServerParameters(command=entry["command"], args=entry["args"], env=env)

    async def visit():
        async with asyncio.timeout(60), Client(launch) as client:
            calls = ({"name": f"big__{tool}", "arguments": {}} for tool in ("t06", "t07"))
            return [(await client.call_tool("call_tool", call)).is_error for call in calls]

    assert entry["alwaysLoad"] is True
    assert asyncio.run(visit()) == [False, True]


@pytest.mark.posix
def test_a_read_only_file_is_refused_before_anything_is_written(home):
    home.give("cursor", {"a": {"command": "a"}}).chmod(0o444)
    result = home.run("install", "cursor", "--yes")
    assert (result.code, "read-only" in result.err, home.config.exists()) == (1, True, False)


@pytest.mark.parametrize("words", [["cursor", "--yes"], ["--print"]])
@pytest.mark.parametrize("url", ["me:hunter2@127.0.0.1:{}/db", "127.0.0.1:{}/db?password=hunter2"])
def test_the_password_of_an_index_is_neither_written_nor_shown(
    home, monkeypatch, refusing_port, words, url
):
    monkeypatch.setenv("TOOLSEARCH_INDEX", f"postgresql://{url.format(refusing_port)}")
    result = home.run("install", *words)
    assert (result.code, home.files()) == (2, {})
    assert "hunter2" not in result.out + result.err


def test_a_config_that_the_proxy_could_not_read_is_not_written(home):
    home.give("cursor", {"a": {"command": "a"}})
    before = home.files()
    assert home.run("install", "cursor", "--yes", "--config", "ours.toml").code == 2
    assert home.run("add", "b", "--config", "ours.toml", "--", "b").code == 2
    assert home.files() == before


def test_codex_passes_on_the_network_settings_that_its_remote_servers_had(home, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "company.pem")
    home.give("codex", {"web": {"url": "https://example.com/mcp"}})
    home.install("codex")
    assert home.servers("codex")["toolsearch"]["env_vars"] == ["SSL_CERT_FILE"]


def test_the_list_of_clients_names_a_file_that_cannot_be_read(home):
    home.write(".cursor/mcp.json", '{\n"mcpServers": {"a" {}}}')
    assert "mcp.json, line 2" in home.run("install").out


def test_with_nothing_to_move_the_config_s_own_servers_are_measured_and_indexed(home):
    home.write(home.config, {"mcpServers": {"mine": sized_server(home, "mine", 3, 50)}})
    said = home.run("install", "claude-desktop", "--yes").out
    assert "Tokens in every request: 0 today" in said
    assert "Indexed 3 tools" in said


def test_with_nothing_to_move_a_proxy_that_could_not_start_is_not_registered(home):
    assert home.run("install", "cursor", "--yes", "--index", "redis://x").code == 2
    home.write(home.config, {"toolSearch": {"mode": "never"}})
    assert home.run("install", "cursor", "--yes").code == 2
    assert home.files() == {}
