"""Pairs a search with the call that follows it, and remembers the pair. Never the arguments."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cachetools import LRUCache

from toolsearch.catalog.tool import Tool
from toolsearch.downstream.tasks import Tasks
from toolsearch.proxy.storage import Storage
from toolsearch.store.database import StoreError
from toolsearch.store.records import LearnedQuery

if TYPE_CHECKING:
    from toolsearch.index.memory import QueryMemory
    from toolsearch.index.ranker import Ranker

_FOLLOW_SECONDS = 600
_SEARCHES_A_CLIENT = 8
_MAX_CLIENTS = 1024
_MAX_MEMORIES = 64
_MAX_QUERY = 500
_LOAD_SECONDS = 0.25
"""A search waits this long for what was learned, so a slow database costs little."""


@dataclass
class _Search:
    """A recent search, and the tools that were called after it."""

    query: str
    hits: frozenset[str]
    at: float
    led_to: set[str] = field(default_factory=set)


class Learning:
    """Each client's recent searches, and each identity's memory of what they led to."""

    def __init__(self, storage: Storage, tasks: Tasks) -> None:
        self._storage, self._tasks = storage, tasks
        self._searches: LRUCache[Hashable, deque[_Search]] = LRUCache(_MAX_CLIENTS)
        self._memories: LRUCache[tuple[str, str], QueryMemory] = LRUCache(_MAX_MEMORIES)
        self._updating: dict[str, asyncio.Task[None]] = {}

    def searched(self, client: Hashable, query: str, hits: Iterable[Tool]) -> None:
        if len(query) <= _MAX_QUERY:
            recent = self._searches.setdefault(client, deque(maxlen=_SEARCHES_A_CLIENT))
            recent.appendleft(_Search(query, frozenset(t.public for t in hits), time.monotonic()))

    def query_for(self, client: Hashable, tool: Tool, *, even_if_missed: bool) -> str | None:
        """The search that led to a call, unless that pair has been taken already.

        It is the latest that found the tool. With `even_if_missed` it may be the very last one
        though it did not: the model knew better, which is the most useful thing to learn.
        """
        horizon = time.monotonic() - _FOLLOW_SECONDS
        recent = [search for search in self._searches.get(client, ()) if search.at > horizon]
        found = next((s for s in recent if tool.public in s.hits or tool.public in s.led_to), None)
        if found is None and even_if_missed and recent and not recent[0].led_to:
            found = recent[0]
        if found is None or tool.public in found.led_to:
            return None
        found.led_to.add(tool.public)
        return found.query

    def learn(self, identity: str, ranker: "Ranker", query: str, tool: Tool) -> None:
        async def keep(model: str) -> None:
            example = await asyncio.to_thread(ranker.example, query, tool.server, tool.name)
            if example is not None:
                pair = LearnedQuery(example.query, tool.server, tool.name, example.vector)
                store = self._storage.store
                self._storage.save((identity, pair), lambda: store.learn(identity, model, pair))
                await self._storage.flush()
                await self._load(identity, model)

        if ranker.model is not None:
            self._track(identity, self._tasks.start(keep(ranker.model)))

    async def memory(self, identity: str, model: str | None) -> "QueryMemory | None":
        if model is None:
            return None
        if (identity, model) not in self._memories and identity not in self._updating:
            self._track(identity, self._tasks.start(self._load(identity, model)))
        if (updating := self._updating.get(identity)) and not self._storage.problem:
            await asyncio.wait([updating], timeout=_LOAD_SECONDS)
        return self._memories.get((identity, model))

    async def settle(self) -> None:
        """Waits until what is being learned is saved."""
        if self._updating:
            await asyncio.wait(self._updating.values())

    async def reload(self, identity: str) -> None:
        """Another process has learned something, or the user has cleared it all."""
        for model in [model for owner, model in self._memories if owner == identity]:
            await self._load(identity, model)

    async def _load(self, identity: str, model: str) -> None:
        def read() -> "QueryMemory":
            from toolsearch.index.memory import Example, QueryMemory

            return QueryMemory(
                [Example(*row) for row in self._storage.store.learned(identity, model)]
            )

        with contextlib.suppress(StoreError):
            self._memories[identity, model] = await self._storage.run(read)

    def _track(self, identity: str, task: asyncio.Task[None]) -> None:
        def done(_: object) -> None:
            if self._updating.get(identity) is task:
                del self._updating[identity]

        self._updating[identity] = task
        task.add_done_callback(done)
