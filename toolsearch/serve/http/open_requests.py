"""The requests that are open, so that they can be counted, waited for and cut."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field

from toolsearch.serve.http.auth import Principal
from toolsearch.serve.http.denial import Denial

MAX_OPEN = 2000
"""For each identity: a stream and a call in each of the sessions that it may have."""


@dataclass(eq=False)
class Visit:
    principal: Principal
    is_stream: bool
    _deadline: asyncio.Timeout
    denial: Denial | None = None
    over: asyncio.Event = field(default_factory=asyncio.Event)

    def cut(self, denial: Denial) -> None:
        """Cancels the work, and has `Visits.open` raise `denial` in its place."""
        if self.denial is None and not self.over.is_set():
            self.denial = denial
            self._deadline.reschedule(0)


class Visits:
    def __init__(self) -> None:
        self._open: set[Visit] = set()
        self._counts: Counter[str] = Counter()

    def __iter__(self) -> Iterator[Visit]:
        return iter(list(self._open))

    def __len__(self) -> int:
        return len(self._open)

    @contextlib.asynccontextmanager
    async def open(
        self, principal: Principal, expired: Denial, *, is_stream: bool
    ) -> AsyncIterator[None]:
        """A stream ends with `expired` when its token does. A call that has begun may finish."""
        if self._counts[principal.identity] >= MAX_OPEN:
            cause = f"You have {MAX_OPEN:,} requests open, which is the limit. Let some finish."
            raise Denial(429, cause, {"retry-after": "1"})
        deadline, expiry = asyncio.timeout(None), None
        visit = Visit(principal, is_stream, deadline)
        if is_stream and principal.expires_at is not None:
            loop = asyncio.get_running_loop()
            expiry = loop.call_later(principal.expires_at - time.time(), visit.cut, expired)
        self._open.add(visit)
        self._counts[principal.identity] += 1
        try:
            async with deadline:
                yield
        except TimeoutError:
            if visit.denial is None:
                raise
            raise visit.denial from None
        finally:
            if expiry is not None:
                expiry.cancel()
            visit.over.set()
            self._open.discard(visit)
            self._counts[principal.identity] -= 1
            if not self._counts[principal.identity]:
                del self._counts[principal.identity]

    def calls(self) -> list[Visit]:
        return [visit for visit in self._open if not visit.is_stream]

    async def finish_calls(self) -> None:
        """Waits for the calls that are open now, and not for later ones."""
        for visit in self.calls():
            await visit.over.wait()
