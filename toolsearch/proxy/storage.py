"""The store, as seen from the event loop: on a thread of its own, and allowed to fail."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TypeVar

from toolsearch.store.database import StoreError
from toolsearch.store.store import Store

_T = TypeVar("_T")
_MAX_UNSAVED = 5000
_CLOSE_SECONDS = 5
_log = logging.getLogger(__name__)


class Storage:
    """Runs the store's queries. A write that fails is tried again, so an outage loses little."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.problem: str | None = None
        self._thread = ThreadPoolExecutor(1, "store")
        self._unsaved: dict[Hashable, Callable[[], None]] = {}
        self._usage: Counter[tuple[str, str, str]] = Counter()
        self._dropped = 0
        self._flushing = asyncio.Lock()
        self._closed: Future[None] | None = None

    async def run(self, work: Callable[[], _T]) -> _T:
        """Raises `StoreError`."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except StoreError as error:
            self._report(error)
            raise

    def save(self, key: Hashable, write: Callable[[], None]) -> None:
        """Leaves a write for the next `flush`. A later one with the same key replaces it."""
        if len(self._unsaved) < _MAX_UNSAVED or key in self._unsaved:
            self._unsaved[key] = write
            return
        if not self._dropped:
            _log.error("%d writes wait for the index, so later ones are dropped.", _MAX_UNSAVED)
        self._dropped += 1

    def count_call(self, server: str, tool: str, identity: str) -> None:
        self._usage[server, tool, identity] += 1

    async def flush(self) -> bool:
        """Whether everything is saved now."""
        async with self._flushing:
            try:
                if usage := self._usage.copy():
                    await self.run(lambda: self.store.add_usage(usage))
                    self._usage -= usage
                for key, write in list(self._unsaved.items()):
                    # To the back first, so that one write that always fails blocks no other.
                    self._unsaved[key] = self._unsaved.pop(key)
                    await self.run(write)
                    if self._unsaved[key] is write:
                        del self._unsaved[key]
                while self.store.is_behind:
                    await self.run(self.store.catch_up)
            except StoreError:
                return False
            if self._dropped:
                _log.error("%d writes to the index were dropped, and are lost.", self._dropped)
                self._dropped = 0
            return True

    def recovered(self) -> None:
        if self.problem is not None:
            self.problem = None
            _log.info("The index can be used again.")

    def close(self) -> None:
        self._closed = self._thread.submit(self.store.close)
        self._thread.shutdown(wait=False)

    async def wait_closed(self) -> None:
        if self._closed:
            await asyncio.wait([asyncio.wrap_future(self._closed)], timeout=_CLOSE_SECONDS)

    # The index's `VectorCache`. It runs on the indexing thread.

    def get_vectors(self, model: str, keys: Sequence[str]) -> dict[str, bytes]:
        try:
            return self.store.vectors(model, keys)
        except StoreError as error:
            self._report(error)
            return self.store.unsaved_vectors(model, keys)

    def put_vectors(self, model: str, vectors: Mapping[str, bytes]) -> None:
        try:
            self.store.save_vectors(model, vectors)
        except StoreError as error:
            self._report(error)

    def renew_vectors(self, model: str, in_use: Callable[[], Container[str]]) -> None:
        with contextlib.suppress(StoreError):  # It loses nothing, and is tried again in a day.
            self.store.renew_vectors(model, in_use)

    def embedding_lock(self) -> AbstractContextManager[None]:
        return self.store.database.embedding_lock()

    def _report(self, error: StoreError) -> None:
        # The indexing thread may still ask for vectors after the close, which is no fault.
        if str(error) != self.problem and not self._closed:
            self.problem = str(error)
            _log.warning("The index cannot be used, so work goes on from memory. %s", error)
