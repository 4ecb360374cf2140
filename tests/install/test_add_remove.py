"""`add` and `remove` edit our config, and nothing else in it."""

import pytest

from toolsearch.config.environment import Environment
from toolsearch.config.load import load_config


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
    home.run("add", "mine", "--", "./server")
    assert home.entries()["mine"] == {"command": str(home.project / "server")}


@pytest.mark.parametrize(
    ("program", "advice"),
    [("no-such-program", "Install it"), ("uvx mcp-server-git", "leave out the quotes")],
)
def test_a_missing_program_gets_the_advice_that_fits(home, program, advice):
    said = home.run("add", "s", "--", program).out
    assert f"{program} was not found here" in said
    assert advice in said


def test_adding_then_removing_leaves_the_bytes(home):
    text = b'{\r\n  // mine\r\n  "mcpServers": {\r\n    "a": {"command": "a"} // first\r\n  }\r\n}'
    config = home.write("own.json", text)
    assert home.run("add", "b", "--config", config, "--", "b").code == 0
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
        (["remove", "gti"], 1, 'Did you mean "git"?'),
    ],
)
def test_a_slip_is_named_and_changes_nothing(home, words, code, said):
    before = home.write(home.config, {"mcpServers": {"git": {"command": "c"}}}).read_bytes()
    result = home.run(*words)
    assert (result.code, said in result.err, home.config.read_bytes()) == (code, True, before)


def test_a_new_variable_reaches_a_client_that_filters_after_the_step_that_add_names(home):
    home.install("codex")
    said = home.run("add", "s", "--env", "K=${KEY}", "--", "c").out
    assert "Run `toolsearch install codex` again, so that it passes on KEY" in said
    home.install("codex")
    assert home.servers("codex")["toolsearch"]["env_vars"] == ["KEY"]


def test_files_in_a_command_are_made_absolute_but_folders_and_words_are_not(home):
    names = ("bin/python", "server.py", "run")
    program, script, _ = (str(home.write(home.project / name, "")) for name in names)
    home.run("add", "mine", "--", "bin/python", "run", "server.py", ".", "@scope/name")
    assert home.entries()["mine"] == {
        "command": program,
        "args": ["run", script, ".", "@scope/name"],
    }


def test_add_says_when_a_client_s_proxy_reads_another_config(home):
    other = home.root / "other.json"
    home.install("cursor", configs=(other,))
    assert f"Cursor will not see it: its proxy reads {other}" in home.run("add", "s", "--", "c").out


def test_remove_says_which_file_has_a_project_s_server(home, monkeypatch):
    home.give("cursor", {"theirs": {"command": "c"}}, project=True)
    home.install("cursor")
    monkeypatch.chdir(home.path)
    path = home.run("remove", "theirs").err.partition("--config ")[2].strip().removesuffix(".")
    assert home.run("remove", "theirs", "--config", path).code == 0
