"""What a proxy with a saved index does before its first answer."""

import json
import subprocess
import sys
import tracemalloc
from importlib.util import find_spec

import pytest

from tests.harness.steps import counted_calls
from tests.harness.workshop import write_json
from toolsearch.config.environment import Environment
from toolsearch.config.load import load_config

SERVERS = 1299
TIMED_PYTHON = [sys.executable, "-X", "importtime"]
PACKAGES = {"toolsearch", "msgspec", "typing_extensions", "cachetools"}
"""All that the opening may import from outside the standard library."""
NOT_YET = (
    *("_ssl", "argparse", "difflib", "email", "http", "shutil", "tempfile", "urllib.request"),
    *(f"toolsearch.{part}" for part in ("audit", "install", "report", "scripts", "ui")),
    *(f"toolsearch.downstream.{part}" for part in ("connection", "logs", "oauth", "supervisor")),
    *("toolsearch.cli.commands", "toolsearch.serve.http", "toolsearch.store.postgres"),
)
MAX_OWN_MODULES = 129
"""Each takes 0.1 to 1 ms. Past this, import one that the opening does not need on first use."""


def imported_in(lines):
    return {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time:")}


def test_the_first_list_of_tools_waits_only_for_the_modules_that_it_needs(shop):
    shop.server()
    shop.save(mode=True)
    shop.connect().close()
    places = ["--config", shop.config, "--index", shop.index]
    # In one pipe, so that the imports and the answers come in the order in which they happened.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    proxy = shop.spawn([*TIMED_PYTHON, "-m", "toolsearch", "serve", *places], text=True, **pipes)
    opening = {"protocolVersion": "2025-11-25", "capabilities": {}}
    lines = []
    for method, params in (("initialize", opening), ("tools/list", {})):
        request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
        print(json.dumps(request), file=proxy.stdin, flush=True)
        while (line := proxy.stdout.readline()) and not line.startswith("{"):
            lines.append(line)
    assert "search_tools" in line and "work" in line

    bare = subprocess.run([*TIMED_PYTHON, "-c", ""], capture_output=True, text=True, check=True)
    modules = imported_in(lines) - imported_in(bare.stderr.splitlines())
    tried = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names
    assert set(filter(find_spec, tried)) <= PACKAGES
    assert not modules.intersection(NOT_YET)
    assert 20 < sum(name.startswith("toolsearch") for name in modules) <= MAX_OWN_MODULES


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
