"""A server behaves after `install` as it did before, or it stays where it was."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from tests.harness.clients import StdioClient, text_of
from tests.harness.workshop import Server, tool
from tests.install.inventories import leaving_a_mark
from toolsearch.config.load import load_config

# Starts the scripted server, and leaves its own last arguments in the server's environment.
WRAPPER = (
    "import json, os, sys; os.environ['ARGS'] = json.dumps(sys.argv[4:]); "
    "os.execv(sys.executable, [sys.executable, *sys.argv[1:4]])"
)


@pytest.fixture
def entry(home):
    return Server(home.root / "spec.json", {"tools": [tool("work")]}).entry


def install(home, client, *words):
    return home.run("install", client, "--yes", "--json", *words)


def stays(result):
    return {stay["name"]: stay["reason"] for stay in json.loads(result.out)["stays"]}


def call(home, server, *words, **arguments):
    result = home.run("call", f"{server}__work", json.dumps(arguments), *words)
    assert result.code == 0, result
    return json.loads(result.out)


def environment_of(home, server, *words):
    return call(home, server, *words, do="introspect")["env"]


def test_only_a_server_that_starts_and_lists_moves(home, entry):
    failing = {
        "absent": {"command": "no-such-program"},
        "exits": Server(home.root / "exits.json", {"tools": [], "at_start": "exit"}).entry,
        "unset": {**entry, "env": {"KEY": "${NOT_SET}"}},
    }
    home.give("claude-code", {"sound": entry, **failing})
    reasons = stays(install(home, "claude-code"))
    assert list(home.entries()) == ["sound"]
    assert {name: home.servers("claude-code")[name] for name in failing} == failing
    assert '"no-such-program" was not found' in reasons["absent"]
    assert "exited" in reasons["exits"]
    assert "NOT_SET is not set" in reasons["unset"]
    assert "--force absent" in reasons["absent"]

    assert list(install(home, "claude-code", "--force", "unset").json["failures"]) == list(failing)
    assert list(home.entries()) == ["sound", "unset"]


@pytest.mark.parametrize("way", [[], ["--keep-names"]], ids=["moved", "wrapped"])
def test_a_server_that_uses_an_extension_of_this_client_stays(home, way):
    keys = {"claude-code": "claude/channel", "codex": "codex/sandbox-state-meta"}
    servers = {
        client: Server(
            home.root / f"{client}.json",
            {"tools": [tool("work")], "capabilities": {"experimental": {key: {}}}},
        ).entry
        for client, key in keys.items()
    }
    for client, key in keys.items():
        home.give(client, servers)
        [(name, reason)] = stays(install(home, client, "--dry-run", *way)).items()
        assert (name, key in reason) == (client, True)


def test_a_listing_saved_earlier_does_not_vouch_for_a_server_that_fails_now(home):
    server = Server(home.root / "spec.json", {"tools": [tool("work")]})
    home.give("cursor", {"s": server.entry})
    assert home.run("install", "cursor", answers="n\n").code == 1
    server.change(at_start="exit")
    assert list(stays(install(home, "cursor"))) == ["s"]


def test_the_user_s_server_is_tried_although_a_project_s_takes_its_place(home, entry):
    home.give("cursor", {"s": {"command": "no-such-program"}})
    home.give("cursor", {"s": entry}, project=True)
    before = home.files()
    assert (install(home, "cursor").code, home.files()) == (1, before)


def test_a_project_s_server_that_may_not_be_started_stays(home, entry):
    home.give("cursor", {"mine": entry})
    home.give("cursor", {"theirs": leaving_a_mark(home.root / "started")}, project=True)
    assert "stays  theirs" in home.run("install", "cursor", answers="n\ny\n").out
    assert list(home.servers("cursor", project=True)) == ["theirs"]
    assert list(home.entries()) == ["mine"]


def test_a_variable_from_claude_code_s_settings_counts_in_the_trial(home, entry):
    home.write(".claude/settings.json", {"env": {"MY_KEY": "key"}})
    home.give("claude-code", {"s": {**entry, "env": {"KEY": "${MY_KEY}"}}})
    assert "Indexed 1 tool in" in install(home, "claude-code").err
    assert home.entries()["s"]["env"] == {"KEY": "${MY_KEY}"}


def test_a_timeout_that_claude_code_ignores_is_ignored_and_pointed_out(home, entry):
    path = home.give("claude-code", {"s": {**entry, "timeout": 30}})
    assert load_config([path]).servers["s"].timeout_seconds is None
    [move] = install(home, "claude-code").json["moves"]
    assert 'ignores a "timeout" under 1000' in move["notes"][0]
    assert "timeout" not in home.entries()["s"]
    # As an earlier release moved it.
    moved = {**entry, "timeout": 30, "clients": ["claude-code"]}
    assert load_config({"mcpServers": {"s": moved}}).servers["s"].timeout_seconds is None


def test_only_a_variable_that_a_live_entry_refers_to_is_withheld(home, entry, monkeypatch):
    mine = {"AWS_PROFILE": "mine", "KUBECONFIG": "mine", "OLD_KEY": "mine", "LIVE_KEY": "mine"}
    for name, value in mine.items():
        monkeypatch.setenv(name, value)
    servers = {
        "plain": entry,
        "live": {**entry, "env": {"AWS_PROFILE": "other", "KEY": "${env:LIVE_KEY}"}},
        "off": {**entry, "disabled": True, "env": {"KUBECONFIG": "x", "K": "${env:OLD_KEY}"}},
    }
    home.give("cursor", servers)
    lost = [note for note in install(home, "cursor").json["notes"] if "will not get" in note]
    assert [note.partition(",")[0] for note in lost] == ["plain will not get LIVE_KEY"]
    seen = environment_of(home, "plain")
    assert {name: seen.get(name) for name in mine} == {**mine, "LIVE_KEY": None}


@pytest.mark.parametrize("step", ["before", "disable", "remove"])
def test_the_token_of_a_codex_entry_that_is_off_or_gone_reaches_no_other(home, entry, step):
    keyed = {**entry, "env_vars": ["HUB_TOKEN"], "enabled": step != "before"}
    home.give("codex", {"plain": entry, "keyed": keyed})
    home.install("codex")
    if step != "before":
        assert home.run(step, "keyed").code == 0
    proxy = home.servers("codex")["toolsearch"]
    passed = {**home.environ, **dict.fromkeys(proxy["env_vars"], "s3cret"), **proxy["env"]}
    line = [proxy["command"], *proxy["args"]]
    with subprocess.Popen(
        line, env=passed, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        answer = StdioClient(process).open().direct("plain__work", do="introspect")
        process.terminate()
    assert ("HUB_TOKEN" in passed, "s3cret" in text_of(answer)) == (True, False)
    assert "PATH" in json.loads(text_of(answer))["env"]


def test_install_names_a_variable_of_the_registration_that_no_server_gets(home, entry):
    home.give("codex", {"s": {**entry, "env_vars": ["NAMED"]}})
    home.install("codex")
    proxy = home.servers("codex")["toolsearch"]
    home.give("codex", {"toolsearch": proxy | {"env_vars": ["NAMED", "SSH_AUTH_SOCK"]}})
    [note] = install(home, "codex").json["notes"][:1]
    assert note.startswith("No server gets SSH_AUTH_SOCK")


@pytest.mark.posix
@pytest.mark.parametrize("moved", [True, False], ids=["moved", "as --config"])
def test_vs_code_s_tilde_path_and_null_mean_what_they_did(home, entry, monkeypatch, moved):
    monkeypatch.setenv("GONE", "inherited")
    args = ["-c", WRAPPER, *entry["args"], "~/docs", "~", "a~/b", "~other"]
    native = {**entry, "args": args, "env": {"PATH": "/extra", "GONE": None}}
    path = home.give("vscode", {"s": native})
    before = home.files()
    if moved:
        assert stays(install(home, "vscode")) == {}
    seen = environment_of(home, "s", *([] if moved else ["--config", path]))
    assert json.loads(seen["ARGS"]) == [f"{home.path}/docs", str(home.path), "a~/b", "~other"]
    assert (seen["PATH"], "GONE" in seen) == (f"{os.environ['PATH']}:/extra", False)
    home.uninstall("vscode")
    assert home.files() == before


def test_gemini_s_unset_variable_in_env_is_empty(home, entry):
    home.give("gemini", {"s": {**entry, "env": {"A": "A*,$UNSET", "B": "${UNSET}b${UNSET:-c}"}}})
    assert stays(install(home, "gemini")) == {}
    seen = environment_of(home, "s")
    assert (seen["A"], seen["B"]) == ("A*,", "bc")


@pytest.mark.posix
def test_cursor_s_whole_command_line_is_split_but_a_path_with_a_space_is_not(home, entry):
    spaced = home.root / "my tools" / "python"
    spaced.parent.mkdir()
    spaced.symlink_to(sys.executable)
    line = shlex.join([entry["command"], *entry["args"][:-1]])
    servers = {
        "line": {"command": line, "args": entry["args"][-1:]},
        "spaced": {**entry, "command": str(spaced)},
        "shell": {"command": f"cd /tmp && {line}"},
    }
    home.give("cursor", servers)
    assert list(stays(install(home, "cursor"))) == ["shell"]
    assert [call(home, name, do="count") for name in ("line", "spaced")] == [1, 1]


def test_a_default_may_hold_a_variable(home, entry, monkeypatch):
    monkeypatch.setenv("INNER", "in")
    env = {"A": "${UNSET:-${HOME}/x}", "B": "${U:-${V:-${INNER}}}!", "C": "${INNER:-${UNSET}}"}
    home.give("claude-code", {"s": {**entry, "env": env}})
    assert stays(install(home, "claude-code")) == {}
    seen = environment_of(home, "s")
    assert [seen[name] for name in env] == [f"{home.path}/x", "in!", "in"]


def test_the_model_is_told_why_a_server_s_entry_is_left_out(shop):
    shop.server("sound")
    shop.server("keyed", entry={"env": {"KEY": "${NOT_SET_ANYWHERE}"}})
    shop.save(mode="true", profiles={"narrow": {"servers": ["sound"]}})

    def answers(client):
        return [
            client.call("keyed__work"),
            client.direct("search_tools", query="", server="keyed"),
            client.direct("search_tools", query="do some work"),
        ]

    assert ["NOT_SET_ANYWHERE is not set" in str(a) for a in answers(shop.connect())] == [True] * 3
    assert "NOT_SET" not in str(answers(shop.connect("--profile", "narrow")))


@pytest.mark.parametrize("client", ["gemini", "codex", "opencode"])
def test_another_client_s_file_as_the_config_names_install(home, client):
    path = home.write(home.table(client).path, home.sample(client))
    result = home.run("status", "--config", path)
    assert result.code == 2
    assert f"`toolsearch install {client}`" in " ".join((result.out + result.err).split())


@pytest.mark.parametrize("lists", [{"excluded": ["Off"]}, {"allowed": ["plain", "keyed"]}])
def test_in_gemini_s_file_only_what_would_be_misread_is_left_out(home, lists):
    plain = {"command": "sh", "args": ["-c", "echo $X"], "env": {"A": "${HOME}"}}
    keyed = {"command": "c", "env": {"A": "$TOKEN"}}
    path = home.give("gemini", {"plain": plain, "keyed": keyed, "off": plain}, mcp=lists)
    config = load_config([path])
    assert (list(config.servers), list(config.problems)) == (["plain"], ["keyed", "off"])
