"""What the program is given, and what it prints."""

import json
import os
import subprocess
import sys

import pytest

from toolsearch.shell import shell_words

pytestmark = pytest.mark.usefixtures("home")


@pytest.mark.parametrize("word", ["${MY_TOKEN}", "%MY_TOKEN%", "*.json", "$$5", "~/notes"])
def test_an_argument_is_saved_as_it_was_typed(home, monkeypatch, word):
    monkeypatch.setenv("MY_TOKEN", "the-secret-itself")
    (home.project / "package.json").touch()
    added = home.run("add", "gh", "--no-check", "--env", f"TOKEN={word}", "--", "server", word)
    assert added.code == 0, added.err
    entry = home.entries()["gh"]
    assert (entry["env"], entry["args"]) == ({"TOKEN": word}, [word])


def test_a_file_may_be_named_from_the_home_folder(home):
    home.write("script.py", b"\xff")
    assert "script.py, line 1: byte 0xff" in home.run("run", "~/script.py").err
    assert "is a directory" in home.run("stats", "--export-misses", "~").err


def test_a_pipe_gets_utf_8(home):
    words = [sys.executable, "-m", "toolsearch", "add", "日本", "--no-check", "--", "server"]
    assert "日本".encode() in subprocess.run(words, capture_output=True, check=True).stdout


def test_cmd_takes_a_printed_command(home, monkeypatch):
    words = ["my server", "C:\\a b\\", '{"path": "a & b\\\\"}', "", "it's", "a^b|c", "(日本)"]
    script = home.write("a b/show.py", "import json, sys; print(json.dumps(sys.argv[1:]))")
    monkeypatch.setenv("COMSPEC", os.path.join(os.environ["SYSTEMROOT"], "system32", "cmd.exe"))
    said = subprocess.check_output(shell_words(sys.executable, script, *words), shell=True)
    assert json.loads(said) == words


def test_what_powershell_would_expand_is_quoted_for_it():
    assert shell_words("a$(b)", "it's `n", "C:\\plain") == "'a$(b)' 'it''s `n' C:\\plain"


def test_a_next_step_quotes_the_name_for_this_system(home):
    home.write(home.config, {"mcpServers": {"my server": {"command": "x", "disabled": True}}})
    assert '`toolsearch enable "my server"`' in home.run("pin", "my server").out
