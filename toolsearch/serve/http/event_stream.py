"""One response of server-sent events. Each has its own queue, so a slow reader stalls no other."""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping

from starlette.types import Receive, Send

from toolsearch.protocol.messages import Json
from toolsearch.serve.outbox import Outbox

_KEEP_ALIVE_SECONDS = 15
_MAX_BACKLOG_BYTES = 2**20
_HEADERS = {
    "content-type": "text/event-stream",
    "cache-control": "no-cache, no-transform",
    "x-accel-buffering": "no",
}


class EventStream:
    """The messages of one HTTP response, from when they are made until they are written."""

    def __init__(self) -> None:
        self._ready = asyncio.Event()
        self.outbox = Outbox(_MAX_BACKLOG_BYTES, self._ready.set)
        self.ended = False
        """No more will be put into it: all is said, or the client has gone."""

    def put(self, message: Json) -> None:
        if not self.ended:
            self.outbox.put(message)

    def end(self) -> None:
        self.ended = True
        self._ready.set()

    @contextlib.contextmanager
    def while_connected(self, receive: Receive) -> Iterator[None]:
        """Ends the stream when the client hangs up, or the block is left."""

        async def notice_departure() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            self.end()

        watching = asyncio.create_task(notice_departure())
        try:
            yield
        finally:
            watching.cancel()
            self.end()

    async def wait(self) -> None:
        """Until there is something to write, if only a keep-alive."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
                await self._ready.wait()

    async def deliver(self, send: Send, headers: Mapping[str, str] | None = None) -> None:
        """Writes the response, and returns when the stream has ended."""
        fields = [(k.encode(), v.encode()) for k, v in {**_HEADERS, **(headers or {})}.items()]
        await send({"type": "http.response.start", "status": 200, "headers": fields})
        more = True
        while more:
            await self.wait()
            self._ready.clear()
            more = not self.ended
            body = b"".join(b"event: message\ndata: %b\n\n" % m for m in self.outbox.take_all())
            body = body or (b": ping\n\n" if more else b"")
            await send({"type": "http.response.body", "body": body, "more_body": more})
