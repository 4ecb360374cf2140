"""Keeps everybody but the user who started the page away from it."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    # Should escaping ever fail, a server's text could still run nothing and fetch nothing.
    "content-security-policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    # With `no-referrer`, our own forms would be sent with `Origin: null`.
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
}


class AccessCheck:
    """Middleware that checks Host, Origin and the token of every request.

    The token stays in the address. A cookie would also be sent to every other port of the machine.
    """

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app, self._token = app, token
        suffix = "" if port == 80 else f":{port}"
        self._hosts = (f"127.0.0.1{suffix}", f"localhost{suffix}")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> PlainTextResponse | None:
        host = ", ".join(request.headers.getlist("host")).lower()
        if host not in self._hosts:
            return PlainTextResponse(f"This page answers only as {self._hosts[0]}.", 421)
        if request.headers.getlist("origin") not in ([], [f"http://{host}"]):
            return PlainTextResponse("Pages of another origin may not use this one.", 403)
        given = request.query_params.get("token", "")
        if not secrets.compare_digest(given.encode(), self._token.encode()):
            return PlainTextResponse(
                "The token is missing or old. Open the address that `toolsearch ui` printed.", 403
            )
        return None
