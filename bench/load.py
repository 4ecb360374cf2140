"""Many clients at once against an authenticated `serve --http` that holds 12,029 tools.

Each client has a token and a connection of its own, and sends a search, then a call, with no
pause. An answer is *crossed* if it is not the one for its request: a search must equal what the
same query got while the service was idle, and a call must echo its own tool and mark.
"""

import argparse
import asyncio
import itertools
import json
import random
import secrets
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from bench.data.sets import ROOT, load_tools
from bench.harness.load_client import FAULTS, PATIENCE_SECONDS, Client, Crossed
from bench.harness.load_service import Catalog, Service, write_config
from bench.harness.stage import INDEXES, SMITHERY, Stage, add_checkout_option, run
from toolsearch.catalog.hints import is_destructive
from toolsearch.deferral.answer import names_in
from toolsearch.protocol.messages import Json

QUERIES = 200
CALLED_SERVERS = 20
"""Each server that is called is a process, so calls go to a few. Searches range over all."""
ROUNDS_A_TURN = 5
NEW_TOOLS = (
    ("fold_crane", "Folds a sheet of paper into a crane.", "origami"),
    ("tune_violin", "Tunes the four strings of a violin.", "fiddle intonation"),
    ("bake_sourdough", "Bakes a loaf of sourdough in the oven.", "homemade bread"),
)
"""A name, a description, and a query with none of their words, so that it takes the vector."""
_CHANGING = "workshop"
_SCRIPTED = ROOT / "tests" / "servers" / "scripted.py"
_LOOK_SECONDS = 0.25


class Load:
    """The clients of one service, dealt out to its replicas, and what they have measured."""

    def __init__(self, urls: Sequence[str], tokens: Sequence[str]) -> None:
        self._urls, self._token = urls, tokens[0]
        self._clients = [
            (Client(url, token), random.Random(seed))
            for seed, (url, token) in enumerate(zip(itertools.cycle(urls), tokens))
        ]
        self._watchers = [Client(url, self._token) for url in urls]
        self._cases: dict[str, list[tuple[str, Json | None]]] = {}
        self._seconds: dict[str, list[float]] = {"search": [], "call": []}
        self._rates: list[float] = []
        self._cpu = self.elapsed = 0.0
        self._errors: Counter[str] = Counter()
        self._crossed = 0

    async def prepare(self, catalog: Catalog, queries: int = QUERIES) -> None:
        """Wait for the vectors, note the answers of the idle service, and start its servers."""
        chance, first = random.Random(0), self._watchers[0]
        async with asyncio.timeout(PATIENCE_SECONDS * 2):
            while await self._metric("toolsearch_semantic_search") < len(self._urls):
                await asyncio.sleep(0.2)
        texts = [
            text for tools in catalog.values() for t in tools if (text := t.get("description"))
        ]
        asked = [" ".join(text.split()[:12]) for text in chance.sample(texts, queries)]
        self._cases["search"] = [(q, await first.ask("search_tools", query=q)) for q in asked]
        self._cases["call"] = []
        plain = sorted(server for server, tools in catalog.items() if not is_destructive(tools[0]))
        for server in chance.sample(plain, min(CALLED_SERVERS, len(plain))):
            tool = catalog[server][0]
            found = await first.ask("search_tools", query=f"select:{tool['name']}", server=server)
            self._cases["call"].append((name := found["tools"][0]["name"], tool))
            for watcher in self._watchers:
                await watcher.call(name, tool)

    async def take_turn(self, rounds: int, seconds: float) -> None:
        """Have every client send `rounds` searches and calls. None starts after `seconds`."""
        cpu, started = await self._metric("process_cpu_seconds_total"), time.perf_counter()
        timed = await self._send(range(rounds), started + seconds)
        elapsed = time.perf_counter() - started
        self._cpu += await self._metric("process_cpu_seconds_total") - cpu
        self.elapsed += elapsed
        self._rates.append(len(timed) / elapsed)
        for kind, taken in timed:
            self._seconds[kind].append(taken)

    async def report(self) -> Json:
        every = [taken for kind in self._seconds.values() for taken in kind]
        memory = await self._metric("process_resident_memory_bytes") / len(self._urls)
        return {
            "clients": len(self._clients),
            "replicas": len(self._urls),
            "tools": int(await self._watchers[0].metric("toolsearch_tools")),
            "requests": len(every),
            "seconds": round(self.elapsed, 1),
            "requests_per_second": round(median(self._rates), 1),
            "requests_per_second_by_turn": [round(rate) for rate in self._rates],
            **{kind: percentiles(taken) for kind, taken in {"all": every, **self._seconds}.items()},
            "service_cpu_ms_per_request": round(self._cpu * 1000 / len(every), 2) or None,
            "service_memory_mb": round(memory / 1e6) or None,
            **self.faults(),
        }

    def faults(self) -> Json:
        return {
            "errors": self._errors.total(),
            "crossed": self._crossed,
            "commonest_errors": dict(self._errors.most_common(3)),
        }

    async def time_new_tools(self, spec: Path) -> list[float | None]:
        """Under load, the seconds until each new tool is found on every replica; None for never.

        One replica's server announces the tool, so the others learn of it from the database. The
        time includes the queue of the call that makes it announce, and of the search that finds it.
        """
        # A new tool changes the weight of every word, so the old answers no longer hold.
        self._cases["search"] = [(query, None) for query, _ in self._cases["search"]]
        first, times = self._watchers[0], []
        await first.ask("call_tool", name=f"{_CHANGING}__work")  # Starts its process.
        load = asyncio.create_task(self._send(itertools.count(), float("inf")))
        try:
            for name, description, query in NEW_TOOLS:
                await asyncio.sleep(1)
                name += f"_{secrets.randbelow(10**6)}"  # No earlier run has left its vector.
                write_spec(spec, {"name": name, "description": description})
                started = time.perf_counter()
                await first.ask(
                    "call_tool", name=f"{_CHANGING}__work", arguments={"do": "announce"}
                )
                looks = (self._find(url, query, f"{_CHANGING}__{name}") for url in self._urls)
                found = all(await asyncio.gather(*looks))
                times.append(round(time.perf_counter() - started, 1) if found else None)
        finally:
            load.cancel()
            await asyncio.wait([load])
        return times

    def close(self) -> None:
        for client in (*self._watchers, *(client for client, _ in self._clients)):
            client.close()

    async def _send(self, rounds: Iterable[int], deadline: float) -> list[tuple[str, float]]:
        timed = []

        async def work(client: Client, own: random.Random) -> None:
            for _ in rounds:
                for kind, cases in self._cases.items():
                    if (began := time.perf_counter()) > deadline:
                        return
                    try:
                        await getattr(client, kind)(*own.choice(cases))
                    except Crossed:
                        self._crossed += 1
                    except FAULTS as error:
                        self._errors[f"{type(error).__name__}: {error}"] += 1
                    timed.append((kind, time.perf_counter() - began))

        await asyncio.gather(*itertools.starmap(work, self._clients))
        return timed

    async def _find(self, url: str, query: str, name: str) -> bool:
        """Search at a steady pace, without waiting for earlier answers, until one has the tool."""
        found = asyncio.Event()

        async def look() -> None:
            client = Client(url, self._token)
            try:
                answer = await client.ask("search_tools", query=query)
                if name in names_in(answer):
                    found.set()
            except FAULTS as error:
                self._errors[f"{type(error).__name__}: {error}"] += 1
            finally:
                client.close()

        looks, waiting = [], asyncio.create_task(found.wait())
        while not found.is_set() and len(looks) < PATIENCE_SECONDS / _LOOK_SECONDS:
            looks.append(asyncio.create_task(look()))
            await asyncio.wait([waiting], timeout=_LOOK_SECONDS)
        for task in (*looks, waiting):
            task.cancel()
        return found.is_set()

    async def _metric(self, name: str) -> float:
        return sum([await watcher.metric(name) for watcher in self._watchers])


def write_spec(spec: Path, *tools: Json) -> None:
    """Say what the server that changes lists. It reads this for every request."""
    listed = [{**tool, "inputSchema": {"type": "object"}} for tool in ({"name": "work"}, *tools)]
    spec.with_suffix(".new").write_text(json.dumps({"tools": listed}), encoding="utf-8")
    spec.with_suffix(".new").replace(spec)


def percentiles(seconds: list[float]) -> Json:
    ordered = sorted(seconds)
    places = {f"p{share}_ms": len(ordered) * share // 100 for share in (50, 99) if ordered}
    return {name: round(ordered[place] * 1000, 1) for name, place in places.items()}


async def take_turns(loads: Sequence[Load], rounds: int, seconds: float) -> None:
    """In a shuffled order, so that a busy moment on the machine falls on all of them."""
    order = random.Random(0)
    for done in range(0, rounds, ROUNDS_A_TURN):
        for load in order.sample(loads, len(loads)):
            if load.elapsed < seconds:
                await load.take_turn(min(ROUNDS_A_TURN, rounds - done), seconds - load.elapsed)


async def measure(
    catalog: Catalog, services: Sequence[Service], options: argparse.Namespace, scratch: Path
) -> Json:
    """Return the report of the first service, with that of the second inside it."""
    tokens = [secrets.token_urlsafe() for _ in range(options.clients)]
    spec, servers, loads = scratch / "changing.json", {}, []
    if options.replicas > 1:
        write_spec(spec)
        launch = {"command": sys.executable, "args": ["-S", str(_SCRIPTED), str(spec)]}
        servers[_CHANGING] = {**launch, "cwd": str(scratch), "shared": True}
    with ExitStack() as stack:
        for number, service in enumerate(services):
            folders = [scratch / f"{number}-{replica}" for replica in range(options.replicas)]
            urls = [stack.enter_context(service.running(tokens, servers, f)) for f in folders]
            loads.append(load := Load(urls, tokens))
            stack.callback(load.close)
            await load.prepare(catalog, min(QUERIES, len(catalog)))
        await take_turns(loads, options.rounds, options.seconds)
        reports = [await load.report() for load in loads]
        for load, report in zip(loads, reports, strict=True) if options.replicas > 1 else ():
            report["seconds_to_find_a_new_tool"] = await load.time_new_tools(spec)
            report |= load.faults()
    ours, *others = reports
    for other in others:
        ratio = ours["requests_per_second"] / other["requests_per_second"]
        ours |= {"other_checkout": other, "requests_per_second_ratio": round(ratio, 2)}
    return ours


def _read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.load", description=__doc__)
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=25, help="searches and calls for each client")
    parser.add_argument("--seconds", type=float, default=120, help="no request starts after this")
    parser.add_argument("--index", help="a postgresql:// URL, in place of indexes/load")
    parser.add_argument(
        "--replicas",
        type=int,
        default=1,
        help="with more than one, also time how a new tool spreads",
    )
    add_checkout_option(parser)
    parser.add_argument("--checkout-index", metavar="URL", help="its own database, with --index")
    options = parser.parse_args()
    if min(options.clients, options.rounds, options.seconds, options.replicas) <= 0:
        parser.error("--clients, --rounds, --seconds and --replicas must be more than 0")
    if bool(options.checkout and options.index) != bool(options.checkout_index):
        parser.error("--checkout-index goes with --checkout and --index, which together need it")
    if options.index and options.index == options.checkout_index:
        parser.error("each checkout needs a database or a schema of its own")
    return options


def main() -> None:
    options = _read_options()
    catalog, folder = load_tools(SMITHERY), INDEXES / "load"
    config = write_config(catalog, folder)
    services = [Service(config, options.index or folder / "index")]
    if options.checkout:
        other = Stage(config, folder / "index").run_by(options.checkout)
        services.append(Service(config, options.checkout_index or other.index, other.checkout))
    for service in services:
        service.make_index()
    with tempfile.TemporaryDirectory() as scratch:
        report = asyncio.run(measure(catalog, services, options, Path(scratch)))
    print(json.dumps(report, indent=2))
    parts = (report, report.get("other_checkout", report))
    sys.exit(any(part["errors"] or part["crossed"] for part in parts))


if __name__ == "__main__":
    run(main, [SMITHERY])
