"""Pairs a search with the call that follows it, and remembers the pair. Never the arguments."""

import asyncio
import contextlib
import math
import secrets
import time
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING

from cachetools import LRUCache
from msgspec import Struct, field

from toolsearch.catalog.tool import Tool
from toolsearch.downstream.tasks import Tasks
from toolsearch.proxy.storage import Storage
from toolsearch.store.database import StoreError
from toolsearch.store.records import LearnedQuery

if TYPE_CHECKING:
    from toolsearch.index.ranker import Ranker
    from toolsearch.index.signals.memory import QueryMemory

_FOLLOW_SECONDS = 600
_SEARCHES_A_CLIENT = 16
_CARRIED_AT_ONCE = 100
_MAX_CLIENTS = 1024
_MAX_MEMORIES = 64
_MAX_QUERY = 500
_LOAD_SECONDS = 0.25
"""A search waits this long for what was learned, so a slow database costs little."""


class _Search(Struct):
    """A recent search, and the call that it is taken to have led to."""

    query: str
    hits: Sequence[str]
    """The public names that its answer showed, best first."""
    at: float = field(default_factory=time.monotonic)
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    led_to: str | None = None

    def rank(self, name: str | None) -> float:
        return self.hits.index(name) if name in self.hits else math.inf


class Learning:
    """Each client's recent searches, and each identity's memory of what they led to.

    A search teaches one pair at most: of the tools that are called after it, the one that it
    ranked highest. So a call that only prepares for another is unlearned when that one comes.
    """

    def __init__(self, storage: Storage, tasks: Tasks, mask: Callable[[str], str]) -> None:
        self._storage, self._tasks, self._mask = storage, tasks, mask
        self._searches: LRUCache[Hashable, deque[_Search]] = LRUCache(_MAX_CLIENTS)
        self._memories: LRUCache[tuple[str, str], QueryMemory] = LRUCache(_MAX_MEMORIES)
        self._updating: dict[str, asyncio.Task[None]] = {}

    def searched(self, client: Hashable, query: str, hits: Sequence[str]) -> None:
        if len(query) <= _MAX_QUERY:
            recent = self._searches.setdefault(client, deque(maxlen=_SEARCHES_A_CLIENT))
            recent.appendleft(_Search(query, hits))

    def end_searches(self, client: Hashable) -> None:
        """A client's searches have served their purpose, so no later call is paired with them."""
        self._searches.pop(client, None)

    def called(
        self, client: Hashable, identity: str, ranker: "Ranker", tool: Tool, *, even_if_missed: bool
    ) -> None:
        """Pairs a successful call with the recent search that ranked its tool highest.

        With `even_if_missed`, a tool that no search found is paired with the one search that is
        still waiting for a call: the model knew better, which is the most useful thing to learn.
        """
        horizon, name = time.monotonic() - _FOLLOW_SECONDS, tool.public
        recent = [search for search in self._searches.get(client, ()) if search.at > horizon]
        search = min(recent, key=lambda search: search.rank(name), default=None)
        if search is None or ranker.model is None:
            return
        if name not in search.hits:
            waiting = {s.query for s in takewhile(lambda s: s.led_to is None, recent)}
            if not even_if_missed or len(waiting) != 1:
                return
        elif search.rank(name) >= search.rank(search.led_to):
            return
        search.led_to = name
        self._track(identity, self._tasks.start(self._keep(identity, ranker, search, tool)))

    async def memory(self, identity: str, ranker: "Ranker") -> "QueryMemory | None":
        if (model := ranker.model) is None:
            return None
        if (identity, model) not in self._memories and identity not in self._updating:
            self._track(identity, self._tasks.start(self._open(identity, ranker, model)))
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

    async def _keep(self, identity: str, ranker: "Ranker", search: _Search, tool: Tool) -> None:
        example = await asyncio.to_thread(
            lambda: ranker.example(self._mask(search.query), tool.server, tool.name)
        )
        if example is not None and search.led_to == tool.public:
            store, model = self._storage.store, str(ranker.model)
            pair = LearnedQuery(example.query, tool.server, tool.name, example.vector)
            self._storage.save(
                search.token, lambda: store.learn(identity, model, pair, search.token)
            )
            await self._storage.flush()
            opened = (identity, model) in self._memories
            await (self._load(identity, model) if opened else self._open(identity, ranker, model))

    async def _open(self, identity: str, ranker: "Ranker", model: str) -> None:
        """Loads a memory, and moves into it the pairs of an earlier default model, latest first."""
        from toolsearch.index.embedders import supersedes

        def embed(queries: Mapping[str, str]) -> dict[str, bytes]:
            examples = {key: ranker.example(query, "", "") for key, query in queries.items()}
            return {key: example.vector for key, example in examples.items() if example}

        storage, store = self._storage, self._storage.store
        await self._load(identity, model)
        rows = await storage.run(lambda: store.learned_queries(identity))
        outdated = [(key, query) for key, made_by, query in rows if supersedes(model, made_by)]
        for start in range(0, len(outdated), _CARRIED_AT_ONCE):
            batch = dict(outdated[start : start + _CARRIED_AT_ONCE])
            vectors = await asyncio.to_thread(embed, batch)
            await storage.run(partial(store.move_learned, identity, model, vectors))
            await self._load(identity, model)

    async def _load(self, identity: str, model: str) -> None:
        def read() -> "QueryMemory":
            from toolsearch.index.signals.memory import Example, QueryMemory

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
