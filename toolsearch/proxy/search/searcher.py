"""Runs searches on the current snapshot, for `search_tools` and for Claude Code's hook."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from toolsearch.catalog.tool import Tool
from toolsearch.deferral.view import View, ViewKey
from toolsearch.index.query import Matches, Query, run_query
from toolsearch.proxy.search.batches import Batches
from toolsearch.proxy.search.indexer import Indexer
from toolsearch.proxy.search.learning import Learning
from toolsearch.proxy.servers.registry import Registry
from toolsearch.proxy.session import Session
from toolsearch.proxy.snapshot import Snapshot

_T = TypeVar("_T")


class Searcher:
    """The index, what has been learned, and the threads on which searches run."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self.indexer = Indexer(registry.storage)
        self.learning = Learning(registry.storage, registry.tasks, registry.mask)
        self._threads = ThreadPoolExecutor(2, "search")
        self._batches = Batches(self._threads)
        registry.on_snapshot.append(lambda _, new: self.indexer.follow(new))

    async def find(
        self,
        identity: str,
        view: View,
        queries: Sequence[Query],
        limit: int,
        servers: Sequence[str] = (),
    ) -> list[Matches]:
        """Answers each query among the tools of `view`, which is of the current snapshot."""
        snapshot, ranker, memory, use = self._registry.snapshot, None, None, None
        if any(query.text for query in queries):  # A name or a listing needs no index.
            ranker = await self.indexer.build(snapshot, identity).best()
            if view.settings.learn:
                memory = await self.learning.memory(identity, ranker)
            use = await self._registry.used.calls(identity, view.settings)

        def rank(vectors: Sequence[Any]) -> list[Matches]:
            positions = snapshot.of(identity).positions(view) if ranker else None
            return [
                run_query(
                    query,
                    view.lookup,
                    ranker,
                    limit,
                    servers=servers,
                    positions=positions,
                    memory=memory,
                    use=use,
                    vector=vector,
                )
                for query, vector in zip(queries, vectors, strict=True)
            ]

        # An endpoint may be slow with one query or refuse it, which must not delay the others.
        if ranker and ranker.semantic and not view.settings.embedding.url:
            return await self._batches.run(ranker, [query.text for query in queries], rank)
        return await self.on_thread(rank, [None] * len(queries))

    async def on_thread(self, work: Callable[..., _T], *arguments: object) -> _T:
        """Searches have threads of their own, so that none queues behind a listing or a log."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    def learn_from_call(self, session: Session, view: View, tool: Tool) -> None:
        """Pairs a successful call with the search that led to it."""
        if self._registry.config.settings.learn and (ranker := self.indexer.complete):
            self.learning.called(session, ranker, tool, deferred=tool.public not in view.upfront)

    def keep_indexed(self, view_keys: Callable[[], Iterable[ViewKey]]) -> None:
        """Builds the index ahead of searches. While no view key can search, no model is loaded."""

        def build(*_: Snapshot) -> None:
            snapshot = self._registry.snapshot
            if any(snapshot.view(view_key).searchable for view_key in view_keys()):
                self.indexer.build(snapshot)

        self._registry.on_snapshot.append(build)
        build()

    def stay_light(self, view_key: ViewKey) -> None:
        """For a window: nothing is loaded before its first search, and the model is the host's."""
        from toolsearch.proxy.search.ahead import Ahead
        from toolsearch.proxy.search.sections import documents_of

        registry, database = self._registry, self._registry.storage.store.database
        if not (database.folder and database.durable):  # Another process could save nothing here.
            self.keep_indexed(lambda: [view_key])
            return
        ahead = Ahead(database.folder)

        def prepare(*_: Snapshot) -> None:
            snapshot = registry.snapshot
            if snapshot.view(view_key).searchable and not self.indexer.has_begun:
                ahead.want(snapshot.config.settings.embedding, documents_of(snapshot.indexed))

        registry.on_snapshot.append(prepare)
        prepare()

    def close(self) -> None:
        self.indexer.stop()
        self._batches.close()
        self._threads.shutdown(wait=False, cancel_futures=True)
