"""Builds rankers in the background: by keyword first, then with vectors."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from toolsearch.config.settings import EmbeddingSettings
from toolsearch.errors import ToolsearchError
from toolsearch.index.documents import Document
from toolsearch.proxy.snapshot import Snapshot
from toolsearch.proxy.storage import Storage

if TYPE_CHECKING:
    from toolsearch.index.embedders import Embedder
    from toolsearch.index.ranker import Ranker

Progress = Callable[[int, int], None]
_VECTOR_WAIT_SECONDS = 8.0
"""From the start of a build. A better answer is worth a short wait, but not a download."""
_QUICK_TOOLS = 64
"""So few are embedded in a moment, and a search may as well wait for the better model."""
_RETRY_SECONDS = 120
_STOP_SECONDS = 10
_log = logging.getLogger(__name__)


class _Superseded(Exception):
    """Ends a build whose ranker nobody will use."""


class Build:
    """The ranker of one list of documents, as it gets better."""

    def __init__(self, documents: list[Document], settings: EmbeddingSettings, wait: float) -> None:
        self.documents, self.settings = documents, settings
        self.ranker: Ranker | None = None
        self.problem: str | None = None
        """Why there are no vectors."""
        self._started = time.monotonic()
        self.superseded = self.awaited = False
        self.usable, self.finished = asyncio.Event(), asyncio.Event()
        self.worth_using = asyncio.Event()
        """Finished, or searching with the vectors of an earlier model meanwhile."""
        self._wait = wait

    @property
    def age(self) -> float:
        return time.monotonic() - self._started

    @property
    def is_due_for_retry(self) -> bool:
        return self.problem is not None and self.age > _RETRY_SECONDS

    @property
    def patience(self) -> float:
        """How much longer a search may wait for vectors."""
        return max(self._wait - self.age, 0)

    async def best(self) -> "Ranker":
        self.awaited = True
        if self.patience and not self.worth_using.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.worth_using.wait(), self.patience)
        await self.usable.wait()
        if self.ranker is None:
            raise ToolsearchError(f"Search is unavailable: {self.problem}")
        return self.ranker


class Indexer:
    """Keeps a build for the shared snapshot, and one for each identity that has its own."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._builds: dict[str, tuple[Snapshot, Build]] = {}
        """By the snapshot's owner."""
        self._embedders: dict[EmbeddingSettings, Embedder] = {}
        self._keyword_turn, self._vector_turn = threading.Lock(), threading.Lock()
        self.progress: Progress | None = None
        """Told the tools embedded so far and those to embed. It may raise to stop the work."""
        self.show_download = False

    @property
    def latest(self) -> Build | None:
        """The build of the shared snapshot."""
        return self._builds[""][1] if "" in self._builds else None

    def build(self, snapshot: Snapshot) -> Build:
        """The build for a snapshot, started if need be. Snapshots of the same texts share one."""
        known, last = self._builds.get(snapshot.owner, (None, None))
        if last is None or snapshot is not known or last.is_due_for_retry:
            if not snapshot.owner:
                self._builds = {
                    o: b for o, b in self._builds.items() if not o or o in snapshot.private
                }
            last = self._next(snapshot, last)
            self._builds[snapshot.owner] = (snapshot, last)
        return last

    def stop(self) -> None:
        for _, build in self._builds.values():
            build.superseded = True

    async def wait_until_stopped(self) -> None:
        """A thread that is inside a native library when Python exits can crash the process."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_STOP_SECONDS):
                for _, build in self._builds.values():
                    await build.finished.wait()

    def _next(self, snapshot: Snapshot, last: Build | None) -> Build:
        documents, settings = _documents(snapshot), snapshot.config.settings.embedding
        for build in (last, self.latest):
            same = build is not None and (documents, settings) == (build.documents, build.settings)
            if build is not None and same and not (build.is_due_for_retry or build.superseded):
                return build
        wait = _VECTOR_WAIT_SECONDS
        if last is not None:
            last.superseded |= not snapshot.owner
            if settings == last.settings and (last.problem or not last.finished.is_set()):
                # No search waits twice for a model that has failed or is still on its way.
                wait = last.patience
        build = Build(documents, settings, wait)
        work = (build, asyncio.get_running_loop())
        # A daemon, so that a download or a long embedding never holds up an exit.
        threading.Thread(target=self._work, args=work, name="indexer", daemon=True).start()
        return build

    def _work(self, build: Build, loop: asyncio.AbstractEventLoop) -> None:
        def tell(event: asyncio.Event) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(event.set)

        folder = self._storage.store.database.folder
        try:
            with self._keyword_turn:
                self._check(build)
                from toolsearch.index.ranker import Ranker

                build.ranker = Ranker.build(build.documents, folder=folder)
            tell(build.usable)
            with self._vector_turn:
                self._check(build)
                self._add_vectors(build, build.ranker, lambda: tell(build.worth_using))
        except _Superseded:
            pass
        except Exception as error:
            known = isinstance(error, ToolsearchError)
            build.problem = str(error) if known else f"{type(error).__name__}: {error}"
            if self.progress is None:
                _log.warning("Searching by keyword only. %s", build.problem)
        finally:
            for event in (build.usable, build.worth_using, build.finished):
                tell(event)

    def _add_vectors(
        self, build: Build, ranker: "Ranker", stop_waiting: Callable[[], None]
    ) -> None:
        from toolsearch.index.upgrade import stand_in

        embedder, folder = self._embedder(build.settings), self._storage.store.database.folder

        def advance(done: int, total: int) -> None:
            self._advance(build, done, total)
            # A command that shows progress waits for the end, and has no use for a stand-in.
            starting = done == 0 and self.progress is None
            if starting and (old := stand_in(ranker, embedder, total, self._storage, folder)):
                build.ranker = old
                if total > _QUICK_TOOLS:
                    stop_waiting()

        build.ranker = ranker.with_vectors(embedder, self._storage, folder=folder, progress=advance)

    def _embedder(self, settings: EmbeddingSettings) -> "Embedder":
        if settings not in self._embedders:
            from toolsearch.index.embedders import load_embedder

            self._embedders = {settings: load_embedder(settings, show_progress=self.show_download)}
        return self._embedders[settings]

    def _advance(self, build: Build, done: int, total: int) -> None:
        if build.superseded and done < total:
            raise _Superseded
        if self.progress is not None:
            self.progress(done, total)

    @staticmethod
    def _check(build: Build) -> None:
        if build.superseded and not build.awaited:
            raise _Superseded


def _documents(snapshot: Snapshot) -> list[Document]:
    about = {name: server.settings.description for name, server in snapshot.catalog.items()}
    return [
        Document(t.server, t.name, t.description, t.schema, about.get(t.server, ""), t.title)
        for t in snapshot.indexed
    ]
