"""One catalog's ranker while it is built, and the queue in which it waits for each step."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from toolsearch.errors import ToolsearchError
from toolsearch.proxy.snapshot import Snapshot

if TYPE_CHECKING:
    from toolsearch.index.ranker import Ranker


class Build:
    """The ranker of one snapshot, as it gets better."""

    def __init__(
        self, snapshot: Snapshot, wait: float, earlier: Callable[[], "Ranker | None"]
    ) -> None:
        """`earlier` gives the last ranker with vectors, which serve until this one has its own."""
        self.snapshot, self.settings = snapshot, snapshot.config.settings.embedding
        self.ranker: Ranker | None = None
        self.problem: str | None = None
        """Why there are no vectors."""
        self.superseded = self._awaited = False
        self.usable, self.finished = asyncio.Event(), asyncio.Event()
        self._started, self._wait, self._earlier = time.monotonic(), wait, earlier
        self._loop = asyncio.get_running_loop()
        self._interim: tuple[Ranker, asyncio.Future[Ranker]] | None = None

    @property
    def age(self) -> float:
        return time.monotonic() - self._started

    @property
    def wait_remaining(self) -> float:
        """How much longer a search may wait for vectors."""
        return max(self._wait - self.age, 0)

    @property
    def is_wanted(self) -> bool:
        """It is the latest, or a search waits for it."""
        return not self.superseded or (
            self._awaited and (self.ranker is None or self.wait_remaining > 0)
        )

    async def best(self) -> "Ranker":
        self._awaited = True
        if self.wait_remaining and not self.finished.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.finished.wait(), self.wait_remaining)
        await self.usable.wait()
        if self.ranker is None:
            raise ToolsearchError(f"Search is unavailable: {self.problem}")
        if self.ranker.semantic or (earlier := self._earlier()) is None:
            self._interim = None
            return self.ranker
        if self._interim is None or self._interim[0] is not earlier:
            making = self._loop.run_in_executor(None, self.ranker.with_vectors_of, earlier)
            self._interim = (earlier, making)
        return await asyncio.shield(self._interim[1])

    def tell(self, *events: asyncio.Event) -> None:
        """Sets events, from any thread."""
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            for event in events:
                self._loop.call_soon_threadsafe(event.set)

    def finish(self) -> None:
        self.tell(self.usable, self.finished)

    def release(self) -> None:
        self.ranker, self._interim, self.problem = None, None, "the proxy has been closed."


class BuildQueue:
    """Takes builds through one step in turn, on a thread that lasts while there are any."""

    def __init__(self, name: str, step: Callable[[Build], None]) -> None:
        self._name, self._step = name, step
        self._waiting: list[Build] = []
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def put(self, build: Build) -> None:
        """Drops the builds that nobody wants any more, and takes the place of the first of them."""
        with self._lock:
            dropped = [waiting for waiting in self._waiting if not waiting.is_wanted]
            takes_over = dropped and not build.snapshot.owner
            place = self._waiting.index(dropped[0]) if takes_over else len(self._waiting)
            self._waiting.insert(place, build)
            self._waiting = [waiting for waiting in self._waiting if waiting not in dropped]
            if self._thread is None:
                # A daemon, so that a download or a long embedding never holds up an exit.
                self._thread = threading.Thread(target=self._work, name=self._name, daemon=True)
                self._thread.start()
        for waiting in dropped:
            waiting.finish()

    def join(self, seconds: float) -> None:
        if thread := self._thread:
            thread.join(seconds)

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._thread = None
                    return
                build = self._waiting.pop(0)
            self._step(build)
