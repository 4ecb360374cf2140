"""A remote server, over the SDK's Streamable HTTP or legacy SSE transport."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import ClientMessageMetadata, SessionMessage

from toolsearch.config.settings import ServerSettings
from toolsearch.downstream import oauth
from toolsearch.downstream.http_faults import describe, describe_status, was_never_sent
from toolsearch.downstream.roles import INSTANCE, INSTANCE_HEADER
from toolsearch.protocol.messages import (
    MAX_MESSAGE_BYTES,
    TOO_LARGE,
    Json,
    RequestId,
    Undelivered,
)
from toolsearch.protocol.peer import Peer, Route
from toolsearch.protocol.sdk import from_sdk, to_sdk

_TIMEOUT = httpx2.Timeout(30, read=None, pool=None)
"""A quiet stream is no fault: calls have deadlines of their own."""
_LIMITS = httpx2.Limits(max_connections=None, keepalive_expiry=2)
"""Servers commonly drop an idle socket at five seconds, and a call lost to that is not retried."""
_GOODBYE_SECONDS = 1.5


@dataclass
class _Post:
    """One request's POST. The SDK hands a sender's context on to all that answers it."""

    request_id: RequestId
    status: int = 0
    in_session: bool = False


_post: ContextVar[_Post | None] = ContextVar("post", default=None)


class HttpLink:
    def __init__(self, server: ServerSettings, *, sse: bool) -> None:
        self._server, self._sse = server, sse
        self._outbox: asyncio.Queue[tuple[Json, SessionMessage] | None] = asyncio.Queue()
        self._task: asyncio.Task[None] | None = None
        self.stale = False
        self.may_be_sse = False
        """The endpoint answered as one that speaks only the older transport would."""

    async def open(self, peer: Peer) -> None:
        self._peer = peer
        # One task owns the SDK's context managers, which must be left where they were entered.
        self._task = asyncio.create_task(self._run())

    def send(self, message: Json, route: Route) -> None:
        self._outbox.put_nowait(
            (message, to_sdk(message, ClientMessageMetadata(headers=route.headers)))
        )

    async def close(self) -> None:
        if self._task is not None:
            self._outbox.put_nowait(None)
            await asyncio.wait([self._task], timeout=_GOODBYE_SECONDS)
            self._task.cancel()

    async def _run(self) -> None:
        cause = "it closed the connection"
        try:
            async with self._streams() as (incoming, outgoing), asyncio.TaskGroup() as tasks:
                reading = tasks.create_task(self._read(incoming))
                while item := await self._outbox.get():
                    message, converted = item
                    is_request = "id" in message and "method" in message
                    _post.set(_Post(message["id"]) if is_request else None)
                    await outgoing.send(converted)
                _post.set(None)
                reading.cancel()
        except Exception as error:
            cause = describe(error, self._server)
        finally:
            self.stale = True
            self._peer.close(cause)

    @contextlib.asynccontextmanager
    async def _streams(self) -> AsyncIterator[Any]:
        client = await asyncio.to_thread(self._new_client)  # Loading certificates is slow.
        url, limit = self._server.url, MAX_MESSAGE_BYTES
        if self._sse:
            opened = sse_client(
                url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=limit
            )
            async with opened as streams:
                yield streams
            return
        transport = streamable_http_client(
            url, http_client=client, max_sse_event_size=limit, keep_open_on_network_error=True
        )
        async with client, transport as streams:
            yield streams

    def _new_client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers={**self._server.headers, INSTANCE_HEADER: INSTANCE},
            auth=oauth.auth_for(self._server),
            timeout=_TIMEOUT,
            limits=_LIMITS,
            event_hooks={"response": [self._on_response]},
        )

    async def _on_response(self, response: httpx2.Response) -> None:
        """The SDK turns an HTTP status into a made-up error, so the status is noted here."""
        if "text/event-stream" not in response.headers.get("content-type", ""):
            response.stream = _Bounded(response.stream)
        post, request = _post.get(), response.request
        if post is None or "json" not in request.headers.get("content-type", ""):
            return
        post.status, post.in_session = response.status_code, "mcp-session-id" in request.headers
        if self._sse and response.is_error and post.status != 401:
            # The SSE transport stops sending after this, and tells nobody.
            self.stale = True
            cause = describe_status(post.status, self._server)
            self._peer.fail(post.request_id, Undelivered(cause, sent=post.status >= 500))

    async def _read(self, incoming: Any) -> None:
        async for item in incoming:
            if isinstance(item, Exception):
                continue
            post = incoming.last_context.get(_post) if incoming.last_context else None
            message = from_sdk(item)
            fault = self._fault(item, message, post) if "error" in message else None
            if fault is not None:
                self._peer.fail(message["id"], fault)
            else:
                self._peer.feed(message, related=post.request_id if post else None)
        self._outbox.put_nowait(None)

    def _fault(self, item: SessionMessage, message: Json, post: _Post | None) -> Undelivered | None:
        """What went wrong on the way, unless the error is the server's own answer."""
        cause = getattr(item.metadata, "cause", None)
        status, text = post.status if post else 0, message["error"]["message"]
        if cause is not None:
            return Undelivered(
                describe(cause, self._server), sent=not was_never_sent(cause, self._server)
            )
        if (
            post
            and post.in_session
            and (status == 404 or (status == 400 and "session" in text.lower()))
        ):
            self.stale = True
            return Undelivered("it has forgotten the session", sent=False)
        self.may_be_sse |= status in (400, 404, 405)
        if status in (401, 403, 407, 429) or status >= 502:
            return Undelivered(describe_status(status, self._server), sent=status >= 500)
        if status >= 400 and text in ("Server returned an error response", "Not Found"):
            message["error"]["message"] = describe_status(status, self._server)
        if text.startswith("SSE stream "):
            return Undelivered(
                TOO_LARGE if "size" in text or "limit" in text else "the connection was lost"
            )
        return None


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        room = MAX_MESSAGE_BYTES
        async for chunk in self._stream:
            room -= len(chunk)
            if room < 0:
                raise httpx2.ReadError(TOO_LARGE)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
