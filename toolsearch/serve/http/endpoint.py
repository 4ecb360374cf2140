"""`/mcp`: sends each HTTP request to the era that it belongs to."""

from starlette.requests import Request as HttpRequest
from starlette.types import Send

from toolsearch.deferral.view import Audience
from toolsearch.protocol.eras import APPS_DECLARED, LEGACY, VERSION_KEY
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

DECLARED = {
    "elicitation": {"form": {}, "url": {}},
    "sampling": {"tools": {}},
    "roots": {"listChanged": True},
    "extensions": APPS_DECLARED,
}
"""What legacy servers are told, since one of them serves clients that differ."""


class Endpoint:
    """The Streamable HTTP transport, for clients of both eras."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self.sessions = LegacySessions(dispatcher)

    async def serve(
        self, http: HttpRequest, body: bytes, send: Send, identity: str, audience: Audience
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
        enveloped = VERSION_KEY in object_at(object_at(message, "params"), "_meta")
        if enveloped or (version is not None and version not in LEGACY):
            return await serve_modern(self._dispatcher, http, message, send, identity, audience)
        return await self.sessions.serve(http, message, send, identity, audience)
