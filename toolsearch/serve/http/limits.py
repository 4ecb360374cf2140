"""What one identity may ask of one replica: requests a minute, open requests, and their size."""

import asyncio
import contextlib
import math
import time
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field

from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest

from toolsearch.config.settings import ServiceSettings
from toolsearch.protocol.messages import MAX_MESSAGE_BYTES
from toolsearch.serve.http.auth import Principal
from toolsearch.serve.http.replies import Denial

MAX_OPEN = 2000
"""For each identity: a stream and a call in each of the sessions that it may have."""
SHARED_REQUEST_BYTES = 8 * 2**20
"""The default where many share the process. A single user may send as much as on stdio."""
_BODY_SECONDS = 60
_MINUTE = 60


class RateLimiter:
    """A bucket for each identity, which holds a minute's requests and refills evenly."""

    def __init__(self) -> None:
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()
        """What is left, and when that was; the longest unused first."""

    def spend(self, identity: str, per_minute: int) -> None:
        """Counts one request. Raises `Denial` if it is one too many."""
        now, buckets = time.monotonic(), self._buckets
        while buckets and now - next(iter(buckets.values()))[1] > _MINUTE:
            buckets.popitem(last=False)  # It is full again.
        left, then = buckets.pop(identity, (per_minute, now))
        left = min(left + (now - then) * per_minute / _MINUTE, per_minute)
        buckets[identity] = (left - 1 if left >= 1 else left, now)
        if left < 1:
            wait = math.ceil((1 - left) * _MINUTE / per_minute)
            raise Denial(
                429,
                f"You are past the limit of {per_minute:,} requests a minute "
                f"(toolSearch.http.requestsPerMinute). Try again in {wait} s.",
                {"retry-after": str(wait)},
            )


@dataclass(eq=False)
class OpenRequest:
    """An HTTP request whose response has not ended: a call, or a stream of notifications."""

    principal: Principal
    is_stream: bool
    _deadline: asyncio.Timeout
    denial: Denial | None = None
    over: asyncio.Event = field(default_factory=asyncio.Event)

    def cut(self, denial: Denial) -> None:
        """Cancels the work, and has `OpenRequests.open` raise `denial` in its place."""
        if self.denial is None and not self.over.is_set():
            self.denial = denial
            self._deadline.reschedule(0)


class OpenRequests:
    """The requests that are open, so that they can be counted, waited for and cut."""

    def __init__(self) -> None:
        self._open: set[OpenRequest] = set()
        self._counts: Counter[str] = Counter()

    def __iter__(self) -> Iterator[OpenRequest]:
        return iter(list(self._open))

    def __len__(self) -> int:
        return len(self._open)

    @contextlib.asynccontextmanager
    async def open(
        self, principal: Principal, expired: Callable[[], Denial], *, is_stream: bool
    ) -> AsyncIterator[None]:
        """A stream ends with `expired()` when its token does. A call that has begun may finish."""
        if self._counts[principal.identity] >= MAX_OPEN:
            cause = f"You have {MAX_OPEN:,} requests open, which is the limit. Let some finish."
            raise Denial(429, cause, {"retry-after": "1"})
        deadline, expiry = asyncio.timeout(None), None
        request = OpenRequest(principal, is_stream, deadline)
        if is_stream and principal.expires_at is not None:
            loop = asyncio.get_running_loop()
            expiry = loop.call_later(principal.expires_at - time.time(), request.cut, expired())
        self._open.add(request)
        self._counts[principal.identity] += 1
        try:
            async with deadline:
                yield
        except TimeoutError:
            if request.denial is None:
                raise
            raise request.denial from None
        finally:
            if expiry is not None:
                expiry.cancel()
            request.over.set()
            self._open.discard(request)
            self._counts[principal.identity] -= 1
            if not self._counts[principal.identity]:
                del self._counts[principal.identity]

    def calls(self) -> list[OpenRequest]:
        return [request for request in self._open if not request.is_stream]

    async def finish_calls(self) -> None:
        """Waits for the calls that are open now, and not for later ones."""
        for request in self.calls():
            await request.over.wait()


async def read_body(http: HttpRequest, settings: ServiceSettings) -> bytes:
    """Raises `Denial` if the body is too large, too slow or cut short."""
    default = SHARED_REQUEST_BYTES if settings.needs_token else MAX_MESSAGE_BYTES
    limit, body = min(settings.max_request_bytes or default, MAX_MESSAGE_BYTES), bytearray()
    size = int(http.headers.get("content-length", 0))  # The HTTP parser has checked its form.
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            chunks = http.stream()
            while size <= limit and (chunk := await anext(chunks, None)) is not None:
                body += chunk
                size = max(size, len(body))
    except ClientDisconnect:
        raise Denial(400, "The request ended early.") from None
    except TimeoutError:
        late = f"The request did not arrive whole within {_BODY_SECONDS} s."
        raise Denial(408, late, {"connection": "close"}) from None
    if size > limit:
        amount = f"{limit:,} bytes" if limit % 2**20 else f"{limit // 2**20} MiB"
        raise Denial(
            413,
            f"Refused: the message is larger than the limit of {amount} "
            "(toolSearch.http.maxRequestBytes). Send less at once.",
        )
    return bytes(body)
