"""Windows ignores the case of a variable's name."""

import pytest

from toolsearch.config.environment import Environment
from toolsearch.config.load import load_config
from toolsearch.config.system_variables import merged
from toolsearch.downstream.masking import Masker

SECRET = "s3cr3t-0123456789"


def servers(**entries):
    document = {"mcpServers": {name: {"command": "x", **more} for name, more in entries.items()}}
    config = load_config(document, environment=Environment().with_variables({"Api_Token": SECRET}))
    assert not config.problems
    return config.servers


@pytest.mark.parametrize("name", ["Api_Token", "api_token", "API_TOKEN"])
def test_a_variable_reaches_only_the_entries_that_name_it(name):
    found = servers(
        owner={"env": {"KEY": f"${{{name}}}"}}, docker={"args": ["-e", "api_Token"]}, other={}
    )
    assert found["owner"].env == {"KEY": SECRET}
    assert [n for n, server in found.items() if server.inherits("API_TOKEN")] == ["owner", "docker"]
    assert SECRET not in Masker(found["owner"])(f"sent {SECRET}")


def test_a_command_takes_a_name_in_any_spelling_that_is_not_set_yet(home):
    added = home.run("add", "one", "--no-check", "--env", "KEY=${Not_Set}", "--", "server")
    assert added.code == 0, added.err
    changed = home.run("set", "embedding.apiKey", "${Not_Set}")
    assert changed.code == 0, changed.err


def test_null_unsets_any_spelling():
    assert not servers(one={"env": {"api_token": None}})["one"].inherits("API_TOKEN")


def test_an_env_file_is_read_and_overridden_in_any_spelling(tmp_path):
    (path := tmp_path / ".env").write_text("api_token=from-file\nRegion=north\nGone=1\n")
    env = {"REGION": "south", "GONE": None}
    one = servers(one={"envFile": str(path), "args": ["${API_Token}"], "env": env})["one"]
    assert (one.args, one.env) == (("from-file",), {"api_token": "from-file", "REGION": "south"})


def test_a_process_gets_each_variable_once_as_its_entry_spells_it():
    inherited = {"PATH": "old", "TF_VAR_REGION": "north"}
    entry = {"Path": "new", "TF_VAR_region": "south"}
    assert merged(inherited, entry) == {"PATH": "new", "TF_VAR_region": "south"}
