"""Streamable HTTP for legacy clients. A session belongs to whoever opened it.

The SDK's transport is not used, since it writes all streams of a session from one task: one that
is not read would stall the rest. It also refuses batches, and loses results that are nested deep.
"""

import asyncio
import secrets
from collections.abc import Callable
from functools import partial
from typing import Any

from mcp.server.streamable_http import REQUEST_CANCELLED, check_accept_headers
from starlette.requests import Request as HttpRequest
from starlette.types import Send

from toolsearch.deferral.view import ViewKey
from toolsearch.downstream.interfaces import Headers, no_headers
from toolsearch.protocol.messages import (
    INTERNAL_ERROR,
    Json,
    RequestId,
    RpcError,
    Undelivered,
    is_request_id,
    object_at,
)
from toolsearch.protocol.peer import Incoming, Peer, Route
from toolsearch.proxy.session import Session
from toolsearch.serve.client import Client, Request
from toolsearch.serve.dispatcher import Dispatcher
from toolsearch.serve.http.event_stream import EventStream
from toolsearch.serve.http.replies import refuse, reply

MAX_SESSIONS = 1000
"""For each identity."""
MAX_BATCH = 100
_IDLE_SECONDS = 1800
_LAST_WITH_BATCHES = "2025-03-26"
_SESSION_HEADER = "mcp-session-id"


class _Stream(EventStream):
    """A response, with the requests that it is to answer and the questions that went out on it."""

    def __init__(self, unanswered: list[RequestId], headers: Headers = no_headers) -> None:
        super().__init__()
        self.unanswered, self.request_headers = set(unanswered), headers
        self.questions: list[RequestId] = []


class _HttpSession:
    """What one `Mcp-Session-Id` stands for. It puts each message on the stream that it is for."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        session: Session,
        owner: tuple[str, ViewKey],
        on_end: Callable[[str], object],
    ) -> None:
        self.key, self.owner, self._on_end = secrets.token_hex(16), owner, on_end
        self._dispatcher, self._headers = dispatcher, {_SESSION_HEADER: self.key}
        self._peer = Peer(
            self._send, self._handle, lambda it: dispatcher.notified(self.client, it.method)
        )
        self.client = Client(self._peer, session)
        self._streams: dict[RequestId | None, _Stream] = {}
        """By request, the response to its POST. Under None, the response to the GET."""
        self._open_requests = 0
        self._idle: asyncio.TimerHandle | None = None

    async def serve(self, http: HttpRequest, message: Any, send: Send) -> None:
        self._open_requests += 1
        if self._idle is not None:
            self._idle.cancel()
        try:
            if http.method == "POST":
                await self._post(http, message, send)
            elif http.method == "GET":
                await self._get(http, send)
            elif http.method == "DELETE":
                self.end()
                await reply(send, 200, headers=self._headers)
            else:
                await refuse(send, 405, "Method not allowed.", {"allow": "GET, POST, DELETE"})
        finally:
            self._open_requests -= 1
            if self.client.version is None:  # Its initialize was refused.
                self.end()
            elif not (self._open_requests or self._peer.ended.done()):
                self._idle = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.end)

    def end(self) -> None:
        """Cancels its calls, and ends its streams and subscriptions."""
        cause = "The session ended before this request did, and its outcome is unknown."
        for key, stream in list(self._streams.items()):
            if key is None:
                stream.end()
            else:
                self._peer.refuse(key, RpcError(INTERNAL_ERROR, cause))
        if self._idle is not None:
            self._idle.cancel()
        self._peer.close("the session has ended")
        self._dispatcher.notifications.leave(self.client)
        self._on_end(self.key)

    async def _post(self, http: HttpRequest, message: Any, send: Send) -> None:
        if not all(check_accept_headers(http)):
            return await refuse(send, 406, "Accept both application/json and text/event-stream.")
        parts = message if isinstance(message, list) else [message]
        if not parts or not all(map(_is_message, parts)):
            return await refuse(send, 400, "The body must be a JSON-RPC message.")
        if isinstance(message, list) and (fault := self._fault_of_batch(parts)):
            return await refuse(send, 400, fault)
        keys = [part["id"] for part in parts if "method" in part and "id" in part]
        if len(set(keys)) < len(keys) or any(key in self._peer.handling for key in keys):
            return await refuse(send, 400, "A request's id is already in use.")
        stream = _Stream(keys, http.headers.getlist)
        self._streams.update(dict.fromkeys(keys, stream))
        self._peer.feed(message)
        if not keys:
            return await reply(send, 202, headers=self._headers)
        for key in keys:
            if task := self._peer.handling.get(key):
                task.add_done_callback(partial(self._answer_if_cancelled, key, stream))
        return await self._deliver(stream, http, send)

    async def _handle(self, incoming: Incoming) -> Json:
        """A request has the headers of its own POST, and never those of an earlier one."""
        stream = self._streams.get(incoming.id)
        headers = stream.request_headers if stream else no_headers
        request = Request(self.client, incoming.method, incoming.params, incoming.id, headers)
        return await self._dispatcher.handle(request)

    async def _get(self, http: HttpRequest, send: Send) -> None:
        if not check_accept_headers(http)[1]:
            return await refuse(send, 406, "Accept text/event-stream.")
        if None in self._streams:
            return await refuse(send, 409, "This session already has a stream open.")
        self._streams[None] = _Stream([])
        try:
            return await self._deliver(self._streams[None], http, send)
        finally:
            del self._streams[None]

    async def _deliver(self, stream: _Stream, http: HttpRequest, send: Send) -> None:
        """A lost connection cancels no call, as the protocol says, but it ends its questions."""
        try:
            with stream.while_connected(http.receive):
                await stream.deliver(send, self._headers)
        finally:
            for key in stream.unanswered:
                del self._streams[key]
            # After a call that was answered, or on the GET, a question's answer may still come.
            for key in stream.questions if stream.unanswered else ():
                self._peer.fail(key, Undelivered("its connection was closed"))
            stream.unanswered.clear()

    def _fault_of_batch(self, parts: list[Json]) -> str | None:
        if str(self.client.version) > _LAST_WITH_BATCHES:
            return f"Revision {self.client.version} has no batches. Send one message at a time."
        if any(part.get("method") == "initialize" for part in parts):
            return "initialize cannot be part of a batch."
        return f"The limit is {MAX_BATCH} messages a batch." if len(parts) > MAX_BATCH else None

    def _answer_if_cancelled(self, key: RequestId, stream: _Stream, _: object) -> None:
        """In this era only an answer ends a request's stream."""
        if key in stream.unanswered:
            self._peer.refuse(key, RpcError(REQUEST_CANCELLED, "Request cancelled"))

    def _send(self, message: Json, route: Route) -> None:
        key, is_answer = message.get("id"), "method" not in message
        stream = self._streams.get(key if is_answer else route.related)
        if stream is None:
            if key is not None and not is_answer:
                self._peer.fail(key, Undelivered("it has no stream open", sent=False))
            return
        stream.put(message)
        if key is not None and not is_answer and stream.unanswered:
            stream.questions.append(key)
        elif key is not None and is_answer:
            del self._streams[key]
            stream.unanswered.remove(key)
            if not stream.unanswered:
                stream.end()


class LegacySessions:
    """The open sessions of legacy clients, by session ID."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._sessions: dict[str, _HttpSession] = {}

    async def serve(
        self, http: HttpRequest, message: Any, send: Send, identity: str, view_key: ViewKey
    ) -> None:
        if (key := http.headers.get(_SESSION_HEADER)) is not None:
            found = self._sessions.get(key)
            if found is None or found.owner != (identity, view_key):
                return await refuse(send, 404, "Session not found. Send initialize again.")
        elif not isinstance(message, dict) or message.get("method") != "initialize":
            return await refuse(send, 400, "Missing session ID. Send initialize first.")
        elif len(self._of(identity)) >= MAX_SESSIONS:
            return await refuse(send, 503, f"The limit is {MAX_SESSIONS} open sessions.")
        else:
            hello = object_at(message, "params")
            name = object_at(hello, "clientInfo").get("name")
            declared = object_at(hello, "capabilities")
            session = Session(identity, view_key.for_client(name, declared))
            found = _HttpSession(
                self._dispatcher, session, (identity, view_key), lambda k: self._sessions.pop(k, 0)
            )
            self._sessions[found.key] = found
        return await found.serve(http, message, send)

    def end(self, identity: str | None = None) -> None:
        """Ends an identity's sessions, or all, with their calls and subscriptions."""
        for session in self._of(identity):
            session.end()

    def _of(self, identity: str | None) -> list[_HttpSession]:
        return [
            session for session in self._sessions.values() if identity in (None, session.owner[0])
        ]


def _is_message(part: Any) -> bool:
    if not isinstance(part, dict) or part.get("jsonrpc") != "2.0":
        return False
    if "method" not in part:
        return "result" in part or "error" in part
    sound_params = isinstance(part.get("params"), dict | None)
    return isinstance(part["method"], str) and is_request_id(part.get("id", 0)) and sound_params
