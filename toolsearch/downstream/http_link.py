"""A remote server, over the SDK's Streamable HTTP or legacy SSE transport."""

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import ClientMessageMetadata, SessionMessage

from toolsearch.config.settings import ServerSettings
from toolsearch.downstream import oauth
from toolsearch.downstream.http_client import HttpClient, Post, current_post
from toolsearch.downstream.logs import ServerLog
from toolsearch.downstream.tasks import Tasks
from toolsearch.protocol.messages import (
    MAX_MESSAGE_BYTES,
    TOO_LARGE,
    Json,
    RequestId,
    RpcError,
    Undelivered,
)
from toolsearch.protocol.peer import CANCELLED, Peer, Route
from toolsearch.protocol.sdk import from_sdk, to_sdk

_GOODBYE_SECONDS = 1.5
_PING_SECONDS = 5
_NO_CONNECTION = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
_FORGOTTEN = "it has forgotten the session"
# What the SDK makes up for an error status that came with no JSON-RPC error.
_NO_ANSWER = ("Server returned an error response", "Not Found")
# And for a success status that came with no answer.
_UNREADABLE = (
    "Failed to parse JSON response:",
    "Failed to parse SSE message:",
    "Unexpected content type:",
    "server answered a request with 202",
)


class HttpLink:
    """The `Link` to a remote server."""

    def __init__(self, server: ServerSettings, *, sse: bool) -> None:
        self._server, self._sse = server, sse
        self._outbox: asyncio.Queue[tuple[Json, SessionMessage] | None] = asyncio.Queue()
        self._posts: weakref.WeakValueDictionary[RequestId, Post] = weakref.WeakValueDictionary()
        self._task: asyncio.Task[None] | None = None
        self._checks = Tasks()
        self.stale = False
        self.may_be_sse = False
        """The endpoint answered as one that speaks only the older transport would."""

    async def open(self, peer: Peer, log: ServerLog) -> None:
        self._peer = peer
        # One task owns the SDK's context managers, which must be left where they were entered.
        self._task = asyncio.create_task(self._run())

    def send(self, message: Json, route: Route) -> None:
        converted = to_sdk(message, ClientMessageMetadata(headers=route.headers))
        self._outbox.put_nowait((message, converted))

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
                    current_post.set(self._track(item[0]))
                    await outgoing.send(item[1])
                current_post.set(None)
                reading.cancel()
        except Exception as error:
            cause = describe(error, self._server)
        finally:
            self.stale = True
            self._peer.close(cause)

    def _track(self, message: Json) -> Post | None:
        if "id" in message and "method" in message:
            self._posts[message["id"]] = post = Post(message["id"], message["method"])
            return post
        cancels = message.get("method") == CANCELLED and not self._sse
        if cancels and (cancelled := self._posts.get(message["params"]["requestId"])):
            # After a moment, so that the request itself and its cancellation both arrive.
            asyncio.get_running_loop().call_later(_GOODBYE_SECONDS, cancelled.drop)
        return None

    @contextlib.asynccontextmanager
    async def _streams(self) -> AsyncIterator[Any]:
        client = await asyncio.to_thread(HttpClient, self._server, self._on_status)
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

    def _on_status(self, post: Post) -> None:
        if self._sse and post.status >= 400:
            # The SSE transport stops sending after this, and tells nobody.
            self.stale = True
            cause = describe_status(post.status, self._server)
            self._peer.fail(post.request_id, Undelivered(cause, sent=post.status >= 500))

    async def _read(self, incoming: Any) -> None:
        async for item in incoming:
            if isinstance(item, Exception):
                continue
            post = incoming.last_context.get(current_post) if incoming.last_context else None
            message = from_sdk(item)
            if "error" not in message:
                self._peer.feed(message, related=post.request_id if post else None)
            elif fault := self._fault(item, message["error"], post):
                self._peer.fail(message["id"], fault)
            elif post and post.in_session and post.status == 400:
                self._checks.start(self._check_session(message))
            else:
                self._peer.feed(message)
        self._outbox.put_nowait(None)

    async def _check_session(self, refusal: Json) -> None:
        """Many servers answer 400 for a session that they have lost, in words of their own."""
        with contextlib.suppress(RpcError, Undelivered, TimeoutError):
            await asyncio.wait_for(self._peer.request("ping"), _PING_SECONDS)
        if self.stale:
            self._peer.fail(refusal["id"], Undelivered(_FORGOTTEN, sent=False))
        else:
            self._peer.feed(refusal)

    def _fault(self, item: SessionMessage, error: Json, post: Post | None) -> Undelivered | None:
        """What went wrong on the way, unless the error is the server's own answer."""
        if (cause := getattr(item.metadata, "cause", None)) is not None:
            sent = not (isinstance(cause, _NO_CONNECTION) or oauth.explain(cause, self._server))
            return Undelivered(describe(cause, self._server), sent=sent)
        if error["message"].startswith("SSE stream "):
            too_large = "size" in error["message"] or "limit" in error["message"]
            return Undelivered(TOO_LARGE if too_large else "the connection was lost")
        if error["message"].startswith(_UNREADABLE):
            return Undelivered("what it sent back is not an MCP answer")
        if post is None or post.status < 400:
            return None
        status, made_up = post.status, error["message"] in _NO_ANSWER
        if post.in_session and (status == 404 or (status, post.method) == (400, "ping")):
            self.stale = True
            return Undelivered(_FORGOTTEN, sent=False)
        self.may_be_sse |= status in (400, 404, 405)
        if status in (401, 403, 407, 429) or status >= (500 if made_up else 502):
            return Undelivered(describe_status(status, self._server), sent=status >= 500)
        if made_up:
            error["message"] = describe_status(status, self._server)
        return None


def describe(error: BaseException, server: ServerSettings) -> str:
    if sentence := oauth.explain(error, server):
        return sentence
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, httpx2.HTTPStatusError):
        return describe_status(error.response.status_code, server)
    detail = str(error) or type(error).__name__
    if isinstance(error, _NO_CONNECTION):
        # The host alone: a path or a query may hold a key.
        return f"{urlsplit(server.url).netloc.rpartition('@')[2]} cannot be reached: {detail}"
    return f"the connection failed: {detail}"


def describe_status(status: int, server: ServerSettings) -> str:
    phrases = {known.value: known.phrase for known in HTTPStatus}
    said = f"it answered HTTP {status} {phrases.get(status, '')}".rstrip()
    if status == HTTPStatus.LOOP_DETECTED:
        return f"its URL leads back to this proxy. Remove the entry from {server.source}"
    if status not in (401, 403):
        return said
    if server.credential_variables:
        return f"{said}. Check the value of {', '.join(server.credential_variables)}"
    if server.headers:
        return f"{said}. Check its headers in {server.source}"
    return f"{said}. Run `toolsearch login {server.name}`"
