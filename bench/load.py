"""Many clients at once against one authenticated `serve --http` that holds 12,029 tools.

Each client has a token and a connection of its own, and sends a search, then a call, with no
pause. An answer is *crossed* if it is not the one for its request: a search must equal what the
same query got while the service was idle, and a call must echo its own tool and mark.
"""

import argparse
import asyncio
import json
import os
import random
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx

from bench.sets import ROOT, has_set, load_tools

CATALOG = "catalog-smithery"
QUERIES = 200
CALLED_SERVERS = 20
"""Each server that is called is a process, so calls go to a few. Searches range over all."""
REVISION = "2026-07-28"
_REPLAY = ROOT / "tests" / "servers" / "replay.py"
_PROGRAM = [sys.executable, "-m", "toolsearch"]
_FRESH_SECONDS = 12 * 3600
"""Listings a day old would be refreshed in the middle of the run."""
_PATIENCE_SECONDS = 60

Json = dict[str, Any]
Catalog = dict[str, list[Json]]


class Crossed(Exception):
    pass


@dataclass
class Tally:
    seconds: dict[str, list[float]] = field(default_factory=lambda: {"search": [], "call": []})
    errors: Counter[str] = field(default_factory=Counter)
    crossed: int = 0


class Client:
    def __init__(self, url: str, token: str) -> None:
        headers = {
            "accept": "application/json, text/event-stream",
            "authorization": f"Bearer {token}",
            "mcp-protocol-version": REVISION,
            "mcp-method": "tools/call",
        }
        self._url = url
        # There is no TLS here, and loading the certificates for each client would take seconds.
        self.http = httpx.AsyncClient(
            headers=headers, timeout=_PATIENCE_SECONDS, verify=False, trust_env=False
        )

    async def ask(self, tool: str, **arguments: Any) -> Json:
        meta = {
            "io.modelcontextprotocol/protocolVersion": REVISION,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        params = {"name": tool, "arguments": arguments, "_meta": meta}
        # All clients use one id, so a proxy that matched answers by id alone would cross them.
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        response = await self.http.post(self._url, json=request, headers={"mcp-name": tool})
        text = response.raise_for_status().text
        answer = json.loads(text.rpartition("\ndata: ")[2])  # A slow answer comes as a stream.
        if "error" in answer or answer["result"].get("isError"):
            raise ValueError(text[:300])
        return json.loads(answer["result"]["content"][0]["text"])

    async def search(self, query: str, expected: Json) -> None:
        if await self.ask("search_tools", query=query) != expected:
            raise Crossed

    async def call(self, name: str, tool: Json) -> None:
        keys = [*(tool["inputSchema"].get("required") or ()), "load_run_mark"]
        arguments = dict.fromkeys(keys, secrets.token_hex(8))
        echo = await self.ask("call_tool", name=name, arguments=arguments)
        if echo != {"tool": tool["name"], "arguments": arguments}:
            raise Crossed


def prepare(catalog: Catalog, folder: Path, index: str) -> Path:
    """Writes a config that replays the catalog, and indexes it unless that was done lately."""
    (folder / "servers").mkdir(parents=True, exist_ok=True)
    entries = {}
    for number, (server, tools) in enumerate(catalog.items()):
        file = folder / "servers" / f"{number}.json"
        file.write_text(json.dumps({"tools": tools}), encoding="utf-8")
        launch = {"command": sys.executable, "args": ["-S", str(_REPLAY), str(file)]}
        entries[server] = {**launch, "cwd": str(folder), "shared": True}
    config, receipt = folder / "config.json", folder / "indexed"
    config.write_text(json.dumps({"mcpServers": entries}), encoding="utf-8")
    local = index == str(folder)
    if not (local and receipt.exists() and time.time() - receipt.stat().st_mtime < _FRESH_SECONDS):
        print("Indexing. The first time, this takes a few minutes.", file=sys.stderr)
        command = [*_PROGRAM, "index", "--config", str(config), "--index", index]
        if subprocess.run(command, stdout=sys.stderr).returncode:
            sys.exit("The catalog could not be indexed; see above.")
        if local:
            receipt.touch()
    return config


@contextmanager
def service(config: Path, index: str, tokens: list[str], scratch: Path) -> Iterator[str]:
    """Runs the service with its default limits, and gives its URL."""
    named = {f"client-{number}": {"token": token} for number, token in enumerate(tokens)}
    access, log = scratch / "access.json", scratch / "service.log"
    # Learning would change a client's rankings, and answers could no longer be compared.
    access.write_text(json.dumps({"toolSearch": {"tokens": named, "learn": False}}))
    places = ["--config", str(config), "--config", str(access), "--index", index]
    with log.open("wb") as errors:
        process = subprocess.Popen(
            [*_PROGRAM, "serve", "--http", "127.0.0.1:0", *places], stderr=errors
        )
    try:
        deadline = time.monotonic() + _PATIENCE_SECONDS * 2
        while "Serving at " not in (said := log.read_text(encoding="utf-8")):
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"The service did not start:\n{said}")
            time.sleep(0.1)
        yield said.partition("Serving at ")[2].split()[0]
    finally:
        process.terminate()
        process.wait(_PATIENCE_SECONDS)


async def metric(client: Client, url: str, name: str) -> float:
    """0 for one that is absent, as those of the process are except on Linux."""
    lines = (await client.http.get(url.removesuffix("mcp") + "metrics")).text.splitlines()
    return sum(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))


async def measure(
    catalog: Catalog, url: str, tokens: list[str], rounds: int, seconds: float
) -> Json:
    clients, chance, tally = [Client(url, token) for token in tokens], random.Random(0), Tally()
    first = clients[0]
    async with asyncio.timeout(_PATIENCE_SECONDS * 2):
        while not await metric(first, url, "toolsearch_semantic_search"):
            await asyncio.sleep(0.2)
    texts = [t["description"] for tools in catalog.values() for t in tools if t.get("description")]
    queries = [" ".join(text.split()[:12]) for text in chance.sample(texts, QUERIES)]
    searches = [(query, await first.ask("search_tools", query=query)) for query in queries]
    calls = []
    for server in chance.sample(sorted(catalog), CALLED_SERVERS):
        tool = catalog[server][0]
        found = await first.ask("search_tools", query=f"select:{tool['name']}", server=server)
        calls.append((found["tools"][0]["name"], tool))
        await first.call(*calls[-1])  # Starts its process.

    async def work(client: Client, own: random.Random) -> None:
        for _ in range(rounds):
            for kind, cases in (("search", searches), ("call", calls)):
                if (began := time.perf_counter()) > started + seconds:
                    return
                try:
                    await getattr(client, kind)(*own.choice(cases))
                except Crossed:
                    tally.crossed += 1
                except (httpx.HTTPError, ValueError, LookupError) as error:
                    tally.errors[f"{type(error).__name__}: {error}"] += 1
                tally.seconds[kind].append(time.perf_counter() - began)

    cpu_before = await metric(first, url, "process_cpu_seconds_total")
    started = time.perf_counter()
    await asyncio.gather(*(work(c, random.Random(seed)) for seed, c in enumerate(clients)))
    elapsed = time.perf_counter() - started
    cpu = await metric(first, url, "process_cpu_seconds_total") - cpu_before
    memory = await metric(first, url, "process_resident_memory_bytes")
    every = [taken for kind in tally.seconds.values() for taken in kind]
    report = {
        "clients": len(clients),
        "servers": len(catalog),
        "tools": int(await metric(first, url, "toolsearch_tools")),
        "requests": len(every),
        "seconds": round(elapsed, 1),
        "requests_per_second": round(len(every) / elapsed),
        **{kind: percentiles(taken) for kind, taken in {"all": every, **tally.seconds}.items()},
        "service_cpu_ms_per_request": round(cpu * 1000 / len(every), 2) or None,
        "service_memory_mb": round(memory / 1e6) or None,
        "errors": tally.errors.total(),
        "crossed": tally.crossed,
        "commonest_errors": dict(tally.errors.most_common(3)),
    }
    await asyncio.gather(*(client.http.aclose() for client in clients))
    return report


def percentiles(seconds: list[float]) -> Json:
    ordered = sorted(seconds)
    places = {f"p{share}_ms": len(ordered) * share // 100 for share in (50, 99) if ordered}
    return {name: round(ordered[place] * 1000, 1) for name, place in places.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.load", description=__doc__)
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=25, help="searches and calls for each client")
    parser.add_argument("--seconds", type=float, default=120, help="no request starts after this")
    parser.add_argument("--index", help="a postgresql:// URL, in place of indexes/load")
    options = parser.parse_args()
    if min(options.clients, options.rounds, options.seconds) <= 0:
        parser.error("--clients, --rounds and --seconds must be more than 0")
    if not has_set(CATALOG):
        sys.exit(f"The set {CATALOG} is absent. Set TOOLSEARCH_DATA to the folder that holds it.")
    catalog, folder = load_tools(CATALOG), ROOT / "indexes" / "load"
    index = options.index or str(folder)
    tokens = [secrets.token_urlsafe() for _ in range(options.clients)]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TOOLSEARCH_STATE"] = scratch
        with service(prepare(catalog, folder, index), index, tokens, Path(scratch)) as url:
            report = asyncio.run(measure(catalog, url, tokens, options.rounds, options.seconds))
    print(json.dumps(report, indent=2))
    sys.exit(1 if report["errors"] or report["crossed"] else 0)


if __name__ == "__main__":
    main()
