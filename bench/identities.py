"""What each person's own credentials cost the HTTP service: time in a call, and memory.

Two servers are the same program, which answers at once, and one takes its key from a header. They
are called in turns. Then many identities each send a key of their own to a remote server with
GitHub's 117 tools, search and make a call, and stay idle with their sessions open. Needs Linux.
"""

import argparse
import asyncio
import json
import random
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from bench.data.sets import ROOT, load_tools
from bench.harness.load_client import Client
from bench.harness.load_service import Service, write_config
from bench.harness.stage import run
from toolsearch.catalog.hints import is_destructive
from toolsearch.protocol.messages import Json

GITHUB = "catalog-github"
WARM_UP = 10
"""Identities that come before the memory is first read, and so load all that is shared."""
_KEY = "${header:X-Key}"
_ECHO = {"name": "echo", "inputSchema": {"type": "object"}}
_SCRIPTED = ROOT / "tests" / "servers" / "scripted.py"
_CALLS_A_TURN = 20


async def time_calls(url: str, token: str, calls: int) -> Json:
    """The median call of each kind. The first turn starts the servers, and is not counted."""
    clients = {"plain": Client(url, token), "keyed": _with_a_key(url, token)}
    seconds: dict[str, list[float]] = {name: [] for name in clients}
    order = random.Random(0)
    for _ in range(calls // _CALLS_A_TURN + 1):
        for name in order.sample(list(clients), len(clients)):
            for _ in range(_CALLS_A_TURN):
                began = time.perf_counter()
                await clients[name].call(f"{name}__echo", _ECHO)
                seconds[name].append(time.perf_counter() - began)
    for client in clients.values():
        client.close()
    plain, keyed = (median(each[_CALLS_A_TURN:]) for each in seconds.values())
    return {
        "call_ms": round(plain * 1000, 2),
        "call_with_a_header_ms": round(keyed * 1000, 2),
        "ratio": round(keyed / plain, 3),
    }


async def weigh_identities(url: str, tokens: Sequence[str], tool: str) -> Json:
    """The growth of the service's resident memory, for each identity after the first few."""
    memory = []
    for token in tokens:
        client = _with_a_key(url, token)
        found = await client.ask("search_tools", query="open a pull request")
        if not found["tools"][0]["name"].startswith("remote__"):
            raise ValueError("An identity does not find its own tools.")
        await client.ask("call_tool", name=f"remote__{tool}")
        memory.append(await client.metric("process_resident_memory_bytes"))
        client.close()
    each = (memory[-1] - memory[WARM_UP - 1]) / (len(tokens) - WARM_UP)
    return {"identities": len(tokens) - WARM_UP, "mb_an_idle_identity": round(each / 1e6, 3)}


async def measure(tools: list[Json], identities: int, calls: int, folder: Path) -> Json:
    config = write_config({"plain": [_ECHO]}, folder)
    plain = json.loads(config.read_text(encoding="utf-8"))["mcpServers"]["plain"] | {
        "shared": False
    }
    tokens = [secrets.token_urlsafe() for _ in range(WARM_UP + identities)]
    tool = next(tool["name"] for tool in tools if not is_destructive(tool))
    service = Service(config, folder / "index")
    local = {"plain": plain, "keyed": plain | {"env": {"KEY": _KEY}}}
    with service.running(tokens, local, folder / "calls") as url:
        report = await time_calls(url, tokens[0], calls)
    with _remote(tools, folder) as address:
        remote = {"remote": {"url": address, "headers": {"Authorization": f"Bearer {_KEY}"}}}
        with service.running(tokens, remote, folder / "memory") as url:
            return report | {"tools": len(tools)} | await weigh_identities(url, tokens, tool)


def _with_a_key(url: str, token: str) -> Client:
    return Client(url, token, f"x-key: {secrets.token_urlsafe()}")


@contextmanager
def _remote(tools: list[Json], folder: Path) -> Iterator[str]:
    (spec := folder / "remote.json").write_text(json.dumps({"tools": tools}), encoding="utf-8")
    command = [sys.executable, str(_SCRIPTED), str(spec), "--http"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.identities", description=__doc__)
    parser.add_argument("--identities", type=int, default=100)
    parser.add_argument("--calls", type=int, default=1000, help="of each kind")
    options = parser.parse_args()
    if options.identities < 1 or options.calls < _CALLS_A_TURN:
        parser.error(f"it needs at least one identity, and {_CALLS_A_TURN} calls")
    tools = [tool for listed in load_tools(GITHUB).values() for tool in listed]
    with tempfile.TemporaryDirectory() as scratch:
        report = asyncio.run(measure(tools, options.identities, options.calls, Path(scratch)))
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    run(main, [GITHUB])
