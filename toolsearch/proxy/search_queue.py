"""Runs searches off the event loop, and in batches when many wait."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple, TypeVar

_T = TypeVar("_T")
_BATCH_SECONDS = 0.04
"""Of embedding, after which a batch takes no more searches."""


class _Search(NamedTuple):
    embed: Callable[[], None]
    rank: Callable[[], Any]
    outcome: asyncio.Future[Any]


class SearchQueue:
    """A batch is embedded, then ranked, then answered.

    The model pushes all else out of the processor's caches, so each of those steps takes about
    half as long right after itself as it does after another.
    """

    def __init__(self, threads: Executor) -> None:
        self._threads = threads
        self._waiting: deque[_Search] = deque()

    async def run(self, embed: Callable[[], None], rank: Callable[[], _T]) -> _T:
        """`embed` does a part of `rank` ahead of it, and is left out for a search that is alone."""
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[_T] = loop.create_future()
        self._waiting.append(_Search(embed, rank, outcome))
        self._threads.submit(self._work, loop)
        return await outcome

    def _work(self, loop: asyncio.AbstractEventLoop) -> None:
        batch, ends = [], time.monotonic() + _BATCH_SECONDS
        while time.monotonic() < ends and (search := self._next()):
            batch.append(search)
            if self._waiting:
                with contextlib.suppress(Exception):  # `rank` meets it again.
                    search.embed()
        if endings := [(search.outcome, _ending(search)) for search in batch]:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(_deliver, endings)

    def _next(self) -> _Search | None:
        with contextlib.suppress(IndexError):
            while (search := self._waiting.popleft()).outcome.cancelled():
                pass
            return search
        return None


def _ending(search: _Search) -> Callable[[], None]:
    try:
        return partial(search.outcome.set_result, search.rank())
    except Exception as error:
        return partial(search.outcome.set_exception, error)


def _deliver(endings: list[tuple[asyncio.Future[Any], Callable[[], None]]]) -> None:
    for outcome, end in endings:
        if not outcome.cancelled():
            end()
