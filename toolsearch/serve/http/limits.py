"""How much one identity may ask of one replica."""

import asyncio
import math
import time
from collections import OrderedDict

from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest

from toolsearch.config.settings import ServiceSettings
from toolsearch.protocol.messages import MAX_MESSAGE_BYTES
from toolsearch.serve.http.denial import Denial

GUARDED_REQUEST_BYTES = 8 * 2**20
"""The default where many share the process. A single user may send as much as on stdio."""
_BODY_SECONDS = 60
_MINUTE = 60


class Rates:
    """A bucket for each identity, which holds a minute's requests and refills evenly."""

    def __init__(self) -> None:
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()
        """What is left, and when that was; the longest unused first."""

    def spend(self, identity: str, per_minute: int) -> None:
        """Raises `Denial`."""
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


async def read_body(http: HttpRequest, settings: ServiceSettings, *, guarded: bool) -> bytes:
    """Raises `Denial`."""
    default = GUARDED_REQUEST_BYTES if guarded else MAX_MESSAGE_BYTES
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
