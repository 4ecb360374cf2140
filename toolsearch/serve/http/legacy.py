"""Legacy clients' sessions, on the SDK's transport. A session belongs to whoever opened it."""

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import anyio
from mcp.server.streamable_http import StreamableHTTPServerTransport
from mcp.shared.message import ServerMessageMetadata, SessionMessage
from starlette.requests import Request as HttpRequest
from starlette.types import Message, Send

from toolsearch.deferral.view import Audience
from toolsearch.downstream.tasks import Tasks
from toolsearch.protocol.messages import Json
from toolsearch.protocol.peer import EXPENDABLE, Peer, Route
from toolsearch.protocol.sdk import from_sdk, to_sdk
from toolsearch.proxy.session import Session
from toolsearch.serve.client import Client, Request
from toolsearch.serve.dispatcher import Dispatcher
from toolsearch.serve.http.replies import refuse

MAX_SESSIONS = 1000
"""For each identity."""
_IDLE_SECONDS = 1800
_MAX_BACKLOG = 1000
_Job = Callable[[], Awaitable[None]]


@dataclass(frozen=True)
class _HttpSession:
    """What one `Mcp-Session-Id` stands for."""

    transport: StreamableHTTPServerTransport
    client: Client


class LegacySessions:
    """The open sessions of legacy clients, by session ID."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._sessions: dict[str, _HttpSession] = {}
        self._tasks = Tasks()

    async def serve(
        self,
        http: HttpRequest,
        body: bytes,
        message: Any,
        send: Send,
        identity: str,
        audience: Audience,
    ) -> None:
        key = http.headers.get("mcp-session-id")
        if key is not None:
            session = self._sessions.get(key)
            if session is None or (
                session.client.session.identity,
                session.client.session.audience,
            ) != (
                identity,
                audience,
            ):
                return await refuse(send, 404, "Session not found. Send initialize again.")
        elif not isinstance(message, dict) or message.get("method") != "initialize":
            return await refuse(send, 400, "Missing session ID. Send initialize first.")
        elif (
            sum(s.client.session.identity == identity for s in self._sessions.values())
            >= MAX_SESSIONS
        ):
            return await refuse(send, 503, f"The limit is {MAX_SESSIONS} open sessions.")
        else:
            opened: asyncio.Future[_HttpSession] = asyncio.get_running_loop().create_future()
            self._tasks.start(self._run(identity, audience, opened))
            session = await opened

        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return unread.pop() if unread else await http.receive()

        try:
            await session.transport.handle_request(http.scope, receive, send)
        finally:
            if session.client.version is None:  # Its initialize was refused.
                await session.transport.terminate()
        return None

    async def end(self, identity: str) -> None:
        """Ends an identity's sessions, with their calls and subscriptions."""
        for session in [
            s for s in self._sessions.values() if s.client.session.identity == identity
        ]:
            await session.transport.terminate()

    async def close(self) -> None:
        await self._tasks.cancel()

    async def _run(
        self, identity: str, audience: Audience, opened: asyncio.Future[_HttpSession]
    ) -> None:
        key, dispatcher = secrets.token_hex(16), self._dispatcher
        transport = StreamableHTTPServerTransport(key, idle_timeout=_IDLE_SECONDS)
        outbox: asyncio.Queue[_Job] = asyncio.Queue()

        def send(message: Json, route: Route) -> None:
            if message.get("method") in EXPENDABLE and outbox.qsize() > _MAX_BACKLOG:
                return
            metadata = ServerMessageMetadata(related_request_id=route.related)
            outbox.put_nowait(partial(outgoing.send, to_sdk(message, metadata)))

        peer = Peer(
            send,
            lambda asked: dispatcher.handle(Request(client, asked.method, asked.params, asked.id)),
            lambda told: dispatcher.notified(client, told.method),
        )
        client = Client(peer, Session(dispatcher.core, identity, audience))
        try:
            async with transport.connect() as (incoming, outgoing):
                writing = self._tasks.start(_write(outbox))
                self._sessions[key] = session = _HttpSession(transport, client)
                opened.set_result(session)
                with (
                    transport.idle_scope or anyio.CancelScope(),
                    contextlib.suppress(anyio.ClosedResourceError),
                ):
                    try:
                        async for item in incoming:
                            if isinstance(item, SessionMessage):
                                _feed(peer, item, outbox)
                    finally:
                        writing.cancel()
        finally:
            self._sessions.pop(key, None)
            peer.close("the session has ended")
            dispatcher.notifications.leave(client)
            await transport.terminate()


def _feed(peer: Peer, item: SessionMessage, outbox: asyncio.Queue[_Job]) -> None:
    message = from_sdk(item)
    peer.feed(message)
    # A cancelled request gets no answer, but its POST has to end all the same.
    unanswered = getattr(item.metadata, "on_request_unanswered", None)
    if unanswered and "method" in message and (task := peer.handling.get(message.get("id", ""))):
        task.add_done_callback(
            lambda done: outbox.put_nowait(unanswered) if done.cancelled() else None
        )


async def _write(outbox: asyncio.Queue[_Job]) -> None:
    with contextlib.suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
        while True:
            await (await outbox.get())()
