"""What learning from use gains, and what it costs unused tools: `python -m bench.learning`.

Simulated conversations go through the proxy's own pairing, history and store. Other queries are
then asked, without what was learned and with it.
"""

import argparse
import asyncio
import contextlib
import random
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from bench.data.sets import Labelled, ToolKey, data_folder, has_set, load_documents, load_queries
from bench.harness.scoring import ROWS, Answer, RememberingEmbedder, ask, hit_rate
from toolsearch.catalog.tool import Tool
from toolsearch.config.settings import EmbeddingSettings, Settings
from toolsearch.deferral.width import width_for
from toolsearch.downstream.tasks import Tasks
from toolsearch.history.events import Event
from toolsearch.history.tables import append
from toolsearch.index.documents import Document
from toolsearch.index.embedders import load_embedder
from toolsearch.index.ranker import Ranker
from toolsearch.proxy.builtins.search_arguments import MAX_HITS
from toolsearch.proxy.search.learning import Learning
from toolsearch.proxy.servers.used import UsedServers
from toolsearch.proxy.session import Session
from toolsearch.proxy.storage import Storage
from toolsearch.store.opening import open_store
from training.data import VALIDATION_ROWS, load_validation

SETS = ("metatool", "metatool-validation", "servers")
NEVER_USED_SHARE = 0.25
STEPS = (1, 1, 2, 3)
"""The queries of a conversation's search are one of these counts."""
OUT_OF_ORDER = 0.2
"""The share of conversations whose steps are called in a random order."""
STRAY = 0.2
"""Calls of an unrelated tool, for each step."""


@dataclass(frozen=True)
class Change:
    """hit@1 on the same queries, without what was learned and with it."""

    before: float
    after: float


@dataclass(frozen=True)
class Trial:
    """The change for each kind of tool, and the percentage of saved pairs that are right."""

    used: Change
    never_used: Change
    right_pairs: float


class _Proxy:
    """The parts of a proxy that learn, for one user."""

    def __init__(self, ranker: Ranker, storage: Storage) -> None:
        tasks, self._ranker, self._storage = Tasks(), ranker, storage
        self._learning, self._used = Learning(storage, tasks, str), UsedServers(storage, tasks)
        self._events: list[Event] = []

    async def search(self, session: Session, queries: Sequence[str]) -> None:
        memory = await self._learning.memory("", self._ranker)
        use = await self._used.calls("", Settings())
        shown = []
        for query in queries:
            found = self._ranker.search(query, MAX_HITS, memory=memory, use=use)
            width = width_for(weak=found.weak, lead=found.lead, alone=len(queries) == 1)
            hits = found.hits[: width.count([score for _, score in found.hits], found.lead)]
            tools = self._ranker.documents.names_at(at for at, _ in hits)
            scores = {_tool(key).public: hit[1] for key, hit in zip(tools, hits, strict=True)}
            shown.append((query, scores))
        self._learning.searched(session, shown)

    async def call(self, session: Session, key: ToolKey) -> None:
        tool = _tool(key)
        self._events.append(Event(time.time(), tool.public, tool.server))
        self._used.count_call("", tool.server)
        self._learning.called(session, self._ranker, tool, deferred=True)

    async def settle(self) -> None:
        await self._learning.settle()

    async def reload(self) -> None:
        """Saves the calls, and reads both kinds of learning back from the store."""
        append(self._storage.store, self._events)
        self._used.reload()
        await self._learning.reload("")

    async def change(self, answers: Sequence[Answer]) -> Change:
        memory = await self._learning.memory("", self._ranker)
        use = await self._used.calls("", Settings())
        again = ask(self._ranker, [answer.query for answer in answers], memory, use)
        return Change(hit_rate(answers, 1), hit_rate(again, 1))


def trial(ranker: Ranker, plain: Sequence[Answer], steps: int, seed: int) -> Trial:
    """Hold conversations with `steps` of the queries, and return the change on the rest.

    `plain` holds every query's answer with nothing learned. A quarter of the servers is never
    called, or of the tools if there is only one server.
    """
    chance = random.Random(seed)
    tools = [(document.server, document.name) for document in ranker.documents]
    servers = sorted({server for server, _ in tools})
    groups = [[tool] for tool in tools]
    if len(servers) > 1:
        groups = [[tool for tool in tools if tool[0] == server] for server in servers]
    left_out = chance.sample(groups, round(len(groups) * NEVER_USED_SHARE))
    never_used = {tool for group in left_out for tool in group}
    shuffled = chance.sample(plain, len(plain))
    used = [answer for answer in shuffled if never_used.isdisjoint(answer.query.relevant)]
    unused = [answer for answer in shuffled if answer.query.relevant <= never_used]
    asked = [answer.query for answer in used[:steps]]
    strays = [tool for tool in tools if tool not in never_used]

    async def run(storage: Storage) -> Trial:
        proxy = _Proxy(ranker, storage)
        for session, step in _two_at_once(_conversations(asked, strays, chance), chance):
            if isinstance(step, list):
                await proxy.search(session, step)
            else:
                await proxy.call(session, step)
            await proxy.settle()
        await proxy.reload()
        right = {(query.query.strip(), *tool) for query in asked for tool in query.relevant}
        pairs = storage.store.learned("", str(ranker.model))
        share = 100 * fmean(pair[:3] in right for pair in pairs)
        return Trial(await proxy.change(used[steps:]), await proxy.change(unused), share)

    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(open_store(folder)) as store,
    ):
        return asyncio.run(run(Storage(store)))


_Step = list[str] | ToolKey
"""A search with these queries, or a call."""


def _conversations(
    queries: Sequence[Labelled], strays: Sequence[ToolKey], chance: random.Random
) -> Iterator[deque[_Step]]:
    """Each is one search, then a call for each query, with stray calls anywhere among them."""
    start = 0
    while job := queries[start : start + chance.choice(STEPS)]:
        start += len(job)
        calls = [min(query.relevant) for query in job]
        if chance.random() < OUT_OF_ORDER:
            chance.shuffle(calls)
        for _ in job:
            if chance.random() < STRAY:
                calls.insert(chance.randint(0, len(calls)), chance.choice(strays))
        yield deque([[query.query for query in job], *calls])


def _two_at_once(
    conversations: Iterator[deque[_Step]], chance: random.Random
) -> Iterator[tuple[Session, _Step]]:
    """Two clients take their steps in a random order.

    One time in four, both have no session and the same name, so the proxy cannot tell them apart.
    """
    windows = [Session(), Session()]
    for both in zip(conversations, conversations, strict=False):
        sessions = [Session(stateful=False)] * 2 if chance.random() < 1 / 4 else windows
        while busy := [number for number, steps in enumerate(both) if steps]:
            number = chance.choice(busy)
            yield sessions[number], both[number].popleft()


def _tool(key: ToolKey) -> Tool:
    public = "__".join(key)
    return Tool(key[0], key[0], key[1], public, public, dict)


def _load(name: str) -> tuple[list[Document], list[Labelled]]:
    if name == "servers":
        validation = load_validation()
        return validation.documents, validation.requests + validation.searches
    rows = ROWS["odd"] if name == "metatool" else VALIDATION_ROWS
    return load_documents("metatool"), load_queries("metatool")[rows]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.learning", description=__doc__)
    parser.add_argument(
        "--set", choices=SETS, default=SETS[0], help="settings are chosen on the last two"
    )
    parser.add_argument("--share", type=float, default=0.4, help="of queries, for conversations")
    parser.add_argument("--seeds", type=int, default=10, help="trials, with seeds from 0")
    parser.add_argument("--model", help="an embedding model other than the default")
    options = parser.parse_args()
    if not has_set("metatool"):
        sys.exit(f"There is no metatool in {data_folder()}. Run `python -m bench.fetch_sets`.")
    embedder = load_embedder(EmbeddingSettings(options.model), show_progress=True)
    documents, queries = _load(options.set)
    ranker = Ranker.build(documents).with_vectors(RememberingEmbedder(embedder))
    plain, steps = ask(ranker, queries), round(options.share * len(queries))
    trials = [trial(ranker, plain, steps, seed) for seed in range(options.seeds)]

    print("| queries for | hit@1 before | after | change | range over the seeds |")
    print("|---|---|---|---|---|")
    for title, changes in {
        "used tools": [each.used for each in trials],
        "never-used tools": [each.never_used for each in trials],
    }.items():
        gains = [change.after - change.before for change in changes]
        print(
            f"| {title} | {fmean(c.before for c in changes):.1f} "
            f"| {fmean(c.after for c in changes):.1f} | {fmean(gains):+.1f} "
            f"| {min(gains):+.1f} to {max(gains):+.1f} |"
        )
    print(f"\n{fmean(each.right_pairs for each in trials):.1f}% of the saved pairs are right.")


if __name__ == "__main__":
    main()
