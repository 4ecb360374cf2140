"""The entry that `install` writes goes on working: its command lasts, and it gets its variables."""

import asyncio
import json
import sys
from importlib import metadata
from types import SimpleNamespace

import pytest
from mcp import Client, StdioServerParameters

from tests.install.inventories import sized_server
from toolsearch.config.edit.document import Document
from toolsearch.config.environment import Environment
from toolsearch.config.load import load_config

ALLOWLIST = "CLAUDE_CODE_MCP_ALLOWLIST_ENV"
A, B = ({"command": name} for name in "ab")
WHEEL = {"url": "file:///my%20dist/toolsearch.whl", "archive_info": {}}
GIT = {"url": "https://git.invalid/t", "vcs_info": {"vcs": "git", "requested_revision": "v2"}}


@pytest.mark.parametrize(
    "words", [["cursor", "--yes"], ["claude-code", "--keep-names", "--yes"], ["--print"]]
)
@pytest.mark.parametrize(
    ("prefix", "origin", "command"),
    [
        ("uv/archive-v0/Ab3", WHEEL, "uv tool install '/my dist/toolsearch.whl'"),
        ("uv/builds-v0/.tmpAb3", None, "uv tool install toolsearch"),
        (".cache/pipx/0123456789abcde", GIT, "pipx install git+https://git.invalid/t@v2"),
    ],
)
def test_a_copy_in_a_cache_is_refused_with_the_command_to_run(
    home, monkeypatch, words, prefix, origin, command
):
    for client in ("cursor", "claude-code"):
        home.give(client, {"a": A})
    before = home.files()
    monkeypatch.setattr(sys, "prefix", str(home.root / prefix))
    installed = SimpleNamespace(read_text=lambda _: origin and json.dumps(origin))
    monkeypatch.setattr(metadata, "distribution", lambda _: installed)
    result = home.run("install", *words)
    assert (result.code, home.files()) == (1, before)
    assert result.err.splitlines()[1:] == [
        f"  {command}",
        f"  toolsearch install {' '.join(words)}",
    ]


def test_add_writes_no_wrapper_that_is_in_a_cache(home, monkeypatch):
    home.give("codex", {"a": A})
    assert home.run("install", "codex", "--keep-names", "--yes", "--force", "a").code == 0
    before = home.files()
    monkeypatch.setattr(sys, "prefix", str(home.root / "uv/archive-v0/Ab3"))
    assert "uv tool install" in home.run("add", "b", "--no-check", "--", "b").err
    assert home.files() == before


@pytest.mark.parametrize(
    "prefix", ["uv/tools/toolsearch", "pipx/venvs/toolsearch", ".cache/pypoetry/virtualenvs/x"]
)
def test_a_lasting_copy_is_taken(home, monkeypatch, prefix):
    monkeypatch.setattr(sys, "prefix", str(home.root / prefix))
    assert home.run("install", "--print").code == 0


def test_claude_code_s_entry_names_the_variables_of_its_servers(home, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.invalid")
    local = {**A, "args": ["${DIR:-.}", "${CLAUDE_PROJECT_DIR}"], "env": {"KEY": "${TOKEN}"}}
    home.give("claude-code", {"a": local, "web": {"type": "http", "url": "https://web.invalid"}})
    home.install("claude-code")
    env = home.servers("claude-code")["toolsearch"]["env"]
    assert {name: value for name, value in env.items() if "$" in value} == {
        "TOKEN": "${TOKEN}",
        **{name: f"${{{name}:-}}" for name in ("DIR", "HTTPS_PROXY", ALLOWLIST)},
    }


@pytest.mark.parametrize(("setting", "inherits"), [("1", False), ("", True)])
def test_with_the_allowlist_a_variable_of_a_removed_entry_reaches_no_other(setting, inherits):
    variables = {ALLOWLIST: setting, "TOKEN": "s3cret", "PATH": "/bin"}
    environment = Environment(variables=variables)
    config = load_config({"mcpServers": {"b": B}}, client="claude-code", environment=environment)
    assert [config.servers["b"].inherits(name) for name in ("TOKEN", "PATH")] == [inherits, True]


def in_project(home, folder):
    state = Document.read(home.table("claude-code").path)
    return state.table(("projects", folder.as_posix(), "mcpServers", "toolsearch"))


def test_claude_code_s_scopes_have_one_command_line_and_every_project_gets_new_variables(
    home, monkeypatch
):
    home.give("claude-code", {"a": A}, projects={str(home.project): {"mcpServers": {"b": B}}})
    home.install("claude-code")
    monkeypatch.chdir(home.path)
    table = home.table("claude-code")
    late = Document.read(table.path).put((*table.keys, "late"), {**B, "args": ["${NEW}"]})
    home.write(table.path, late.text)
    home.install("claude-code")
    user, project = home.servers("claude-code")["toolsearch"], in_project(home, home.project)
    assert [project[key] for key in ("command", "args")] == [user["command"], user["args"]]
    assert project["env"]["NEW"] == "${NEW}"


def test_a_project_s_entry_serves_both_scopes_and_knows_an_unset_variable(home, monkeypatch):
    monkeypatch.setenv("WORD", "set")
    servers = {name: sized_server(home, name, 1, 50) for name in ("mine", "theirs", "needy")}
    servers["needy"]["env"] = {"WORD": "${WORD}"}
    mine = {"mine": servers.pop("mine")}
    home.give("claude-code", mine, projects={str(home.project): {"mcpServers": servers}})
    home.install("claude-code")
    entry = in_project(home, home.project)
    env = {"HOME": str(home.path), "HF_HUB_OFFLINE": "1", **entry["env"]}
    launch = StdioServerParameters(command=entry["command"], args=entry["args"], env=env)

    async def listed():
        async with asyncio.timeout(60), Client(launch) as client:
            return [tool.name for tool in (await client.list_tools()).tools]

    assert [name for name in asyncio.run(listed()) if "t00" in name] == ["mine__t00", "theirs__t00"]
