"""Deadlines, the pauses between attempts, and the queue for starting many servers."""

import asyncio
import contextlib
import random
import time
from collections.abc import AsyncIterator
from typing import Any, Self

_STEP_SECONDS = 1
_LATE_SECONDS = 0.05
_MAX_LATE_STEPS = 10
"""So that a deadline passes even on a machine where every timer is late."""
STEADY_SECONDS = 10
"""A stream or a session that lasted this long had recovered, so its end is a new failure."""
MAX_STARTS_AT_ONCE = 32
_MAX_STARTS_WITH_HUNG = 80
_HUNG_PER_SECOND = 4


class Deadline:
    """Like `asyncio.timeout`, but time in which the proxy was suspended does not count.

    Otherwise its timer would fire on resuming, before an answer that came in time has been read.
    """

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._timer: asyncio.TimerHandle | None = None
        self._running, self._late_steps = False, 0

    async def __aenter__(self) -> Self:
        if self._seconds is not None:
            self._timeout, self._running = await asyncio.timeout(None).__aenter__(), True
            self._wait(self._seconds)
        return self

    async def __aexit__(self, *raised: Any) -> None:
        if self._seconds is not None:
            self._running = False
            self.pause()
            await self._timeout.__aexit__(*raised)

    def pause(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def restart(self) -> None:
        self.pause()
        if self._running and self._seconds is not None:
            self._wait(self._seconds)

    def _wait(self, left: float) -> None:
        if left > 0:
            loop = asyncio.get_running_loop()
            due = loop.time() + min(left, _STEP_SECONDS)
            self._timer = loop.call_at(due, self._step, left, due)
        else:
            self._running = False
            self._timeout.reschedule(0)

    def _step(self, left: float, due: float) -> None:
        late = asyncio.get_running_loop().time() - due > _LATE_SECONDS
        self._late_steps = self._late_steps + 1 if late else 0
        self._wait(left if 0 < self._late_steps <= _MAX_LATE_STEPS else left - _STEP_SECONDS)


class Backoff:
    """The pause before the next try, which doubles with each failure in a row.

    The defaults are for reopening a stream or a session. The first `free` failures cost no pause.
    """

    def __init__(self, first: float = 0.5, longest: float = 15, free: int = 0) -> None:
        self._first, self._longest, self._free = first, longest, free
        self.reset()

    @property
    def remaining(self) -> float:
        return max(self._until - time.monotonic(), 0)

    def failed(self) -> None:
        if (doublings := self._failures - self._free) >= 0:
            # Jitter keeps the proxies of several windows from retrying in step.
            pause = min(self._first * 2 ** min(doublings, 20), self._longest)
            self._until = time.monotonic() + pause * random.uniform(0.5, 1)
        self._failures += 1

    def reset(self) -> None:
        self._failures, self._until = 0, 0.0

    async def pause(self, at_least: float = 0) -> None:
        """Counts a failure, and waits. A try that lasted a while starts the count afresh."""
        if time.monotonic() - self._until > STEADY_SECONDS:
            self.reset()
        self.failed()
        await asyncio.sleep(max(self.remaining, at_least))


class StartQueue:
    """Limits how many servers start at once, without letting those that hang block the rest.

    A hung start looks like one on a busy machine. So places are taken from the oldest starts only
    a few at a time, and only while no start at all is ending.
    """

    def __init__(self) -> None:
        self._places = asyncio.Semaphore(MAX_STARTS_AT_ONCE)
        self._holders: list[object] = []
        self._starts = 0
        self._timer: asyncio.TimerHandle | None = None

    @contextlib.asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        await self._places.acquire()
        self._holders.append(holder := object())
        self._starts += 1
        self._watch()
        try:
            yield
        finally:
            self._starts -= 1
            self._release(holder)
            self._watch()

    def _release(self, holder: object) -> None:
        if holder in self._holders:
            self._holders.remove(holder)
            self._places.release()

    def _watch(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self._places.locked():
            self._timer = asyncio.get_running_loop().call_later(1, self._make_room)

    def _make_room(self) -> None:
        for holder in self._holders[: min(_HUNG_PER_SECOND, _MAX_STARTS_WITH_HUNG - self._starts)]:
            self._release(holder)
