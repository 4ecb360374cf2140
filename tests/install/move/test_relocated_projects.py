"""A project's servers return after its folder was renamed or copied."""

import json
import shutil

import pytest

from toolsearch.config.edit.document import Document
from toolsearch.config.load import load_config
from toolsearch.install.clients import CLIENTS
from toolsearch.install.journal import Journal
from toolsearch.install.registration import split_options

A, B, C = ({"command": name} for name in "abc")
SOME = ["claude-code", "cursor", "codex"]


@pytest.fixture
def go(home, monkeypatch):
    """Makes another folder the project, after renaming or copying the present one to it."""

    def go(name, how=None):
        target = home.root / name
        if how == "rename":
            home.project.rename(target)
        elif how == "copy":
            shutil.copytree(home.project, target, copy_function=shutil.copy)
        target.mkdir(exist_ok=True)
        home.project = target
        monkeypatch.chdir(target)

    return go


def project_file(home, client):
    return home.table(client, project=True).path.read_bytes()


def served(home, client):
    files = split_options(home.servers(client, True)["toolsearch"])[0]["--config"]
    return sorted(load_config(files, client=client).servers)


@pytest.mark.parametrize("scope", [None, "project"])
@pytest.mark.parametrize("how", ["rename", "copy"])
@pytest.mark.parametrize("client", SOME)
def test_uninstall_in_the_new_folder_gives_the_same_bytes_back(home, go, client, how, scope):
    before = home.give(client, {"a": A}, project=True).read_bytes()
    home.install(client)
    go("new", how)
    assert Journal.load(client).scope(home.project).servers[0].name == "a"
    assert home.uninstall(client, scope).notes == ()
    assert project_file(home, client) == before
    if how == "copy":
        go("project")
        if scope:
            assert served(home, client) == ["a"]
            home.uninstall(client)
        assert project_file(home, client) == before
    assert Journal.load(client).scopes == ()
    assert list((home.config.parent / "projects").iterdir()) == []


@pytest.mark.parametrize("command", ["uninstall", "install"])
def test_a_copy_gets_its_servers_after_the_original_was_uninstalled(home, go, command):
    before = home.give("cursor", {"a": A}, project=True).read_bytes()
    home.install("cursor")
    shutil.copytree(home.project, home.root / "copy")
    home.uninstall("cursor")
    go("copy")
    if command == "install":
        home.install("cursor")
        assert served(home, "cursor") == ["a"]
    home.uninstall("cursor")
    assert json.loads(project_file(home, "cursor")) == json.loads(before)


@pytest.mark.parametrize("command", ["uninstall", "install"])
def test_a_copy_gets_all_its_servers_where_the_config_has_kept_only_one(home, go, command):
    home.give("cursor", {"a": A, "b": B}, project=True)
    config = Document.read(home.install("cursor").scopes[-1].config.path)
    home.write(config.path, config.put(("mcpServers", "a", "denyTools"), ["drop"]).text)
    shutil.copytree(home.project, home.root / "copy")
    home.uninstall("cursor")
    go("copy")
    if command == "install":
        home.install("cursor")
        assert served(home, "cursor") == ["a", "b"]
        assert home.run("remove", "b").code == 0
    home.uninstall("cursor")
    assert home.servers("cursor", True) == {"a": A} | ({} if command == "install" else {"b": B})


@pytest.mark.parametrize("command", ["uninstall", "install"])
@pytest.mark.parametrize("client", SOME)
def test_a_folder_that_takes_a_renamed_project_s_path_is_another_project(home, go, client, command):
    before = home.give(client, {"a": A}, project=True).read_bytes()
    home.install(client)
    go("new", "rename")
    go("project")
    home.give(client, {"c": C}, project=True)
    if command == "install":
        home.install(client)
        assert served(home, client) == ["c"]
    said = home.run("uninstall", client, "--yes").out
    assert ("left for later" in said, "Done" in said) == (True, command == "install")
    assert home.servers(client, True) == {"c": C}
    go("new")
    assert served(home, client) == ["a"]
    home.uninstall(client)
    assert project_file(home, client) == before


def test_a_folder_with_a_copy_of_the_project_s_rules_alone_is_another_project(home, go):
    home.give("claude-code", {"a": A}, project=True)
    rules = home.project / ".claude/settings.local.json"
    home.write(rules, {"permissions": {"ask": ["mcp__toolsearch__call_tool"]}})
    home.install("claude-code")
    go("other")
    shutil.copytree(rules.parent, home.project / ".claude")
    home.uninstall("claude-code")
    assert home.servers("claude-code", True) == {}


def test_a_server_that_moves_in_a_copy_does_not_reach_the_original(home, go):
    home.give("cursor", {"a": A}, project=True)
    home.install("cursor")
    go("copy", "copy")
    home.give("cursor", home.servers("cursor", True) | {"b": B}, project=True)
    home.install("cursor")
    assert served(home, "cursor") == ["a", "b"]
    go("project")
    assert served(home, "cursor") == ["a"]


def test_a_new_project_at_the_old_path_gets_none_of_the_old_one_s_servers(home, go):
    home.give("cursor", {"a": A}, project=True)
    home.install("cursor")
    go("new", "rename")
    home.give("cursor", home.servers("cursor", True) | {"b": B}, project=True)
    home.install("cursor")
    go("project")
    home.give("cursor", {"c": C}, project=True)
    home.install("cursor")
    assert served(home, "cursor") == ["c"]


def test_projects_that_have_swapped_names_each_get_their_own(home, go):
    for name, entry in (("one", A), ("two", B)):
        go(name)
        home.give("cursor", {name: entry}, project=True)
        home.install("cursor")
    for old, new in (("one", "spare"), ("two", "one"), ("spare", "two")):
        (home.root / old).rename(home.root / new)
    for folder, servers in (("one", {"two": B}), ("two", {"one": A})):
        go(folder)
        home.uninstall("cursor", "project")
        assert home.servers("cursor", True) == servers


@pytest.mark.parametrize("how", ["rename", "copy", "rename with the proxy in one place"])
def test_claude_code_s_private_servers_return_under_the_new_path(home, go, how, monkeypatch):
    state = home.write(".claude.json", {"projects": {str(home.project): {"mcpServers": {"b": B}}}})
    home.give("claude-code", {"a": A}, project=True)
    with monkeypatch.context() as earlier:
        if "one place" in how:  # As 0.1.0 left it: only the user's own file has the proxy.
            table = CLIENTS["claude-code"].project_tables(home.places, home.project)[-1]
            earlier.setattr(
                "toolsearch.install.move.install._proxy_tables", lambda *_, **__: [table]
            )
        home.install("claude-code", scope="project")
    go("new", how.split()[0])
    home.uninstall("claude-code")
    assert home.servers("claude-code", True) == {"a": A}
    assert Document.read(state).table(("projects", str(home.project), "mcpServers")) == {"b": B}
    assert "toolsearch" not in state.read_text()


def test_without_the_journal_a_project_s_servers_return(home, go):
    home.give("cursor", {"a": A}, project=True)
    home.install("cursor")
    go("new", "rename")
    Journal("cursor").path.unlink()
    home.uninstall("cursor")
    assert home.servers("cursor", True) == {"a": A}


def test_wrappers_come_out_of_a_renamed_project(home, go):
    before = home.give("claude-code", {"a": A}, project=True).read_bytes()
    words = ("--keep-names", "--yes", "--force", "a", "--scope", "project")
    assert home.run("install", "claude-code", *words).code == 0
    go("new", "rename")
    assert "left for later" not in home.run("uninstall", "claude-code", "--yes").out
    assert project_file(home, "claude-code") == before
    assert list(home.files()) == [home.project / ".mcp.json"]
