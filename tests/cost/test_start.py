"""What a proxy with a saved index does before its first answer."""

import tracemalloc

import pytest

from tests.harness.steps import counted_calls
from tests.harness.workshop import write_json
from toolsearch.config.environment import Environment
from toolsearch.config.load import load_config

SERVERS = 1299


def write_config(folder, entry):
    entries = {f"server{n}": entry(n) for n in range(SERVERS)}
    write_json(folder / "config.json", {"mcpServers": entries})
    return [folder / "config.json"]


@pytest.mark.parametrize(
    "entry",
    [
        lambda n: {"command": "npx", "args": ["-y", f"server-{n}"], "env": {"MODE": "quiet"}},
        lambda n: {"url": f"http://127.0.0.1/{n}", "description": "Notes.", "icon": "a.png"},
    ],
    ids=["stdio", "remote"],
)
def test_reading_an_entry_costs_in_proportion_to_its_keys(tmp_path, entry):
    files = write_config(tmp_path, entry)
    with counted_calls() as calls:
        config = load_config(files)
    assert len(config.servers) == SERVERS
    assert calls.total < 150 * SERVERS


def test_a_secret_for_each_server_takes_memory_in_proportion_to_the_servers(tmp_path):
    variables = {f"TOKEN_{n}": "secret" for n in range(SERVERS)}
    files = write_config(tmp_path, lambda n: {"command": "npx", "env": {"KEY": f"${{TOKEN_{n}}}"}})
    tracemalloc.start()
    try:
        config = load_config(files, environment=Environment(variables=variables))
        assert tracemalloc.get_traced_memory()[1] < 5000 * SERVERS
    finally:
        tracemalloc.stop()
    assert list(filter(config.servers["server7"].inherits, variables)) == ["TOKEN_7"]
