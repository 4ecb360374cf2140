"""What a proxy with a saved index does before its first answer."""

import json
import subprocess
import sys
import tracemalloc

from tests.harness.workshop import write_json
from toolsearch.config.environment import Environment
from toolsearch.config.load import load_config

SERVERS = 1299
TIMED_PYTHON = [sys.executable, "-X", "importtime"]
HEAVY = {"mcp", "numpy", "faiss", "onnxruntime", "tokenizers", "torch", "huggingface_hub"}


def imported_in(lines):
    return {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time:")}


def test_the_first_list_of_tools_waits_for_no_sdk_numpy_faiss_or_model(shop):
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

    packages = {name.partition(".")[0] for name in imported_in(lines)}
    assert "toolsearch" in packages and not packages & HEAVY


def write_config(folder, entry):
    entries = {f"server{n}": entry(n) for n in range(SERVERS)}
    write_json(folder / "config.json", {"mcpServers": entries})
    return [folder / "config.json"]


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
