"""Files that are open elsewhere, folders that refuse, and a second drive."""

import errno
import os
from pathlib import Path

import pytest

from toolsearch import files
from toolsearch.install.client_files import Places
from toolsearch.install.clients.claude_files import managed_dir

SERVER = {"command": "server"}


@pytest.fixture
def short_wait(monkeypatch):
    monkeypatch.setattr(files, "_WAIT_SECONDS", 0.05)


def everything(home):
    return {path: path.read_bytes() for path in home.root.rglob("*.json")}


@pytest.mark.parametrize(
    ("held", "words"),
    [
        ("client", ["install", "cursor", "--yes", "--force", "later"]),
        ("client", ["uninstall", "cursor", "--yes"]),
        ("config", ["uninstall", "cursor", "--yes"]),
        ("config", ["add", "new", "--no-check", "--", "server"]),
        ("config", ["remove", "first"]),
        ("config", ["disable", "first"]),
        ("config", ["set", "scripts", "true"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else value,
)
def test_a_file_that_stays_open_stops_a_command_before_it_writes(home, short_wait, held, words):
    path = home.give("cursor", {"first": SERVER})
    home.install("cursor")
    home.give("cursor", home.servers("cursor") | {"later": SERVER})
    path = path if held == "client" else home.config
    before = everything(home)
    with path.open("rb"):
        refused = home.run(*words)
    assert refused.code == 1
    assert f"{path}: another program has it open, so nothing was changed" in refused.err
    assert everything(home) == before


@pytest.mark.parametrize(
    ("step", "after"),
    [(lambda path: files.write_atomically(path, b"new"), [b"new"]), (files.remove, [])],
    ids=["replace", "remove"],
)
def test_a_step_waits_for_a_reader_and_names_one_that_stays(tmp_path, monkeypatch, step, after):
    (path := tmp_path / "日本.json").write_bytes(b"old")
    with path.open("rb") as reader:
        monkeypatch.setattr(files, "_WAIT_SECONDS", 0)
        with pytest.raises(PermissionError, match="another program has it open"):
            step(path)
        assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]
        monkeypatch.setattr(files, "_WAIT_SECONDS", 60)
        monkeypatch.setattr(files.time, "sleep", lambda _: reader.close())
        step(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == after


def test_a_folder_that_refuses_is_asked_once(tmp_path, monkeypatch):
    """Wine has no ACLs. Under one, `open` fails while `os.access` says that it would not."""
    tried = []

    def refuse(path, *_):
        assert not tried, "It tried again."
        tried.append(path)
        raise PermissionError(errno.EACCES, "Permission denied")

    with monkeypatch.context() as patch, pytest.raises(PermissionError):
        patch.setattr(os, "open", refuse)
        files.write_atomically(tmp_path / "config.json", b"{}")
    assert len(tried) == 1


def test_an_administrators_rules_are_found_from_another_drive():
    project = Path("Q:/project")
    found = project / managed_dir(Places.here(project))  # As Windows resolves it from there.
    assert found == Path(os.environ["SYSTEMDRIVE"], "/Program Files/ClaudeCode")
