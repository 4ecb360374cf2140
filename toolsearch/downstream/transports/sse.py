"""A remote server, over the older HTTP+SSE transport."""

import asyncio
from typing import Any

import httpx2

from toolsearch.downstream.interfaces import TransportUser
from toolsearch.downstream.transports.event_stream import Position, read_events
from toolsearch.downstream.transports.http import HttpTransport, Post
from toolsearch.downstream.transports.http_faults import read_body
from toolsearch.protocol.messages import Undelivered

_CLOSED = "it closed the connection"


class SseTransport(HttpTransport):
    """One stream is the session, and it names where to POST."""

    _in_session = True

    async def open(self, user: TransportUser) -> None:
        await super().open(user)
        named: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._tasks.start(self._read_stream(named))
        either: list[asyncio.Future[Any]] = [named, self._peer.ended]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)

    async def _post(self, post: Post, headers: dict[str, str]) -> None:
        async with self._exchange("POST", headers, post.body, post.trace) as response:
            await read_body(response)

    async def _listen(self) -> None:
        """The session's one stream is open already."""

    async def _read_stream(self, named: asyncio.Future[None]) -> None:
        fault = Undelivered(_CLOSED, recorded=_CLOSED)
        try:
            async with self._get(position := Position()) as response:
                async for kind, data in read_events(response.aiter_bytes(), position):
                    if kind == b"message":
                        self._take(data)
                    elif kind == b"endpoint" and not named.done():
                        path = data.decode(errors="replace").strip()
                        self._endpoint = _same_origin(response.url, path)
                        named.set_result(None)
                    del data  # A quiet stream would keep it until the next event.
        except Exception as error:
            fault = self._undelivered(error)
        self.stale = True
        self._peer.close(str(fault), recorded=fault.recorded)


def _same_origin(stream: httpx2.URL, endpoint: str) -> str:
    """The entry's headers go wherever the POSTs do, so they may not go to another host."""
    url = stream.join(endpoint)
    if (url.scheme, url.netloc) != (stream.scheme, stream.netloc):
        raise Undelivered("it named an endpoint on another host")
    return str(url)
