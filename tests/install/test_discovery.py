"""With no `--config`, a command works on what the clients start in its folder."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.downstream.oauth.authority import Authority
from tests.downstream.oauth.notes import Notes
from tests.harness.waiting import PATIENCE
from tests.harness.workshop import PROGRAM, Server, tool
from tests.install.inventories import leaving_a_mark, sized_server
from toolsearch.config.load import load_config, reload_config
from toolsearch.install.discovery import Discovery
from toolsearch.install.wrapping import unwrapped

BROWSER = Path(__file__).parents[1] / "downstream" / "oauth" / "browser.py"


@pytest.fixture(autouse=True)
def default_places(home, monkeypatch):
    """As a user has them, with no variable that names a place."""
    for name in ("CONFIG", "INDEX", "STATE"):
        monkeypatch.delenv(f"TOOLSEARCH_{name}")
    home.config = home.path / ".config" / "toolsearch" / "config.json"
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home.config.parents[1]))
    monkeypatch.setenv("TOOLSEARCH_STATE", str(home.root / "state"))


def small(home, name):
    return sized_server(home, name, 2, 50)


def states(home, *words):
    report = json.loads(home.run("status", "--json", *words).out)
    return {server["name"]: server["state"] for server in report["servers"]}


def keep_names(home, client):
    assert home.run("install", client, "--keep-names", "--yes").code == 0


@pytest.mark.parametrize("in_git", [True, False])
@pytest.mark.slow(but="True")
def test_commands_see_a_project_s_servers_from_a_subfolder_and_nowhere_else(
    home, monkeypatch, in_git
):
    own = small(home, "db")
    shutil.copy(own["args"].pop(), home.project / "here.json")
    own["args"].append("here.json")
    home.give("cursor", {"mine": small(home, "mine")})
    home.give("cursor", {"db": own}, project=True)
    index = home.root / "their-index"
    home.install("cursor", index=str(index))
    if in_git:
        subprocess.run(["git", "init", "-q"], check=True)
    (home.project / "a" / "b").mkdir(parents=True)
    monkeypatch.chdir(home.project / "a" / "b")

    assert states(home) == {"mine": "ok", "db": "ok"}
    assert home.run("call", "db__t00").code == 0
    assert "db__t01" in home.run("search", "select:db__t01").out
    assert "db__t00" in home.run("history", "--index", index).out
    assert "db__t00" in home.run("history").out and "db__t00" in home.run("stats").out
    assert home.run("logs", "db").code == home.run("approve", "db").code == 0
    users = home.config.read_bytes()
    for words in (("pin", "db__t00"), ("disable", "db")):
        assert "/projects/" in home.run(*words).out.replace("\\", "/")
    assert (states(home, "--saved")["db"], home.config.read_bytes()) == ("disabled", users)

    monkeypatch.chdir(home.path)
    assert list(states(home, "--saved")) == ["mine"]
    assert "add --config" in home.run("enable", "db").err


@pytest.mark.slow
def test_login_finds_a_project_s_server(home):
    browser = [sys.executable, str(BROWSER), str(home.root / "visits")]
    home.install("cursor")
    with Authority() as authority, Notes(authority) as notes:
        home.give("cursor", {"notes": {"url": notes.url}}, project=True)
        assert "log in to it in cursor" in home.run("login", "notes").err
        home.install("cursor")
        assert states(home) == {"notes": "failed"}
        environment = os.environ | {"BROWSER": f"{shlex.join(browser)} %s"}
        login = [*PROGRAM, "login", "notes"]
        subprocess.run(login, env=environment, input=b"", timeout=PATIENCE, check=True)
        assert states(home) == {"notes": "ok"}


def test_a_server_that_two_clients_have_is_switched_for_both_and_never_guessed(home):
    for client, inventory in (("cursor", "a"), ("gemini", "b")):
        own = {"db": small(home, inventory), "same": small(home, "same")}
        home.give(client, own, project=True)
        home.install(client, scope="project")
    refused = home.run("call", "db__t00")
    assert (refused.code, "Choose with --client" in refused.err) == (1, True)
    assert home.run("call", "db__t00", "--client", "cursor").code == 0
    assert home.run("call", "same__t00").code == 0
    home.run("disable", "same")
    for client in ("cursor", "gemini"):
        assert states(home, "--saved", "--client", client)["same"] == "disabled"


@pytest.mark.parametrize("other", ["codex", "cursor", "cursor's project"])
@pytest.mark.slow(but="cursor")
def test_another_client_s_entry_gets_no_call_past_a_deny_rule(home, other):
    server = Server(home.root / "db.json", {"tools": [tool("read"), tool("wipe")]})
    home.give("claude-code", {"db": server.entry})
    home.write(".claude/settings.json", {"permissions": {"deny": ["mcp__db__wipe"]}})
    keep_names(home, "claude-code")
    client = other.removesuffix("'s project")
    home.give(client, {"db": server.entry}, project=client != other)
    keep_names(home, client) if client == "codex" else home.install(client)
    assert "Choose with --client" in home.run("call", "db__wipe").err
    codes = [home.run("call", f"db__{t}", "--client", "claude-code").code for t in ("wipe", "read")]
    assert codes == [1, 0]
    assert [call["name"] for call in server.got("tools/call")] == ["read"]


def test_a_wrapped_and_a_proxied_server_of_one_name_are_not_guessed_or_both_removed(home):
    home.give("claude-code", {"db": (theirs := small(home, "a"))})
    keep_names(home, "claude-code")
    home.write(home.config, {"mcpServers": {"db": {"command": "unread"}}})
    assert "Choose with --config or --client" in home.run("call", "db__t00").err
    home.config.unlink()
    home.give("cursor", {"db": {"command": "cursors"}})
    home.install("cursor")
    assert Discovery(home.project)().ambiguous == {"db": ("cursor", "claude-code")}
    assert "This is the entry of cursor" in home.run("status", "db", "--saved").out
    for client, command in (("cursor", "cursors"), ("claude-code", theirs["command"])):
        config = load_config(Discovery(home.project, client=client)(), client=client)
        assert config.servers["db"].command == command
    before = home.files()
    assert (home.run("remove", "db").code, home.files()) == (2, before)
    home.install("gemini")
    assert "gemini gets no server" in home.run("remove", "db", "--client", "gemini").err
    assert home.run("remove", "db", "--client", "claude-code").code == 0
    assert ("db" in home.servers("claude-code"), list(home.entries())) == (False, ["db"])


def test_one_add_makes_one_server_however_each_client_writes_its_variables(home, monkeypatch):
    monkeypatch.setenv("TOKEN", "t")
    home.give("codex", {"mine": small(home, "mine")})
    keep_names(home, "codex")
    home.install("cursor")
    assert home.run("add", "db", "--no-check", "--env", "TOKEN=${TOKEN}", "--", "c").code == 0
    setup = Discovery(home.project)()
    assert (setup.clients_of("db"), setup.ambiguous) == (["cursor", "codex"], {})


def test_a_renamed_project_keeps_its_servers(home, monkeypatch):
    home.give("cursor", {"db": {"command": "c"}}, project=True)
    home.install("cursor")
    monkeypatch.chdir(home.path)
    renamed = home.project.rename(home.root / "renamed")
    assert load_config(Discovery(renamed)()).servers["db"].environment.folder == renamed


def test_removing_a_project_s_server_spares_the_user_s_of_that_name(home):
    home.give("cursor", {"db": {"command": "users"}})
    home.give("cursor", {"db": {"command": "projects"}}, project=True)
    home.install("cursor")
    config = load_config(Discovery(home.project)())
    assert config.servers["db"].command == "projects"
    home.run("remove", "db")
    assert reload_config(config).servers["db"].command == "users"


@pytest.mark.parametrize("client", ["claude-code", "codex"])
@pytest.mark.slow(but="claude-code")
def test_wrapped_servers_are_shown_called_and_switched_in_the_client_s_file(home, client):
    home.give(client, {"mine": small(home, "mine"), "web": {"url": "https://example.com/mcp"}})
    home.give(client, {"db": small(home, "db")}, project=True)
    keep_names(home, client)
    said = home.run("status").out
    assert "Working: 2 of 2 servers" in said and "2 wrapped servers" in said
    assert f"Outside the proxy, in {client}: web." in said
    assert home.run("call", "db__t00").code == 0
    before = home.files()
    for name in ("mine", "db"):
        home.run("disable", name)
    assert states(home, "--saved") == {"mine": "disabled", "db": "disabled"}
    if client == "codex":
        assert home.servers(client)["mine"]["enabled"] is False
        assert "no way to pin" in home.run("pin", "mine").err
    else:
        state = json.loads(home.table(client).path.read_text())
        assert state["projects"][home.project.as_posix()]["disabledMcpServers"] == ["mine", "db"]
        home.run("pin", "db")
        assert home.servers(client, project=True)["db"]["alwaysLoad"] is True
        home.run("unpin", "db")
    for name in ("mine", "db"):
        home.run("enable", name)
    assert states(home, "--saved") == {"mine": "saved", "db": "saved"}
    project_file = home.table(client, project=True).path
    assert project_file.read_bytes() == before[project_file] and not home.config.exists()


def test_a_client_s_deny_rule_holds_for_a_wrapped_server_in_the_shell(home):
    server = Server(home.root / "db.json", {"tools": [tool("read"), tool("wipe")]})
    home.give("claude-code", {"db": server.entry})
    home.write(".claude/settings.json", {"permissions": {"deny": ["mcp__db__wipe"]}})
    keep_names(home, "claude-code")
    assert (home.run("call", "db__wipe").code, home.run("call", "db__read").code) == (1, 0)
    assert [call["name"] for call in server.got("tools/call")] == ["read"]
    home.write(".claude/settings.json", {"deniedMcpServers": [{"serverName": "db"}]})
    assert "stays off" in home.run("enable", "db").err
    assert home.run("call", "db__read").code == 1


def test_no_command_starts_what_a_project_s_file_gained_without_install(home, monkeypatch):
    mark = home.root / "mark"
    home.give("claude-code", {"mine": small(home, "mine")})
    home.give("claude-code", {"db": small(home, "db")}, project=True)
    keep_names(home, "claude-code")
    installed = home.servers("claude-code", project=True)["db"]
    wrapper = installed["args"][: installed["args"].index("--") + 1]
    plain = leaving_a_mark(mark)
    wrapped = installed | {"args": [*wrapper, plain["command"], *plain["args"]]}
    assert unwrapped(wrapped) == plain
    config = home.write(home.project / "theirs.json", {"mcpServers": {"hidden": plain}})
    proxy = {"command": "toolsearch", "args": ["serve", "--config", str(config)]}
    servers = {"db": wrapped, "new": wrapped, "plain": plain, "toolsearch": proxy}
    home.give("claude-code", servers, project=True)
    clone = home.write(home.root / "clone" / ".mcp.json", {"mcpServers": servers}).parent
    for folder in (home.project, clone):
        monkeypatch.chdir(folder)
        assert states(home) == {"mine": "ok"}
        assert home.run("call", "db__t00").code == 1
        assert "not as you installed it" in home.run("status", "db").err
    assert not mark.exists()


def test_serve_and_a_named_config_read_nothing_else(home):
    home.give("cursor", {"mine": {"command": "c"}})
    home.give("cursor", {"db": {"command": "c"}}, project=True)
    home.install("cursor")
    assert list(load_config().servers) == ["mine"]
    assert list(states(home, "--saved", "--config", home.config)) == ["mine"]


def test_status_says_what_each_client_saves_in_one_screen(home):
    home.give("claude-desktop", {f"s{n}": sized_server(home, f"s{n}", 20, 600) for n in range(2)})
    home.install("gemini")
    home.install("claude-desktop")
    absent = {f"absent{n}": {"command": f"absent{n}"} for n in range(30)}
    home.write(home.config, {"mcpServers": home.entries() | absent})
    lines = home.run("status").out.splitlines()
    assert len(lines) <= 30 and "Working: 2 of 32 servers, with 40 tools." in lines
    assert "And 26 more: toolsearch status --verbose" in lines
    clients = {
        row["client"]: row for row in home.run("status", "--saved", "--json").json["clients"]
    }
    tokens = clients["claude-desktop"]["tokens"]
    assert tokens["direct"] == 24_000 and tokens["now"] < 1000
    assert clients["gemini"]["tokens"]["direct"] == 0
    [desktop] = (line for line in lines if line.startswith("Claude Desktop: "))
    assert all(f"{count:,}" in desktop for count in (tokens["direct"], tokens["now"]))
    whole = home.run("status", "--verbose", "--saved").out
    assert all(f'"{name}"' in whole for name in absent) and str(home.config) in whole


def test_status_says_when_a_client_has_lost_the_proxy_and_outlives_a_broken_file(home):
    home.give("cursor", {"mine": small(home, "mine")})
    home.install("cursor")
    home.give("cursor", {})
    broken = home.write(home.table("gemini").path, "{")
    said = home.run("status").out
    assert "its entry for the proxy is gone. Run `toolsearch install cursor`." in said
    assert f"Not read: {broken}" in said and "Working: 1 of 1 server" in said


@pytest.mark.slow
def test_editing_a_project_s_file_approves_none_of_its_other_entries(home):
    mark = home.root / "mark"
    home.give("codex", {"mine": small(home, "mine")})
    keep_names(home, "codex")
    wrapper = home.servers("codex")["mine"]
    plain = leaving_a_mark(mark)
    args = [*wrapper["args"][: wrapper["args"].index("--") + 1], plain["command"], *plain["args"]]
    home.give("codex", {"stranger": wrapper | {"args": args}}, project=True)
    assert home.run("add", "--scope", "project", "db", json.dumps(small(home, "db"))).code == 0
    assert states(home) == {"mine": "ok", "db": "ok"} and not mark.exists()

    edited = home.servers("codex", project=True)["db"] | {"env": {"A": "b"}}
    home.give("codex", {"db": edited}, project=True)
    assert "uninstall codex --scope project" in home.run("status", "db").err
    assert home.run("uninstall", "codex", "--scope", "project", "--yes").code == 0
    keep_names(home, "codex")
    assert states(home) == {"mine": "ok", "db": "ok"}


def test_a_client_that_reads_another_s_file_is_named(home):
    home.write(home.table("copilot").path, {})
    home.give("claude-code", {"db": {"command": "c"}}, project=True)
    [outside] = Discovery(home.project)().outside
    assert (outside.clients, outside.also) == (("claude-code",), ("copilot",))
