"""The HTTP client under the SDK's transports, which hide statuses and cannot drop a request."""

import contextlib
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import anyio
import httpx2

from toolsearch.catalog.repair import MAX_ENTRY_DEPTH
from toolsearch.config.settings import ServerSettings
from toolsearch.downstream import oauth
from toolsearch.downstream.roles import INSTANCE, INSTANCE_HEADER
from toolsearch.protocol.messages import MAX_MESSAGE_BYTES, TOO_LARGE, RequestId, clipped

_TIMEOUT = httpx2.Timeout(30, read=None, pool=None)
"""A quiet stream is no fault: calls have deadlines of their own."""
_LIMITS = httpx2.Limits(max_connections=None, keepalive_expiry=2)
"""Servers commonly drop an idle socket at five seconds, and a call lost to that is not retried."""
_OURS = "toolsearch.message"
"""Marks the POST of a message, as against the requests that the OAuth flow makes for it."""
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_ESCAPE = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)


@dataclass
class Post:
    """One request's POST."""

    request_id: RequestId
    method: str
    status: int = 0
    in_session: bool = False
    _dropped: bool = False
    _scope: anyio.CancelScope | None = None

    def drop(self) -> None:
        """Frees its socket, which a legacy server keeps open after a cancellation."""
        self._dropped = True
        if self._scope is not None:
            self._scope.cancel()

    @contextlib.contextmanager
    def droppable(self) -> Iterator[None]:
        with anyio.CancelScope() as scope:
            self._scope = scope
            if self._dropped:
                scope.cancel()
            yield
        if scope.cancelled_caught:
            raise httpx2.ReadError("the request was cancelled")


current_post: ContextVar[Post | None] = ContextVar("post", default=None)
"""The SDK hands a sender's context on to its HTTP request, and to all that answers it."""


class HttpClient(httpx2.AsyncClient):
    """A client with one server's headers and login, which reports the status of each POST."""

    def __init__(self, server: ServerSettings, on_status: Callable[[Post], None]) -> None:
        """Slow, since it loads certificates."""
        super().__init__(
            # Bodies are measured and mended as they arrive, so they must not be compressed.
            headers={"accept-encoding": "identity", **server.headers, INSTANCE_HEADER: INSTANCE},
            auth=oauth.auth_for(server),
            timeout=_TIMEOUT,
            limits=_LIMITS,
            event_hooks={"response": [_note_status]},
        )
        self._on_status = on_status

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        post = current_post.get()
        request.extensions[_OURS] = request.method == "POST"
        try:
            with post.droppable() if post else contextlib.nullcontext():
                response = await super().send(request, **options)
        finally:
            if post is not None:
                self._on_status(post)
        if not response.is_closed:
            response.stream = _Body(response, post)
        return response


async def _note_status(response: httpx2.Response) -> None:
    """A hook, since the OAuth flow turns some statuses into errors before `send` returns."""
    post, headers = current_post.get(), response.request.headers
    if post is not None and response.request.extensions.get(_OURS):
        post.status, post.in_session = response.status_code, "mcp-session-id" in headers


class _Body(httpx2.AsyncByteStream):
    """Hands on a whole body, or a stream's whole lines, up to the limit for one message."""

    def __init__(self, response: httpx2.Response, post: Post | None) -> None:
        self._stream: Any = response.stream
        self._post = post
        self._is_stream = "text/event-stream" in response.headers.get("content-type", "")
        self._is_plain = response.headers.get("content-encoding", "identity") == "identity"

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks, held = aiter(self._stream), bytearray()
        while True:
            with self._post.droppable() if self._post else contextlib.nullcontext():
                chunk = await anext(chunks, None)
            if chunk is None:
                break
            end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1 if self._is_plain else len(chunk)
            if self._is_stream and end:
                yield self._mended(bytes(held) + chunk[:end])
                held = bytearray(chunk[end:])
                continue
            held += chunk
            if len(held) > MAX_MESSAGE_BYTES:
                raise (httpx2.SSEError if self._is_stream else httpx2.ReadError)(TOO_LARGE)
        if held:
            yield self._mended(bytes(held))

    async def aclose(self) -> None:
        await self._stream.aclose()

    def _mended(self, data: bytes) -> bytes:
        """The SDK's parser refuses a whole message over half an emoji, or one very deep schema."""
        if not self._is_plain:
            return data
        if _SURROGATE.search(data):
            data = _ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], data)
        if b'"inputSchema"' in data and b'"tools"' in data:
            # Still too deep to be listed, so that tool is left out and reported.
            data = clipped(data.decode("utf-8", "replace"), MAX_ENTRY_DEPTH + 20).encode()
        return data
