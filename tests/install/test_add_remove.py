"""`add` and `remove`: what they take, what they check, and where the entry goes."""

import contextlib
import json
import subprocess
import sys

import pytest

from tests.downstream.oauth.authority import Authority
from tests.downstream.oauth.notes import Notes
from tests.harness.clients import StdioClient
from tests.install.inventories import leaving_a_mark, sized_server
from toolsearch.cli.here import config_here
from toolsearch.config.edit.document import Document
from toolsearch.config.environment import Environment
from toolsearch.config.load import load_config
from toolsearch.install.clients import CLIENTS
from toolsearch.install.registration import split_options
from toolsearch.install.wrapping import is_wrapped, unwrapped

ENTRY = {"command": "c", "args": ["-y", "server"], "env": {"A": "b"}}
TEXT = json.dumps(ENTRY)


def test_a_command_and_a_url_are_added_and_served(home):
    add = ("add", "--no-check")
    assert home.run(*add, "git", "--env", "A=b=c", "--", "uvx", "server", "--repo", ".").code == 0
    header = "Authorization: Bearer ${TOKEN}"
    assert home.run(*add, "web", "https://example.com/mcp", "--header", header).code == 0
    git, web = load_config(
        [home.config], environment=Environment(variables={"TOKEN": "t"})
    ).servers.values()
    assert (git.command, git.args, git.env) == ("uvx", ("server", "--repo", "."), {"A": "b=c"})
    assert (web.transport, web.headers) == ("http", {"Authorization": "Bearer t"})


def test_a_relative_program_is_made_absolute(home):
    home.run("add", "mine", "--no-check", "--", "./server")
    assert home.entries()["mine"] == {"command": str(home.project / "server")}


@pytest.mark.parametrize(
    ("program", "advice"),
    [("no-such-program", "Install it"), ("uvx mcp-server-git", "leave out the quotes")],
)
def test_a_missing_program_gets_the_advice_that_fits(home, program, advice):
    result = home.run("add", "s", "--", program)
    assert f"{program} was not found here" in result.err
    assert (advice in result.err, result.code, home.config.exists()) == (True, 1, False)
    assert advice in home.run("add", "s", "--no-check", "--", program).out
    assert list(home.entries()) == ["s"]


def test_an_entry_that_unsets_the_path_can_be_added(home):
    entry = '{"command": "no-such-program", "env": {"PATH": null}}'
    assert "was not found here" in home.run("add", "s", "--no-check", entry).out


def test_the_check_gives_a_new_server_no_secret_of_another_entry(home, monkeypatch):
    for name in ("THEIRS", "OWN", "PLAIN"):
        monkeypatch.setenv(name, "value")
    other = {"command": "c", "env": {"A": "${THEIRS}", "B": "${OWN}"}}
    home.write(home.config, {"mcpServers": {"other": other}})
    seen = home.root / "seen"
    program = home.write(
        "dump.py", f"import os; open({str(seen)!r}, 'w').write(' '.join(os.environ))"
    )
    home.run("add", "new", "--", sys.executable, program, "OWN")
    assert {"THEIRS", "OWN", "PLAIN"}.intersection(seen.read_text().split()) == {"OWN", "PLAIN"}


def test_adding_then_removing_leaves_the_bytes(home):
    text = b'{\r\n  // mine\r\n  "mcpServers": {\r\n    "a": {"command": "a"} // first\r\n  }\r\n}'
    config = home.write("own.json", text)
    assert home.run("add", "b", "--no-check", "--config", config, "--", "b").code == 0
    assert list(load_config([config]).servers) == ["a", "b"]
    assert home.run("remove", "b", "--config", config).code == 0
    assert config.read_bytes() == text


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["add", "git", "--", "other"], 1, 'has a server "git" already'),
        (["add", "s", "ftp://example.com"], 2, "must be an address"),
        (["add", "s", "https://example.com", "--env", "A=b"], 2, "use --header"),
        (["add", "s", "--env", "A", "--", "c"], 2, "NAME=VALUE"),
        (["add", "s", "--", "toolsearch", "serve"], 2, "start itself"),
        (["add", "s", "npx", "-y", "server"], 2, "put -- before the command"),
        (["add", "s", "--", "--env", "A=b", "c"], 2, "starts with an option"),
        (["add", " ", "--", "c"], 2, "name is empty"),
        (["add", "s", '{"command":', '"c"}'], 2, "single quotes around all"),
        (["add", "s", '{"command": "c"'], 2, "not valid JSON"),
        (["add", "s", '{"mcpServers": {}}'], 2, "has no server"),
        (["add", "s", '["c"]'], 2, "has no server"),
        (["add", "s", '{"a": {"url": "http://a"}, "b": {"url": "http://b"}}'], 2, "servers: a, b"),
        (["add", "s", '{"command": "c", "args": "-y"}'], 2, "must be a list"),
        (["add", "s", '{"command": "c", "env": {"K": "${input:k}"}}'], 2, "only by the client"),
        (["add", "s", "--shared", "https://example.com"], 2, "--shared is for a command"),
        (["add", "s", "--scope", "project", "--", "c"], 1, "`toolsearch install CLIENT` first"),
        (["remove", "gti"], 1, 'Did you mean "git"?'),
    ],
)
def test_a_slip_is_named_and_changes_nothing(home, words, code, said):
    before = home.write(home.config, {"mcpServers": {"git": {"command": "c"}}}).read_bytes()
    result = home.run(*words)
    assert (result.code, said in result.err, home.config.read_bytes()) == (code, True, before)


def test_a_new_variable_reaches_a_client_that_filters_after_the_step_that_add_names(home):
    home.install("codex")
    said = home.run("add", "s", "--no-check", "--env", "K=${KEY}", "--", "c").out
    assert "Run `toolsearch install codex` again, so that it passes on KEY" in said
    home.install("codex")
    assert home.servers("codex")["toolsearch"]["env_vars"] == ["KEY"]


def test_files_in_a_command_are_made_absolute_but_folders_and_words_are_not(home):
    names = ("bin/python", "server.py", "run")
    program, script, _ = (str(home.write(home.project / name, "")) for name in names)
    home.run(
        "add", "mine", "--no-check", "--", "bin/python", "run", "server.py", ".", "@scope/name"
    )
    assert home.entries()["mine"] == {
        "command": program,
        "args": ["run", script, ".", "@scope/name"],
    }


def test_add_says_when_a_client_s_proxy_reads_another_config(home):
    other = home.root / "other.json"
    home.install("cursor", configs=(other,))
    said = home.run("add", "s", "--no-check", "--", "c").out
    assert f"Cursor will not see it: its proxy reads {other}" in said


def test_remove_says_which_file_has_a_project_s_server(home, monkeypatch):
    home.give("cursor", {"theirs": {"command": "c"}}, project=True)
    home.install("cursor")
    monkeypatch.chdir(home.path)
    path = home.run("remove", "theirs").err.partition("--config ")[2].strip().removesuffix(".")
    assert home.run("remove", "theirs", "--config", path).code == 0


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        f'{{"theirs": {TEXT}}}',
        f'"theirs": {TEXT},',
        f'{{"mcpServers": {{"theirs": {TEXT}}}}}',
        f'"mcpServers": {{"other": {{"command": "d"}}, "s": {TEXT}}}',
        f'// In mcp.json\n{{"inputs": [], "servers": {{"command": {TEXT},}}}}',
        f'{{"mcp": {{"servers": {{"theirs": {TEXT}}}}}}}',
    ],
)
def test_an_entry_is_taken_as_readmes_print_it(home, text):
    assert home.run("add", "s", "--no-check", text).code == 0
    assert home.entries() == {"s": ENTRY}


def test_options_add_to_an_entry_that_is_read_from_stdin(home):
    home.run("add", "s", "--no-check", "--shared", "--env", "K=v", "-", answers=TEXT)
    assert home.entries() == {"s": ENTRY | {"env": {"A": "b", "K": "v"}, "shared": True}}


@pytest.mark.parametrize("how", [[], ["--keep-names"]], ids=["proxied", "wrapped"])
@pytest.mark.slow(but="wrapped")
def test_a_server_that_is_there_can_be_marked_shared_and_stays_so(home, how):
    home.give("codex", {"one": sized_server(home, "one", 1, 50)})
    home.give("codex", {"two": sized_server(home, "two", 1, 50)}, project=True)
    home.write(".codex/config.toml", home.table("codex").path.read_text() + trusting(home.project))
    assert home.run("install", "codex", *how, "--yes").code == 0
    before = home.files()

    def marked():
        config, _ = config_here((), None)
        return [name for name, server in config.servers.items() if server.shared]

    for name in ("one", "two"):
        assert f"{name} is now shared" in home.run("add", "--shared", name).out
    assert home.run("install", "codex", *how, "--yes").code == 0
    assert marked() == ["one", "two"]
    for name in ("one", "two"):
        home.run("add", "--no-shared", name)
    assert (marked(), home.files()) == ([], before)


def trusting(project):
    return f'\n[projects."{project}"]\ntrust_level = "trusted"\n'


def test_a_server_that_fails_is_not_saved_and_the_retry_is_taken(home, refusing_port):
    mark = home.root / "mark"
    for words in (json.dumps(leaving_a_mark(mark)), f"http://127.0.0.1:{refusing_port}/mcp"):
        result = home.run("add", "s", words)
        assert (result.code, result.out, home.config.exists()) == (1, "", False)
        assert "s was not added" in result.err
    assert mark.exists()
    result = home.run("add", "s", json.dumps(sized_server(home, "s", 2, 50)))
    assert (result.code, list(home.entries())) == (0, ["s"])
    assert "It works: 2 tools, 100 tokens." in result.out


def test_a_server_that_waits_for_a_variable_is_saved_untried(home):
    entry = leaving_a_mark(home.root / "mark") | {"env": {"KEY": "${LATER}"}}
    result = home.run("add", "s", json.dumps(entry))
    assert (result.code, home.entries()) == (0, {"s": entry})
    assert "not tried, since this shell lacks LATER" in result.out
    assert home.run("add", "typo", "--env", "KEY=${LATER}", "--", "no-such-program").code == 1


@pytest.mark.slow
def test_a_server_that_needs_a_login_is_saved_but_one_that_refuses_a_key_is_not(home):
    with Authority() as authority, Notes(authority) as notes:
        assert home.run("add", "key", notes.url, "--header", "Authorization: Bearer x").code == 1
        result = home.run("add", "notes", notes.url)
    assert (result.code, list(home.entries())) == (0, ["notes"])
    assert "It needs a login. Next: toolsearch login notes" in result.out


@pytest.mark.posix
@pytest.mark.parametrize("client", ["claude-code", "codex"])
@pytest.mark.slow(but="claude-code")
def test_after_keep_names_an_added_server_is_wrapped_in_the_client_s_file(home, client):
    first, new = (sized_server(home, name, 1, 50) for name in ("first", "new"))
    home.give(client, {"first": first})
    assert home.run("install", client, "--keep-names", "--yes").code == 0
    assert "Restart" in home.run("add", "new", json.dumps(new)).out
    home.run("add", "web", "--no-check", "https://example.com/mcp")
    home.run("add", "one", "--no-check", "--shared", "--env", "TOKEN=abc123xyz", "--", "c")
    home.run("add", "here", "--scope", "project", json.dumps(new))
    servers = home.servers(client)
    assert is_wrapped(servers["new"]) and unwrapped(servers["new"])["args"] == new["args"]
    line = [servers["new"]["command"], *servers["new"]["args"]]
    window = StdioClient(subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    with contextlib.closing(window):
        assert list(window.open().tools()) == ["t00"]
    assert servers["web"]["url"] == "https://example.com/mcp"
    assert "--shared" in servers["one"]["args"] and "--shared" not in servers["new"]["args"]
    assert home.table(client).path.stat().st_mode & 0o777 == 0o600
    assert "here" not in servers and not home.config.exists()
    assert home.run("call", "here__t00").code == 0

    before = home.files()
    assert "already" in home.run("add", "first", json.dumps(new)).err
    assert '"confirmTools"' in home.run("add", "s", json.dumps(new | {"confirmTools": True})).err
    assert home.files() == before
    assert home.run("remove", "one").code == 0
    assert home.run("uninstall", client, "--yes").code == 0
    assert list(home.servers(client)) == ["first", "new", "web"]
    assert not [text for text in home.files().values() if b'"wrap"' in text]


@pytest.mark.parametrize("client", ["claude-code", "cursor"])
def test_a_project_s_first_server_brings_a_proxy_and_moves_nothing_else(home, client):
    home.install(client, scope="user")
    stranger = leaving_a_mark(home.root / "mark")
    home.give(client, {"stranger": stranger}, project=True)
    for name in ("a", "b"):
        entry = json.dumps(sized_server(home, name, 1, 50))
        assert home.run("add", "--scope", "project", name, entry).code == 0
    table = CLIENTS[client].project_tables(home.places, home.project)[-1]
    proxy = Document.read(table.path).table(table.keys)["toolsearch"]
    configs = split_options(proxy)[0]["--config"]
    assert list(load_config(configs, client=client).servers) == ["a", "b"]
    assert home.servers(client, project=True)["stranger"] == stranger
    assert not (home.root / "mark").exists() and not home.entries()
