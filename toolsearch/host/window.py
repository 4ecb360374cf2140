"""One window's conversation with a shared server, as if the process were its own.

The host sends each request under an id of its own, so no window can cancel or answer another's.
"""

import asyncio
from collections.abc import Callable
from typing import Protocol, cast

from toolsearch.downstream.connection import Connection
from toolsearch.downstream.interfaces import ServerFailure
from toolsearch.downstream.session import Handshake, ServerSession
from toolsearch.host.links import Link
from toolsearch.protocol import eras
from toolsearch.protocol.messages import (
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    Json,
    RequestId,
    RpcError,
    decode,
    list_at,
    object_at,
)
from toolsearch.protocol.peer import Incoming, Peer, Route
from toolsearch.protocol.unparsed import parse_rest
from toolsearch.proxy.session import Session
from toolsearch.serve.client import Client, Request
from toolsearch.serve.notifications import Notifications
from toolsearch.serve.suspended_calls import SuspendableCall, SuspendedCalls

_STUCK_SECONDS = 300
"""How long a process may be silent after a cancelled call, before others' calls are refused."""


class Shared(Protocol):
    """What a window needs of its server."""

    connection: Connection
    notifications: Notifications
    has_served: bool

    async def ready(self, request: Request, declared: Json) -> ServerSession: ...


class Window:
    """Answers for the server where its state is per client, and passes on everything else."""

    def __init__(
        self, link: Link, server: Shared, on_leaving: Callable[[], None], *, keeps_era: bool
    ) -> None:
        """A window that `keeps_era` cannot fall back to the legacy era, so it is translated."""
        self._keeps_era, self._suspended = keeps_era, SuspendedCalls()
        self._link, self._server, self._on_leaving = link, server, on_leaving
        self._reached: set[RequestId | None] = set()
        """The unanswered requests that the server may have acted on. Whole once all have ended."""
        self._peer = Peer(self._send, self._answer, lambda _: None)
        self._forwarding: set[asyncio.Task[Json]] = set()
        self._client = Client(self._peer, Session())

    def on_line(self, line: bytes) -> None:
        try:
            message, whole = decode(line)
        except ValueError as error:
            self._peer.refuse(None, RpcError(PARSE_ERROR, f"Parse error: {error}."))
        else:
            self._peer.feed(message, whole=whole)

    def on_close(self) -> None:
        # The cancelled calls are noted first, so that the server is left to finish them.
        self._end("its window has closed", self._on_leaving)

    def lose_server(self, cause: str, recorded: str) -> None:
        """The window sends again whatever has not reached the server, as it would to a child."""
        self._end(cause, lambda: self._link.hang_up(cause, recorded, [*self._reached]))

    def _end(self, cause: str, then: Callable[[], None]) -> None:
        calls = [*self._peer.handling.values(), *self._forwarding]
        self._peer.close(cause)
        self._suspended.close()
        self._server.notifications.leave(self._client)
        asyncio.gather(*calls, return_exceptions=True).add_done_callback(lambda _: then())

    def _send(self, message: Json, route: Route) -> None:
        if not self._peer.ended.done():
            self._link.send(message)

    async def _answer(self, incoming: Incoming) -> Json:
        request = Request(self._client, incoming.method, incoming.params, incoming.id)
        if request.method == "initialize":
            request.session.capabilities = object_at(request.params, "capabilities")
        session = await self._server.ready(request, request.capabilities)
        try:
            return await self._handle(request, session)
        except ServerFailure as failure:
            if request.method != "tools/call":
                raise
            result = {"content": [{"type": "text", "text": str(failure)}], "isError": True}
            return eras.result_for(request.modern, request.method, result)
        except asyncio.CancelledError:
            if request.method in eras.MAY_ASK:
                session.liveness.check(_STUCK_SECONDS)
            raise
        finally:
            request.answered = True
            if not self._peer.ended.done():
                self._reached.discard(request.id)

    async def _handle(self, request: Request, session: ServerSession) -> Json:
        notifications, handshake = self._server.notifications, session.handshake
        match request.modern, request.method:
            case True, _ if not (handshake.modern or self._keeps_era):
                raise RpcError(METHOD_NOT_FOUND, "Method not found", request.method)
            case True, "server/discover" if handshake.modern:
                return await session.ping()
            case True, "server/discover":
                said = {"supportedVersions": [eras.MODERN], **_offer(handshake)}
                return eras.result_for(True, request.method, said)
            case True, "subscriptions/listen":
                return {"resultType": "complete", **await notifications.listen(request)}
            case False, "initialize":
                notifications.legacy.add(self._client)
                return self._introduction(request, handshake)
            case False, "ping":
                await session.ping()
                return {}
            case False, "logging/setLevel":
                await session.ask_for_logs(request.set_log_level())
                return {}
            case False, "resources/subscribe":
                return await notifications.subscribe(request)
            case False, "resources/unsubscribe":
                return await notifications.unsubscribe(request)
        self._server.has_served |= not request.method.endswith("/list")
        if request.modern == handshake.modern:
            request.passes_input_required = request.modern
            result = await self._forward(request, request)
        else:
            result = await self._translate(request)
        version = None if request.modern else self._client.version
        return eras.content_for(version, request.method, result) if version else result

    async def _forward(self, request: Request, caller: Request | SuspendableCall) -> Json:
        def on_sent() -> None:
            # A suspended call has gone on under the id of a later request.
            self._reached.add(
                (caller.request if isinstance(caller, SuspendableCall) else request).id
            )

        task = cast(asyncio.Task[Json], asyncio.current_task())
        self._forwarding.add(task)
        try:
            connection = self._server.connection
            return await connection.request(request.method, request.params, caller, on_sent=on_sent)
        finally:
            self._forwarding.discard(task)

    async def _translate(self, request: Request) -> Json:
        """For a window whose era is not the one in which an earlier window started the server."""
        try:
            if request.modern and request.method in eras.MAY_ASK:
                result = await self._suspended.run(request, self._forward)
            else:
                result = await self._forward(request, request)
        except RpcError as error:
            raise eras.error_for(request.modern, error) from None
        parse_rest(result)
        if request.method == "tools/list":
            tools = (tool for tool in list_at(result, "tools") if isinstance(tool, dict))
            result["tools"] = [eras.tool_for(request.modern, tool) for tool in tools]
        return eras.result_for(request.modern, request.method, result)

    def _introduction(self, request: Request, handshake: Handshake) -> Json:
        asked, newest = (
            request.params.get("protocolVersion"),
            min(handshake.version, eras.LEGACY[-1]),
        )
        self._client.version = version = min(asked, newest) if asked in eras.LEGACY else newest
        said = handshake.result
        if handshake.modern:
            about = object_at(said, "_meta").get(eras.SERVER_KEY) or eras.OURSELVES
            said = {"serverInfo": about, **_offer(handshake)}
        return {**said, "protocolVersion": version}


def _offer(handshake: Handshake) -> Json:
    """The part of a handshake that both eras have."""
    return {k: v for k, v in handshake.result.items() if k in ("capabilities", "instructions")}
