"""Remembers each query with the tool that it led to. Never the arguments."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Hashable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache

from toolsearch.catalog.tool import Tool
from toolsearch.downstream.tasks import Tasks
from toolsearch.proxy.search.pairing import Asked, Pairing
from toolsearch.proxy.session import Session
from toolsearch.proxy.storage import Storage
from toolsearch.store.database import StoreError
from toolsearch.store.records import LearnedQuery

if TYPE_CHECKING:
    from toolsearch.index.ranker import Ranker
    from toolsearch.index.signals.memory import QueryMemory

_CARRIED_AT_ONCE = 100
_MAX_CLIENTS = 1024
_MAX_MEMORIES = 64
_MAX_QUERY = 500
_LOAD_SECONDS = 0.25
"""A search waits this long for what was learned, so a slow database costs little."""


class Learning:
    """Each client's recent searches, and each identity's memory of what they led to."""

    def __init__(self, storage: Storage, tasks: Tasks, mask: Callable[[str], str]) -> None:
        self._storage, self._tasks, self._mask = storage, tasks, mask
        self._pairings: LRUCache[Hashable, Pairing] = LRUCache(_MAX_CLIENTS)
        self._memories: LRUCache[tuple[str, str], QueryMemory] = LRUCache(_MAX_MEMORIES)
        self._updating: dict[str, set[asyncio.Task[None]]] = {}

    def searched(
        self, session: Session, queries: Sequence[tuple[str, Mapping[str, float]]]
    ) -> None:
        """Takes the queries of one search, each with the scores of the hits that were shown."""
        if queries := [(query, hits) for query, hits in queries if len(query) <= _MAX_QUERY]:
            new = Pairing(stateful=session.stateful)
            self._pairings.setdefault(_client(session), new).searched(queries)

    def end_searches(self, session: Session) -> None:
        """A client's searches have served their purpose, so no later call is paired with them."""
        self._pairings.pop(_client(session), None)

    def called(self, session: Session, ranker: "Ranker", tool: Tool, *, deferred: bool) -> None:
        """Saves the pairs that a successful call makes, or changes."""
        if (pairing := self._pairings.get(_client(session))) and ranker.model is not None:
            for asked in pairing.called(tool, deferred=deferred):
                self._start(session.identity, self._keep(session.identity, ranker, asked))

    async def memory(self, identity: str, ranker: "Ranker") -> "QueryMemory | None":
        if (model := ranker.model) is None:
            return None
        if (identity, model) not in self._memories and identity not in self._updating:
            self._start(identity, self._open(identity, ranker, model))
        if (updating := self._updating.get(identity)) and not self._storage.problem:
            await asyncio.wait(updating, timeout=_LOAD_SECONDS)
        return self._memories.get((identity, model))

    async def settle(self) -> None:
        """Waits until what is being learned is saved."""
        if self._updating:
            await asyncio.wait([task for tasks in self._updating.values() for task in tasks])

    async def reload(self, identity: str) -> None:
        """Another process has learned something, or the user has cleared it all."""
        for model in [model for owner, model in self._memories if owner == identity]:
            await self._load(identity, model)

    async def _keep(self, identity: str, ranker: "Ranker", asked: Asked) -> None:
        example = await asyncio.to_thread(lambda: ranker.example(self._mask(asked.query), "", ""))
        # The tool is read only now, since a later call may have changed it.
        if example is not None and (tool := asked.led_to):
            store, model = self._storage.store, str(ranker.model)
            pair = LearnedQuery(example.query, tool.server, tool.name, example.vector)
            self._storage.save(asked.token, lambda: store.learn(identity, model, pair, asked.token))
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

    def _start(self, identity: str, work: Coroutine[Any, Any, None]) -> None:
        def done(task: asyncio.Task[None]) -> None:
            self._updating[identity].remove(task)
            if not self._updating[identity]:
                del self._updating[identity]

        task = self._tasks.start(work)
        self._updating.setdefault(identity, set()).add(task)
        task.add_done_callback(done)


def _client(session: Session) -> Hashable:
    """Clients with no session are told apart only by their identity and the name that they give."""
    return session.key, session.client_name
