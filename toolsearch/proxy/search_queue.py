"""Runs searches off the event loop: the model on one thread, and the ranking on another."""

from __future__ import annotations

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct

if TYPE_CHECKING:
    from toolsearch.index.arrays import Floats
    from toolsearch.index.ranker import Ranker

_T = TypeVar("_T")
Embed = Callable[[str], "Floats | None"]
_BATCH_QUERIES = 48
"""A larger batch is cheaper still, but calls wait while the loop sends its answers."""


class _Search(Struct, frozen=True):
    ranker: Ranker
    queries: Sequence[str]
    rank: Callable[[Embed], Any]
    outcome: asyncio.Future[Any]


class SearchQueue:
    """A lone search's words are scored while the model reads its query.

    Searches that wait together are a batch, which is ranked while the next is embedded. That also
    pays because a step is much quicker right after itself, when its data is in the CPU's cache.
    """

    def __init__(self, ranking_threads: Executor) -> None:
        self._ranking_threads, self._model_thread = ranking_threads, ThreadPoolExecutor(1, "model")
        self._waiting: deque[_Search] = deque()
        self._open: set[asyncio.Future[Any]] = set()

    async def run(self, ranker: Ranker, queries: Sequence[str], rank: Callable[[Embed], _T]) -> _T:
        """`rank` is given a function that waits for the vector of any of `queries`."""
        outcome: asyncio.Future[_T] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Search(ranker, queries, rank, outcome))
        self._model_thread.submit(self._embed_waiting)
        self._open.add(outcome)
        try:
            return await outcome
        finally:
            self._open.remove(outcome)

    def close(self) -> None:
        self._model_thread.shutdown(wait=False, cancel_futures=True)
        for outcome in self._open:
            outcome.cancel()

    def _embed_waiting(self) -> None:
        batches: defaultdict[str | None, list[_Search]] = defaultdict(list)
        room = _BATCH_QUERIES
        while self._waiting and room > 0:
            if not (search := self._waiting.popleft()).outcome.cancelled():
                batches[search.ranker.model].append(search)
                room -= len(search.queries)
        for batch in batches.values():
            vectors: Future[Mapping[str, Floats | None]] = Future()
            queries = list(dict.fromkeys(query for search in batch for query in search.queries))
            self._ranking_threads.submit(_rank, batch, vectors)
            try:
                vectors.set_result(dict(zip(queries, batch[0].ranker.embed(queries), strict=True)))
            except Exception as error:
                vectors.set_exception(error)


def _rank(batch: Sequence[_Search], vectors: Future[Mapping[str, Floats | None]]) -> None:
    endings: list[tuple[asyncio.Future[Any], Callable[[Any], None], Any]] = []
    for search in batch:
        try:
            found = search.rank(lambda query: vectors.result()[query])
            endings.append((search.outcome, search.outcome.set_result, found))
        except Exception as error:
            endings.append((search.outcome, search.outcome.set_exception, error))

    def deliver() -> None:
        for outcome, end, value in endings:
            if not outcome.cancelled():
                end(value)

    batch[0].outcome.get_loop().call_soon_threadsafe(deliver)
