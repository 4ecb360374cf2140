"""`install --keep-names`: what it writes, what it leaves, and the way back."""

import json
import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HUB_CACHE

from tests.harness.clients import RemoteError, StdioClient, value_of
from tests.harness.waiting import until
from tests.harness.workshop import program_after, tool
from tests.install.inventories import leaving_a_mark, replaying
from toolsearch.config.edit.document import Document
from toolsearch.install.wrapping import RANKER, is_wrapped, unwrapped

BOTH = pytest.mark.parametrize("client", ["claude-code", "codex"])
OWN_HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "true"}]}


@pytest.fixture
def server(home):
    inventory = {"tools": [tool("read"), tool("forecast", "Rain in a city")]}
    return replaying(home.write(home.root / "inventory.json", inventory))


@pytest.fixture
def start(home):
    """Starts an entry as a client would."""
    started = []

    def start(native, **options):
        process = subprocess.Popen(
            [native["command"], *native["args"]],
            env=os.environ | native.get("env", {}),
            cwd=native.get("cwd"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        started.append(StdioClient(process, **options))
        return started[-1].open()

    yield start
    for client in started:
        client.close()


def install(home, client, *options):
    return home.run("install", client, "--keep-names", "--yes", *options)


def uninstall(home, client, *options):
    done = home.run("uninstall", client, "--yes", *options)
    assert done.code == 0, done
    return done


def edit(home, path, keys, value):
    home.write(path, Document.read(path).put(keys, value).text)


def hook_groups(path):
    return json.loads(path.read_text())["hooks"]["PostToolUse"]


@pytest.mark.posix
@BOTH
@pytest.mark.slow(but="claude-code")
def test_only_a_stdio_server_s_command_changes_and_uninstall_gives_back_the_bytes(
    home, server, client
):
    line = shlex.join([server["command"], *server["args"]])
    script = home.write(home.root / "run", f"#!/bin/sh\nexec {line}\n")
    script.chmod(0o700)
    entries = {
        "full": {**server, "args": [*server["args"], "--", "serve"], "env": {"K": "v"}, "own": 1},
        "bare": {"command": str(script)},
        "empty": {"command": str(script), "args": []},
        "remote": {"type": "http", "url": "http://127.0.0.1:1/mcp"},
    }
    home.give(client, entries)
    home.give(client, {"theirs": server}, project=True)
    home.write(".claude/settings.json", '{"hooks": {"PostToolUse": [ ]},\r\n\t"model": "x"}')
    before = home.files()
    report = install(home, client, "--json").json
    assert [wrap["name"] for wrap in report["wraps"]] == ["full", "bare", "empty", "theirs"]
    assert [(stay["name"], "remote" in stay["reason"]) for stay in report["stays"]] == [
        ("remote", True)
    ]
    after = home.servers(client)
    assert list(after) == [*entries, *[RANKER] * (client == "claude-code")]
    assert after["remote"] == entries["remote"]
    assert is_wrapped(after["full"])
    assert unwrapped(after["full"]) == entries["full"]
    assert not home.config.exists()
    assert home.run("install", "--json").json["clients"][0]["outside"] == ["remote"]
    uninstall(home, client)
    assert home.files() == before
    assert "nothing to undo" in uninstall(home, client).out


@pytest.mark.posix
@BOTH
def test_the_wrapper_lists_what_install_saved_and_starts_the_server_on_first_use(
    home, server, start, client
):
    starts = home.root / "starts"
    script = home.write(
        home.root / "mark.sh", f'echo "$K:$PWD" >> {starts}; unset PYTHONHOME; exec "$@"'
    )
    env = {"K": "v", "PYTHONHOME": "/nowhere"}
    entry = {"command": "sh", "args": [str(script), server["command"], *server["args"]], "env": env}
    if client == "codex":
        entry |= {"cwd": str(home.root), "env_vars": ["UNSET"]}
    home.give(client, {"a b": entry})
    assert install(home, client).code == 0
    starts.unlink()
    wrapper = start(home.servers(client)["a b"])
    assert list(wrapper.tools()) == ["read", "forecast"]
    assert not starts.exists()
    assert value_of(wrapper.direct("read"))["tool"] == "read"
    assert starts.read_text() == f"v:{entry.get('cwd', home.project)}\n"


@BOTH
def test_a_file_as_its_user_left_it_comes_back_byte_for_byte(home, client):
    home.write(home.table(client).path, home.sample(client))
    before = home.files()
    assert install(home, client, "--force", "files").code == 0
    assert is_wrapped(home.servers(client)["files"])
    uninstall(home, client)
    assert home.files() == before


def test_the_first_window_starts_no_server_in_either_era(home, shop, start):
    both, old = shop.server("both", eras=["legacy", "modern"]), shop.server("old")
    home.give("codex", {"both": both.entry, "old": old.entry})
    assert install(home, "codex").code == 0
    starts, natives = both.pids() + old.pids(), home.servers("codex")
    with pytest.raises(RemoteError, match="Method not found"):
        start(natives["old"], modern=True)
    for name, modern in (("both", True), ("both", False), ("old", False)):
        assert list(start(natives[name], modern=modern).tools()) == ["work"]
    assert both.pids() + old.pids() == starts


def test_the_hook_finds_a_tool_that_a_wrapped_server_has_gained(home, shop, start):
    server = shop.server()
    home.give("claude-code", {"sky": {**server.entry, "env": {"K": "v"}}})
    assert install(home, "claude-code").code == 0
    wrapper, ranker = (start(home.servers("claude-code")[name]) for name in ("sky", RANKER))

    def hits(query):
        return str(value_of(ranker.direct("rerank", response={"query": query, "matches": []})))

    until(lambda: "mcp__sky__work" in hits("work tool"), "the tool that `install` listed")
    wrapper.direct("work")
    server.change(tools=[tool("forecast", "Rain in a city")])
    wrapper.direct("work", do="announce")
    until(lambda: "mcp__sky__forecast" in hits("rain"), "the new tool")
    assert "mcp__sky__work" not in hits("work tool")


def test_servers_are_listed_as_for_the_client_itself(home, shop):
    server = shop.server(needs_roots=True, eras=["legacy"])
    home.give("claude-code", {"one": server.entry})
    assert install(home, "claude-code").code == 0
    assert list(server.got("initialize")[0]["capabilities"]) == ["elicitation", "roots"]


@pytest.mark.slow
def test_the_hook_stands_beside_the_user_s_and_ranks_this_window_s_servers(home, server, start):
    home.give("claude-code", {"my.sky": server, "off": server})
    home.give("claude-code", {"theirs": server}, project=True)
    settings = home.write(".claude/settings.json", {"hooks": {"PostToolUse": [OWN_HOOK]}})
    assert install(home, "claude-code").code == 0
    own, ours = hook_groups(settings)
    assert (own, ours["matcher"]) == (OWN_HOOK, "ToolSearch")
    switch = ("projects", home.project.as_posix(), "disabledMcpServers")
    edit(home, home.table("claude-code").path, switch, ["off"])
    home.write(home.project / "deeper" / ".mcp.json", "{")
    (home.project / ".git").mkdir()

    # A window starts its wrappers too, and each saves its server's listing for that folder.
    natives = home.servers("claude-code") | home.servers("claude-code", project=True)
    for name in ("my.sky", "off", "theirs"):
        assert "forecast" in start(natives[name] | {"cwd": "deeper"}).tools()
    handler = ours["hooks"][0]
    ranker = start(natives[handler["server"]] | {"cwd": "deeper"})
    assert (ranker.tools(), ranker.opening["instructions"]) == ({}, "")
    assert list(ranker.opening["capabilities"]) == ["tools"]
    assert ranker.direct("theirs__read")["isError"]

    def rerank(query, matches, offered=30, limit=""):
        response = {"query": query, "matches": matches, "total_deferred_tools": offered}
        answer = value_of(
            ranker.direct(handler["tool"], response=json.dumps(response), limit=limit)
        )
        return answer and answer["hookSpecificOutput"]["updatedToolOutput"]["matches"]

    hits = until(lambda: rerank("rain", ["WebFetch", "mcp__theirs__read", "mcp__web__x"]), "hits")
    assert sorted(hits[:2]) == ["mcp__my_sky__forecast", "mcp__theirs__forecast"]
    assert hits[2:] == ["WebFetch", "mcp__web__x"]
    assert len(rerank("rain", [], limit="1")) == 1
    assert rerank("rain", ["mcp__theirs__read"], offered=1)[2:] == ["mcp__theirs__read"]
    for query in ("select:mcp__theirs__read", "mcp__theirs", "webfetch", "", "xyzzy"):
        assert rerank(query, ["WebFetch"]) == {}
    for response in ("", "[]", '{"query": "rain", "matches": [1]}'):
        assert ranker.direct(handler["tool"], response=response)["isError"]


@pytest.mark.slow
def test_the_hook_s_first_search_is_given_the_time_to_load_the_model(home, server, start):
    home.give("claude-code", {"sky": server})
    assert install(home, "claude-code").code == 0
    entry = home.servers("claude-code")[RANKER]
    words = entry["args"][entry["args"].index("hook") :]
    command, *hurried = program_after(
        "from toolsearch.proxy.builtins import rerank\n"
        "rerank._ANSWER_SECONDS, rerank.FIRST_ANSWER_SECONDS = 0.01, 50"
    )
    ranker = start(
        {"command": command, "args": [*hurried, *words], "env": {"HF_HUB_CACHE": HF_HUB_CACHE}}
    )
    index = Path(words[words.index("--index") + 1])
    until(lambda: [*index.glob("*.embedded")], "the saved vectors")
    answer = ranker.direct("rerank", response={"query": "wet weather", "matches": []})
    assert "mcp__sky__forecast" in str(value_of(answer))


@pytest.mark.slow
def test_a_slow_ranker_leaves_the_client_its_own_hits(home, server, start):
    home.give("claude-code", {"sky": server})
    assert install(home, "claude-code").code == 0
    entry = home.servers("claude-code")[RANKER]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        embedding = {"url": f"http://127.0.0.1:{silent.getsockname()[1]}/v1", "model": "m"}
        config = home.write(home.config, {"toolSearch": {"embedding": embedding}})
        ranker = start(entry | {"args": [*entry["args"], "--config", str(config)]})
        assert value_of(ranker.direct("rerank", response={"query": "rain", "matches": []})) == {}


@BOTH
def test_a_second_run_takes_only_new_servers_and_says_so(home, server, client):
    path = home.give(client, {"one": server})
    before = home.files()
    install(home, client)
    once = home.files()
    again = install(home, client)
    assert (again.code, home.files()) == (0, once)
    assert "one: wrapped already" in again.out
    assert "Nothing new." in again.out
    refused = home.run("install", client, "--yes")
    assert (refused.code, home.files()) == (2, once)
    assert f"toolsearch uninstall {client}" in refused.err

    edit(home, path, (*home.table(client).keys, "two"), server)
    wraps = install(home, client, "--json").json["wraps"]
    assert [(wrap["name"], wrap["new"]) for wrap in wraps] == [("one", False), ("two", True)]
    uninstall(home, client)
    assert home.servers(client) == {"one": server, "two": server}
    assert home.files().keys() == before.keys()


@BOTH
@pytest.mark.slow(but="claude-code")
def test_a_plain_install_recommends_it_and_is_replaced_by_it(home, server, client):
    home.give(client, {"one": server})
    before = home.files()
    assert f"install {client} --keep-names" in home.run("install", client, "--yes").out
    plain = home.files()
    assert "wraps  one" in install(home, client, "--dry-run").out
    assert home.files() == plain
    assert "taken out first, and gives back one" in install(home, client).out
    assert (unwrapped(home.servers(client)["one"]), home.entries()) == (server, {})
    assert "toolsearch" not in home.servers(client)
    uninstall(home, client)
    assert home.files() == before


def test_it_is_not_recommended_where_the_client_s_search_is_off(home, server, monkeypatch):
    monkeypatch.setenv("ENABLE_TOOL_SEARCH", "false")
    home.give("claude-code", {"one": server})
    assert "--keep-names" not in home.run("install", "claude-code", "--dry-run").out
    assert "goes on sending every definition" in install(home, "claude-code", "--dry-run").out
    assert "is for claude-code and codex" in install(home, "gemini").err


@BOTH
@pytest.mark.parametrize("journal", ["kept", "lost"])
def test_edits_made_since_survive_uninstall(home, server, client, journal):
    path = home.give(client, {"one": server})
    install(home, client)
    keys = (*home.table(client).keys, "one")
    entry = home.servers(client)["one"]
    edit(home, path, keys, {**entry, "args": [*entry["args"], "--more"]})
    settings = home.path / ".claude" / "settings.json"
    if client == "claude-code":
        edit(home, settings, ("hooks", "PostToolUse"), [*hook_groups(settings), OWN_HOOK])
    if journal == "lost":
        (home.root / "ours/state/installs" / client / "journal.json").unlink()
    uninstall(home, client)
    assert home.servers(client) == {"one": {**server, "args": [*server["args"], "--more"]}}
    assert client == "codex" or hook_groups(settings) == [OWN_HOOK]


@pytest.mark.parametrize("order", [1, -1], ids=["proxy first", "wrappers first"])
@pytest.mark.slow(but="proxy first")
def test_one_project_can_be_wrapped_beside_the_user_s_single_proxy(home, server, order):
    home.give("claude-code", {"mine": server})
    home.give("claude-code", {"theirs": server}, project=True)
    before = home.files()
    for options in [["--scope", "user"], ["--scope", "project", "--keep-names"]][::order]:
        assert home.run("install", "claude-code", "--yes", *options).code == 0
    assert list(home.servers("claude-code")) == ["toolsearch"]
    assert hook_groups(home.project / ".claude" / "settings.local.json")
    uninstall(home, "claude-code")
    assert home.files() == before


def test_a_proxy_that_was_registered_by_hand_outlives_uninstall(home, server):
    config = home.write(home.config, {"mcpServers": {"behind": server}})
    proxy = {"command": "toolsearch", "args": ["serve", "--config", str(config)]}
    home.give("codex", {"one": server, "toolsearch": proxy})
    before = home.files()
    assert install(home, "codex").code == 0
    uninstall(home, "codex")
    assert home.files() == before


@pytest.mark.posix
def test_a_server_is_tried_with_a_variable_that_another_entry_refers_to(home, server, monkeypatch):
    monkeypatch.setenv("SHARED", "key")
    words = ["-c", 'test -n "$SHARED" && exec "$@"', "sh", server["command"], *server["args"]]
    refers = {**server, "env": {"KEY": "${SHARED}"}}
    home.give("claude-code", {"inherits": {"command": "sh", "args": words}, "refers": refers})
    assert stays(home, "claude-code") == {}


def test_the_ranker_starts_although_the_config_was_deleted(home, server, start):
    home.give("claude-code", {"sky": server})
    config = home.write(home.config, {"mcpServers": {}})
    assert install(home, "claude-code").code == 0
    config.unlink()
    assert start(home.servers("claude-code")[RANKER]).tools() == {}


def stays(home, client, *options):
    done = install(home, client, "--dry-run", "--json", *options)
    return {stay["name"]: stay["reason"] for stay in done.json["stays"]}


def test_what_stays_in_codex(home, server):
    mark = home.root / "started"
    entries = {
        "broken": {"command": sys.executable, "args": ["-c", "pass"]},
        "off": {**leaving_a_mark(mark), "enabled": False},
        "merged": server,
        "far": {**leaving_a_mark(mark), "experimental_environment": "remote"},
    }
    home.give("codex", entries)
    home.write(".codex/work.config.toml", '[mcp_servers.merged]\nargs = ["x"]\n')
    home.track(home.give("codex", {"tracked": server}, project=True))
    reasons = stays(home, "codex")
    expected = {
        "broken": "--force broken",
        "off": "switched off",
        "merged": "work.config.toml",
        "far": "another machine",
        "tracked": "--tracked",
    }
    assert [name for name, words in expected.items() if words not in reasons[name]] == []
    assert not mark.exists()
    assert install(home, "codex").code == 1
    assert list(stays(home, "codex", "--force", "broken", "--tracked")) == ["off", "merged", "far"]


def test_a_policy_on_commands_holds_every_server(home, server):
    home.give("claude-code", {"one": server})
    home.write(".claude/settings.json", {"deniedMcpServers": [{"serverCommand": ["x"]}]})
    assert "deniedMcpServers" in stays(home, "claude-code")["one"]


def test_a_project_s_server_is_not_started_without_consent(home):
    mark = home.root / "started"
    home.give("claude-code", {"theirs": leaving_a_mark(mark)}, project=True)
    before = home.files()
    done = home.run("install", "claude-code", "--keep-names", answers="n\n")
    assert "you did not let it be started" in done.out
    assert (done.code, mark.exists(), home.files()) == (1, False, before)
