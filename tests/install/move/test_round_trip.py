"""Install, then uninstall: nothing is lost, whatever happens in between."""

import codecs
import itertools
import json
import os
import re
import signal

import pytest

from tests.install.samples import FORCE
from toolsearch.config.edit.document import Document
from toolsearch.config.load import load_config
from toolsearch.install.clients import CLIENTS
from toolsearch.install.journal import Journal
from toolsearch.install.registration import split_options
from toolsearch.install.scopes import servers_in

each_client = pytest.mark.parametrize("client", CLIENTS)
SAVED_AS = {
    "plain": str.encode,
    "bom and crlf": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
}


def with_sample(home, client):
    return home.write(home.table(client).path, home.sample(client))


def edit(path, keys, value):
    document = Document.read(path)
    path.write_bytes((document.drop(keys) if value is None else document.put(keys, value)).encode())


@each_client
def test_the_commands_give_back_the_same_bytes(home, client):
    path = with_sample(home, client)
    before = home.files()
    assert home.run("install", client, "--yes", *FORCE).code == 0
    assert (list(home.servers(client)), list(home.entries())) == (["toolsearch"], ["files", "web"])
    assert ("Reads the repo" in path.read_text()) == ("Reads the repo" in home.sample(client))
    assert home.run("uninstall", client, "--yes").code == 0
    assert (home.files(), home.entries()) == (before, {})


@each_client
@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_the_bytes_come_back_in_any_encoding(home, client, saved_as):
    comment = "# Mine.\n" if client == "codex" else "/* Mine. */ // Mine.\n"
    home.write(home.table(client).path, SAVED_AS[saved_as](comment + home.sample(client)))
    before = home.files()
    home.install(client)
    assert list(home.servers(client)) == ["toolsearch"]
    home.uninstall(client)
    assert home.files() == before


@pytest.mark.system
@each_client
def test_a_file_that_install_made_is_removed_again(home, client):
    home.install(client)
    assert list(home.servers(client)) == ["toolsearch"]
    home.uninstall(client)
    assert home.files() == {}


@each_client
def test_a_file_that_cannot_be_parsed_is_left_with_the_line_and_the_cause(home, client):
    lines = home.sample(client).splitlines()
    path = home.write(home.table(client).path, "\n".join([*lines[:2], "oops", *lines[2:]]))
    before = home.files()
    result = home.run("install", client, "--yes")
    assert result.code == 2
    assert f"{path}, line 3, column" in result.err
    assert ": expect" in result.err
    assert home.files() == before
    assert not home.config.exists()


@each_client
def test_a_file_in_a_legacy_encoding_is_left_with_the_byte(home, client):
    path = home.write(home.table(client).path, b"\n\xe9" + home.sample(client).encode())
    before, result = home.files(), home.run("install", client, "--yes")
    assert f"{path}, line 2: byte 0xe9 is not UTF-8" in result.err
    assert (result.code, home.files()) == (2, before)


def killed_at(step, action):
    """Runs `action` in a child that gets SIGKILL just before its `step`th change to the disk."""
    if (child := os.fork()) == 0:
        steps = itertools.count()

        def fatal(real):
            def call(*args, **options):
                if next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
                return real(*args, **options)

            return call

        os.replace, os.unlink = fatal(os.replace), fatal(os.unlink)
        try:
            action()
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def reachable(home, client):
    """What the client would get now: its own servers, and those of the proxy that wins."""
    known = CLIENTS[client]
    tables = [*known.user_tables(home.places), *known.project_tables(home.places, home.project)]
    found = {server.name: server.native for server in servers_in(tables)}
    if proxy := found.pop("toolsearch", None):
        config = load_config(split_options(proxy)[0]["--config"], client=client)
        return {*found, *config.servers, *config.problems, *config.disabled}
    return set(found)


def kept_files(home):
    """Less the drafts that a kill leaves beside a file."""
    files = home.files()
    return {path: files[path] for path in files if path.suffix in (".json", ".toml")}


@pytest.mark.posix
@each_client
@pytest.mark.parametrize("during", ["install", "uninstall"])
@pytest.mark.slow(but="install-cursor")
def test_a_kill_at_any_point_loses_no_server(home, client, during):
    with_sample(home, client)
    servers = {"files", "web"}
    if client not in ("claude-desktop", "cline"):
        command = ["own"] if client == "opencode" else "own"
        home.give(client, {"own": {"command": command}}, project=True)
        servers.add("own")
    before = kept_files(home)
    for step in itertools.count():
        if during == "uninstall":
            home.install(client)
        was_killed = killed_at(step, lambda: getattr(home, during)(client))
        assert reachable(home, client) == servers
        if step % 2:
            home.install(client)
            assert list(home.entries()) == ["files", "web"]
        home.uninstall(client)
        assert kept_files(home) == before
        if not was_killed:
            break
    assert step >= 4


@each_client
def test_other_settings_edited_since_are_kept_and_the_rest_is_as_it_was(home, client):
    path = with_sample(home, client)
    home.install(client)
    old, new = ("model =", "x = 1\nmodel =") if client == "codex" else ("{\n", '{"x": 1,\n')
    path.write_text(path.read_text().replace(old, new, 1))
    home.uninstall(client)
    assert path.read_text() == home.sample(client).replace(old, new, 1)


@each_client
def test_a_server_added_to_the_client_since_is_kept(home, client):
    path = with_sample(home, client)
    original = home.servers(client)
    home.install(client)
    edit(path, (*home.table(client).keys, "new"), {"command": "new"})
    home.uninstall(client)
    assert home.servers(client) == {**original, "new": {"command": "new"}}


def test_the_servers_come_back_after_the_client_rewrote_its_whole_file(home):
    path = with_sample(home, "claude-code")
    original = home.servers("claude-code")
    home.install("claude-code")
    path.write_text(json.dumps({**json.loads(path.read_text()), "numStartups": 13}))
    home.uninstall("claude-code")
    assert home.servers("claude-code") == original
    assert json.loads(path.read_text())["numStartups"] == 13


@pytest.mark.parametrize(
    ("client", "expected"),
    [
        ("claude-code", {"env": {"NEW": "${NEW}"}}),
        ("cursor", {"env": {"NEW": "${env:NEW}"}}),
        ("gemini", {"env": {"NEW": "${NEW}"}}),
        ("opencode", {"environment": {"NEW": "{env:NEW}"}}),
        ("codex", {"env_vars": ["NEW"], "env": None}),
    ],
)
def test_an_edit_in_our_config_goes_back_in_the_client_s_syntax(home, client, expected):
    with_sample(home, client)
    original = home.servers(client)["files"]
    home.install(client)
    edit(home.config, ("mcpServers", "files", "env"), {"NEW": "${NEW}"})
    assert home.uninstall(client).notes == ()
    assert home.servers(client)["files"] == {k: v for k, v in (original | expected).items() if v}


def test_an_edit_that_the_client_cannot_take_is_named_and_kept(home):
    with_sample(home, "claude-code")
    original = home.servers("claude-code")
    home.install("claude-code")
    edit(home.config, ("mcpServers", "files", "denyTools"), ["delete_*"])
    [note] = home.uninstall("claude-code").notes
    assert "cannot take its denyTools" in note
    assert home.servers("claude-code") == original
    assert home.entries()["files"]["denyTools"] == ["delete_*"]


@pytest.mark.parametrize("client", ["opencode", "codex", "cursor", "claude-desktop"])
def test_a_launch_that_the_client_cannot_write_leaves_the_old_one_whole(home, client):
    with_sample(home, client)
    original = home.servers(client)
    home.install(client)
    edit(home.config, ("mcpServers", "files", "args"), ["${DEPTH:-3}"])
    assert "cannot take its args" in home.uninstall(client).notes[0]
    assert (home.servers(client), list(home.entries())) == (original, ["files"])


def test_a_removed_server_stays_away_and_a_renamed_one_comes_back_renamed(home, monkeypatch):
    monkeypatch.setenv("FILES_KEY", "key")
    with_sample(home, "gemini")
    home.install("gemini")
    home.config.write_text(home.config.read_text().replace('"files"', '"disk"'))
    assert "will not give it back to gemini" in home.run("remove", "web").out
    home.uninstall("gemini")
    expected = {"disk": {"command": "files-server", "env": {"KEY": "${FILES_KEY}"}}}
    assert home.servers("gemini") == expected


def test_a_name_that_the_client_has_taken_again_is_not_overwritten(home):
    path = with_sample(home, "cursor")
    home.install("cursor")
    edit(path, ("mcpServers", "files"), {"command": "newer"})
    assert "another server of that name" in home.uninstall("cursor").notes[0]
    assert home.servers("cursor")["files"] == {"command": "newer"}
    assert home.entries()["files"]["command"] == "files-server"


def test_the_journal_alone_or_the_config_alone_is_enough(home):
    with_sample(home, "cursor")
    original = home.servers("cursor")
    for lost in (home.config, Journal("cursor").path):
        home.install("cursor")
        lost.unlink()
        home.uninstall("cursor")
        assert home.servers("cursor") == original


@pytest.mark.posix
def test_what_holds_secrets_is_for_its_owner_alone(home):
    path = with_sample(home, "codex")
    home.write(home.config, {"mcpServers": {}}).chmod(0o644)
    home.install("codex")
    stored = [home.config, *Journal("codex").path.parents[1].rglob("*")]
    assert [file for file in stored if file.stat().st_mode & 0o077] == []
    home.uninstall("codex")
    [backup] = Journal("codex").backup_folder.iterdir()
    assert backup.read_bytes() == path.read_bytes()


def test_a_journal_of_the_first_version_is_read_and_a_newer_one_is_refused(home):
    path = home.give("cursor", {"toolsearch": {"command": "toolsearch", "args": ["serve"]}})
    table, native = {"path": str(path), "keys": ["mcpServers"]}, {"command": "a"}
    moved = {"name": "a", "site": table, "native": native, "text": "", "our_name": "a"}
    scope = {"project": None, "configs": [str(home.config)], "index": "i"}
    scope |= {
        "proxies": [{"site": table, "replaced": None}],
        "servers": [moved | {"entry": native}],
    }
    journal = {"client": "cursor", "scopes": [scope], "backups": []}
    home.write(Journal("cursor").path, {"version": 2, **journal})
    assert "a newer toolsearch wrote it" in home.run("uninstall", "cursor", "--yes").err
    home.write(Journal("cursor").path, {"version": 1, **journal})
    assert home.run("uninstall", "cursor", "--yes").code == 0
    assert home.servers("cursor") == {"a": native}


COMMENTED = {
    "cursor": """{
\t"mcpServers": {
\t\t// About a.
\t\t"a": {
\t\t\t// Pinned.
\t\t\t"command": "a",
\t\t\t"args": ["old"], // Why.
\t\t\t"env": {"K": "old" /* Yours. */}
\t\t},
\t\t"b": {"command": "b"}
\t}
}
""",
    "codex": """# About a.
[mcp_servers.a]
# Pinned.
command = "a"
args = ["old"] # Why.

[mcp_servers.a.env]
K = "old" # Yours.

# About b.
[mcp_servers.b]
command = "b"
""",
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("client", COMMENTED)
def test_an_edited_server_comes_back_in_its_place_with_its_comments(home, client, newline):
    text = COMMENTED[client].replace("\n", newline)
    path = home.write(home.table(client).path, text)
    home.install(client)
    home.config.write_text(home.config.read_text().replace('"old"', '"new"'))
    home.uninstall(client)
    assert path.read_bytes().decode() == text.replace('"old"', '"new"')


@pytest.mark.parametrize("client", COMMENTED)
def test_comments_outlast_keys_that_were_added_to_a_server_or_taken_from_it(home, client):
    path = home.write(home.table(client).path, COMMENTED[client])
    home.install(client)
    edited = {"command": "a", "args": ["old"], "cwd": "/srv"}
    edit(home.config, ("mcpServers", "a"), {**edited, "clients": [client]})
    home.uninstall(client)
    assert home.servers(client) == {"a": edited, "b": {"command": "b"}}
    assert all(said in path.read_text() for said in ("About a.", "Pinned.", "Why."))


def test_an_edit_deep_in_an_inline_table_keeps_the_comment_beside_it(home):
    text = '[mcp_servers]\na = { command = "a", env = { K = "k", GONE = "g" } } # Why.\n'
    path = home.write(home.table("codex").path, text)
    home.install("codex")
    edit(home.config, ("mcpServers", "a", "env"), {"K": "k"})
    home.uninstall("codex")
    assert home.servers("codex") == {"a": {"command": "a", "env": {"K": "k"}}}
    assert "# Why." in path.read_text()


@pytest.mark.parametrize(
    "text", ["{", '{"version": 1}', "[" * 100_000], ids=["cut", "bare", "deep"]
)
def test_a_damaged_journal_is_named_and_no_file_is_changed(home, text):
    home.give("cursor", {"db": {"command": "db-server"}})
    home.install("cursor")
    [journal] = home.root.rglob("journal.json")
    journal.write_text(text)
    before, result = home.files(), home.run("uninstall", "cursor", "--yes")
    assert (result.code, f"{journal}: is damaged" in result.err) == (1, True)
    assert home.files() == before


@pytest.mark.parametrize("client", ["claude-desktop", "codex"])
@pytest.mark.parametrize(("was", "now"), [(b"\n", b"\r\n"), (b"\r\n", b"\n")], ids=["crlf", "lf"])
@pytest.mark.parametrize("has_backups", [True, False], ids=["backups", "no-backups"])
@pytest.mark.system
def test_line_ends_that_were_changed_after_install_stay_so(home, client, was, now, has_backups):
    original = home.sample(client).encode().replace(b"\n", was)
    path = home.write(home.table(client).path, original)
    servers = home.servers(client)
    home.install(client)
    path.write_bytes(path.read_bytes().replace(was, now))
    for backup in () if has_backups else Journal(client).backup_folder.iterdir():
        backup.unlink()
    home.uninstall(client)
    assert home.servers(client) == servers
    assert set(re.findall(rb"\r?\n", path.read_bytes())) == {now}
    if has_backups:
        assert path.read_bytes() == original.replace(was, now)
