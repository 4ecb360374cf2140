"""Searches that wait together go through the model together, and are then ranked together.

A step is much quicker right after itself, while its data is in the CPU's cache. Without batches a
busy service answers a quarter fewer requests.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from toolsearch.index.query import Matches

if TYPE_CHECKING:
    from toolsearch.index.ranker import Ranker

Rank = Callable[[Sequence[Any]], list[Matches]]
"""Answers a search's queries, given the vector of each."""
_BATCH_QUERIES = 48
"""A larger batch is cheaper still, but calls wait while the event loop sends its answers."""


class _Search(Struct, frozen=True):
    ranker: "Ranker"
    texts: Sequence[str]
    rank: Rank
    outcome: asyncio.Future[list[Matches] | Exception]


class Batches:
    """One thread embeds a batch, while another ranks the batch before it."""

    def __init__(self, ranking_threads: Executor) -> None:
        self._model_thread, self._ranking_threads = ThreadPoolExecutor(1, "model"), ranking_threads
        self._waiting: deque[_Search] = deque()
        self._open: set[asyncio.Future[Any]] = set()

    async def run(self, ranker: "Ranker", texts: Sequence[str], rank: Rank) -> list[Matches]:
        search = _Search(ranker, texts, rank, asyncio.get_running_loop().create_future())
        self._waiting.append(search)
        self._model_thread.submit(self._embed_waiting)
        self._open.add(search.outcome)
        search.outcome.add_done_callback(self._open.discard)
        if isinstance(found := await search.outcome, Exception):
            raise found
        return found

    def close(self) -> None:
        self._model_thread.shutdown(wait=False, cancel_futures=True)
        for outcome in self._open:
            outcome.cancel()

    def _embed_waiting(self) -> None:
        by_model: defaultdict[str | None, list[_Search]] = defaultdict(list)
        room = _BATCH_QUERIES
        while self._waiting and room > 0:
            if not (search := self._waiting.popleft()).outcome.cancelled():
                by_model[search.ranker.model].append(search)
                room -= len(search.texts)
        for batch in by_model.values():
            texts = list(dict.fromkeys(text for search in batch for text in search.texts))
            try:
                vectors = dict(zip(texts, batch[0].ranker.embed(texts), strict=True))
            except Exception as error:
                _deliver(batch, [error] * len(batch))
            else:
                self._ranking_threads.submit(_rank, batch, vectors)


def _rank(batch: Sequence[_Search], vectors: dict[str, Any]) -> None:
    outcomes: list[list[Matches] | Exception] = []
    for search in batch:
        try:
            outcomes.append(search.rank([vectors[text] for text in search.texts]))
        except Exception as error:
            outcomes.append(error)
    _deliver(batch, outcomes)


def _deliver(batch: Sequence[_Search], outcomes: Sequence[list[Matches] | Exception]) -> None:
    def on_the_loop() -> None:
        for search, outcome in zip(batch, outcomes, strict=True):
            if not search.outcome.cancelled():
                search.outcome.set_result(outcome)

    batch[0].outcome.get_loop().call_soon_threadsafe(on_the_loop)
