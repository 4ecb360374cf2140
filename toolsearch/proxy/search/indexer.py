"""Keeps the rankers up to date in the background: by keyword first, then with vectors."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from toolsearch.config.settings import EmbeddingSettings
from toolsearch.errors import ToolsearchError
from toolsearch.libraries import why_not_loaded
from toolsearch.proxy.search.build import Build, BuildQueue
from toolsearch.proxy.snapshot import Snapshot
from toolsearch.proxy.storage import Storage
from toolsearch.store.vectors import RENEWAL_SECONDS

if TYPE_CHECKING:
    from toolsearch.index.embedders import Embedder
    from toolsearch.index.ranker import Ranker

Progress = Callable[[int, int], None]
_VECTOR_WAIT_SECONDS = 8.0
"""From the start of a build. A better answer is worth a short wait, but not a download."""
_UPDATE_WAIT_SECONDS = 2.0
"""The same, while most tools have their vectors already."""
_LOAD_WAIT_SECONDS = 30.0
"""The same, for a window's first search, if it lacks only the model. PyTorch loads slowly."""
_TURN_SECONDS = 5
"""A build embeds this long before it gives way to a later one, which goes on from the cache."""
_RETRY_SECONDS = 120
_STOP_SECONDS = 10
_log = logging.getLogger(__name__)


class _Superseded(Exception):
    """Ends a build whose ranker nobody will use."""


class Indexer:
    """Keeps a build for the shared snapshot, and one for each identity that has its own.

    Each build starts from the last shared ranker, so it reads only what differs from that.
    """

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._builds: dict[str, Build] = {}
        """By the snapshot's owner."""
        self._by_keyword: Ranker | None = None
        self._by_meaning: tuple[EmbeddingSettings, Ranker] | None = None
        self._embedders: dict[EmbeddingSettings, Embedder] = {}
        self._keyword_queue = BuildQueue("keywords", self._add_keywords)
        self._vector_queue = BuildQueue("vectors", self._add_vectors)
        self._renewed: dict[tuple[str, str], float] = {}
        """By owner and model, when the store was last told which vectors are in use."""
        self._reported: str | None = None
        self._stopped = False
        self.progress: Progress | None = None
        """Told the tools embedded so far and those to embed. It may raise to stop the work."""
        self.show_download = False
        self.host_state: str | None = None
        """For a window, the state folder, through which it finds the background host's model."""

    @property
    def has_begun(self) -> bool:
        return bool(self._builds)

    @property
    def complete(self) -> "Ranker | None":
        """The last shared ranker that has all its vectors, unless the model has been changed."""
        known, latest = self._by_meaning, self._builds.get("")
        return known[1] if known and latest and known[0] == latest.settings else None

    def build(self, snapshot: Snapshot, identity: str = "") -> Build:
        """The build for what an identity sees of the shared snapshot, started if need be."""
        shared = self._current(snapshot)
        return self._current(snapshot.private[identity]) if identity in snapshot.private else shared

    def needs_only_loading(self, snapshot: Snapshot) -> bool:
        """Whether this window has yet to search, and will find its model and vectors saved."""
        folder = self._storage.store.database.folder
        if self.has_begun or not (self.host_state and folder):
            return False
        from toolsearch.proxy.search.ahead import is_embedded
        from toolsearch.proxy.search.sections import documents_of

        settings = snapshot.config.settings.embedding
        return is_embedded(folder, settings, documents_of(snapshot.indexed))

    def follow(self, snapshot: Snapshot) -> None:
        """Starts on a new shared snapshot. An identity's own is left until it searches."""
        if not self.has_begun:
            return
        for owner, build in list(self._builds.items()):
            if owner and build.snapshot is not snapshot.private.get(owner):
                self._builds.pop(owner).superseded = True
        self._current(snapshot)

    def stop(self) -> None:
        self._stopped = True

    async def wait_until_stopped(self) -> None:
        """Waits for the threads, and frees the model and the rankers.

        A thread that is inside a native library when Python exits can crash the process. The
        indexer is part of reference cycles, which the collector may leave alone for hours.
        """
        for queue in (self._keyword_queue, self._vector_queue):
            await asyncio.to_thread(queue.join, _STOP_SECONDS)
        had_model = bool(self._embedders)
        for build in self._builds.values():
            build.release()
        self._by_keyword, self._by_meaning, self._embedders = None, None, {}
        if had_model:
            from toolsearch.index.heap import release_freed_memory

            await asyncio.to_thread(release_freed_memory)

    def _current(self, snapshot: Snapshot) -> Build:
        last = self._builds.get(snapshot.owner)
        lifetime = _RETRY_SECONDS if last and last.problem else RENEWAL_SECONDS
        if last and last.snapshot.catalog is snapshot.catalog and last.age < lifetime:
            return last
        build = Build(snapshot, self._wait(snapshot, last), lambda: self.complete)
        if last:
            last.superseded = True
        self._builds[snapshot.owner] = build
        self._keyword_queue.put(build)
        return build

    def _wait(self, snapshot: Snapshot, last: Build | None) -> float:
        ahead = last or self._builds.get("")
        if self.needs_only_loading(snapshot):
            return _LOAD_WAIT_SECONDS
        if ahead is None or ahead.settings != snapshot.config.settings.embedding:
            return _VECTOR_WAIT_SECONDS
        if ahead.problem or not ahead.finished.is_set():
            return (
                ahead.wait_remaining
            )  # No search waits twice for a model that has failed or is slow.
        tools = sum(len(server.tools) for server in snapshot.catalog.values())
        mostly_known = self.complete and 2 * len(self.complete.documents) >= tools
        return _UPDATE_WAIT_SECONDS if mostly_known else _VECTOR_WAIT_SECONDS

    def _add_keywords(self, build: Build) -> None:
        with self._step(build):
            from toolsearch.index.ranker import Ranker
            from toolsearch.proxy.search.sections import documents_of

            private = bool(build.snapshot.owner)
            build.ranker = Ranker.build(
                documents_of(build.snapshot.indexed),
                folder=self._storage.store.database.folder,
                earlier=self._by_keyword,
                on_top=private,
            )
            if not private:
                self._by_keyword = build.ranker
            build.tell(build.usable)
            self._vector_queue.put(build)

    def _add_vectors(self, build: Build) -> None:
        with self._step(build):
            assert build.ranker is not None
            owner, embedder = build.snapshot.owner, self._embedder(build.settings)
            build.ranker = ranker = build.ranker.with_vectors(
                embedder,
                self._storage,
                folder=self._storage.store.database.folder,
                progress=self._watcher(build),
                earlier=self.complete,
                on_top=bool(owner),
            )
            if not owner:
                self._by_meaning, self._reported = (build.settings, ranker), None
                if folder := self._storage.store.database.folder:
                    from toolsearch.proxy.search.ahead import note_embedded

                    note_embedded(folder, build.settings, ranker.documents)
            if time.time() - self._renewed.get((owner, embedder.id), -math.inf) > RENEWAL_SECONDS:
                self._renewed[owner, embedder.id] = time.time()
                self._storage.renew_vectors(embedder.id, ranker.vector_keys)
            build.finish()

    @contextlib.contextmanager
    def _step(self, build: Build) -> Iterator[None]:
        """A build whose step fails ends with the ranker that it has."""
        try:
            yield
        except _Superseded:
            build.finish()
        except Exception as error:
            known = isinstance(error, ToolsearchError)
            build.problem = str(error) if known else f"{type(error).__name__}: {error}"
            if isinstance(error, ImportError):
                build.problem = why_not_loaded(error)
            if self.progress is None and build.problem != self._reported:
                self._reported = build.problem
                what = "New tools are searched" if self.complete else "Searching"
                _log.warning("%s by keyword only. %s", what, build.problem)
            build.finish()

    def _watcher(self, build: Build) -> Progress:
        started, turn_ends = time.monotonic(), math.inf

        def advance(done: int, total: int) -> None:
            nonlocal turn_ends
            outdated = self._stopped or build.settings != self._builds[""].settings
            gives_way = build.superseded and done and time.monotonic() > turn_ends
            if done < total and (outdated or gives_way):
                raise _Superseded
            if self.progress is not None:
                self.progress(done, total)
            if turn_ends == math.inf:  # A huge catalog takes long to prepare, and each turn does.
                turn_ends = (now := time.monotonic()) + max(_TURN_SECONDS, now - started)

        return advance

    def _embedder(self, settings: EmbeddingSettings) -> "Embedder":
        if self._stopped or settings != self._builds[""].settings:
            raise _Superseded
        if settings not in self._embedders:
            from toolsearch.index.embedders import load_embedder
            from toolsearch.proxy.search.hosted_model import window_embedder

            self._embedders = {
                settings: window_embedder(settings, self.host_state)
                if self.host_state
                else load_embedder(settings, show_progress=self.show_download)
            }
        return self._embedders[settings]
