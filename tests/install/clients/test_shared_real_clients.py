"""Two windows of a real client, and one published server that is marked `shared`."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest

from tests.harness.waiting import until
from tests.install.clients.test_real_clients import ENTITY, put_servers
from tests.install.keep_names.test_keep_names_real_clients import WAITING
from tests.install.real_clients import (
    OPENCODE,
    RUN_SECONDS,
    Session,
    claude_code,
    codex,
    installed,
    one_network,
)
from tests.install.scripted_model import results

pytestmark = [pytest.mark.clients, pytest.mark.timeout(600)]

CLAUDE = replace(
    claude_code(own_search=False),
    arguments=("-p", "go", "--allowedTools", "mcp__toolsearch", "mcp__memory"),
)
CODEX = replace(codex("scripted"), approving=())
SETUPS = {
    "claude-code": (CLAUDE, [], {"name": "mcp__toolsearch__memory__{}"}),
    "claude-code wrapped": (CLAUDE, ["--keep-names"], {"name": "mcp__memory__{}"}),
    "codex": (codex("scripted"), [], {"name": "memory__{}", "namespace": "mcp__toolsearch"}),
    "codex wrapped": (CODEX, ["--keep-names"], {"name": "{}", "namespace": "mcp__memory"}),
    "opencode": (OPENCODE, [], {"name": "toolsearch_memory__{}"}),
}


@pytest.mark.parametrize("setup", SETUPS)
def test_closing_the_first_window_leaves_the_second_its_server(home, model_at_hand, setup):
    client, how, naming = SETUPS[setup]
    session, program = Session(client, home), "@modelcontextprotocol/server-memory/dist/index.js"
    graph = str(home.root / "graph.jsonl")
    memory = {"command": shutil.which("node"), "args": [installed(program)]}
    native = {"required": True, "default_tools_approval_mode": "approve"} if CODEX is client else {}
    entry = memory | {"env": {"MEMORY_FILE_PATH": graph}}
    put_servers(home, client.name, {"memory": entry}, **native)
    assert home.run("install", client.name, *how, "--yes").code == 0
    assert home.run("add", "--shared", "memory").code == 0

    def servers():
        found = psutil.process_iter(["cmdline", "environ"])
        own = (p for p in found if (p.info["environ"] or {}).get("MEMORY_FILE_PATH") == graph)
        return [p.pid for p in own if p.info["cmdline"][1:] == memory["args"]]

    def step(name, **arguments):
        return {key: value.format(name) for key, value in naming.items()}, arguments

    with one_network() as network, ThreadPoolExecutor(2) as threads:

        def open_window(name, *steps):
            """Returns when its first call is answered, with what lets it go on to its end."""
            (gate := home.root / name).mkdir()
            script = {"steps": steps, "gate": str(gate)}
            run = threads.submit(session.run, script, network, **WAITING)
            until(lambda: (gate / "reached").exists() or run.done(), name, RUN_SECONDS)
            return lambda: (gate / "open").touch() or results(run.result()[-1])

        close_first = open_window("first", step("create_entities", entities=[ENTITY]))
        started = servers()
        session.change_port()
        close_second = open_window("second", step("read_graph"), step("read_graph"))
        with_both = servers()
        first = close_first()
        second = close_second()
        at_the_end = servers()
        for pid in at_the_end:
            psutil.Process(pid).parent().terminate()
    assert len(started) == 1
    assert started == with_both == at_the_end
    assert ["stands on a rock" in text for text in (*first, *second)] == [True] * 3
