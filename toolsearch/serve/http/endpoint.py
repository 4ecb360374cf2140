"""`/mcp`: sends each HTTP request to the era that it belongs to."""

import asyncio

from starlette.requests import Request as HttpRequest
from starlette.types import Send

from toolsearch.deferral.view import ViewKey
from toolsearch.protocol.eras import (
    APPS_DECLARED,
    CAPABILITIES_KEY,
    EVERY_QUESTION,
    LEGACY,
    VERSION_KEY,
    shows_apps,
)
from toolsearch.protocol.messages import (
    INVALID_REQUEST,
    PARSE_ERROR,
    TOO_DEEP,
    RpcError,
    decode,
    object_at,
)
from toolsearch.serve.dispatcher import Dispatcher
from toolsearch.serve.http.legacy import LegacySessions
from toolsearch.serve.http.modern import serve_modern
from toolsearch.serve.http.replies import reply


class Endpoint:
    """The Streamable HTTP transport, for clients of both eras."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self.sessions = LegacySessions(dispatcher)
        self._declaring_apps: asyncio.Task[None] | None = None

    async def serve(
        self, http: HttpRequest, body: bytes, send: Send, identity: str, view_key: ViewKey
    ) -> None:
        """The caller has read `body`, and checked Host, Origin and who is asking."""
        message = None
        if http.method == "POST":
            try:
                message, whole = decode(body)
            except ValueError as error:
                return await reply(
                    send, 400, RpcError(PARSE_ERROR, f"Parse error: {error}.").answer(None)
                )
            if not whole:
                return await reply(
                    send, 400, RpcError(INVALID_REQUEST, f"Refused: {TOO_DEEP}.").answer(None)
                )
        version = http.headers.get("mcp-protocol-version")
        params = object_at(message, "params")
        meta = object_at(params, "_meta")
        if shows_apps(object_at(meta, CAPABILITIES_KEY) or object_at(params, "capabilities")):
            await self._declare_apps()
        if VERSION_KEY in meta or (version is not None and version not in LEGACY):
            return await serve_modern(self._dispatcher, http, message, send, identity, view_key)
        return await self.sessions.serve(http, message, send, identity, view_key)

    async def _declare_apps(self) -> None:
        """All clients share one listing, so servers hear of Apps from the first host on."""
        if self._declaring_apps is None:
            core = self._dispatcher.core
            loading = core.registry.load({**EVERY_QUESTION, "extensions": APPS_DECLARED})
            self._declaring_apps = core.tasks.start(loading)
        await asyncio.shield(self._declaring_apps)
