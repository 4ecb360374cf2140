"""The ASGI application: the checks that come before `/mcp`."""

import asyncio

from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.types import Receive, Scope, Send

from toolsearch.downstream.roles import INSTANCE, INSTANCE_HEADER
from toolsearch.exposure.view import Audience
from toolsearch.protocol.messages import MAX_MESSAGE_BYTES, TOO_LARGE
from toolsearch.server.http.endpoint import Endpoint
from toolsearch.server.http.replies import refuse
from toolsearch.service.address import Address


class App:
    def __init__(self, endpoint: Endpoint, address: Address, audience: Audience) -> None:
        self._endpoint, self._audience = endpoint, audience
        self.ready = asyncio.Event()
        hosts = [
            f"{host}{port}"
            for host in ("127.0.0.1", "localhost", "[::1]", address.url_host)
            for port in ("", ":*")
        ]
        origins = [f"{scheme}://{host}" for scheme in ("http", "https") for host in hosts]
        settings = TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins)
        self._security = TransportSecurityMiddleware(settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = HttpRequest(scope, receive)
        if http.url.path.rstrip("/") != "/mcp":
            return await refuse(send, 404, "The MCP endpoint is /mcp.")
        if http.headers.get(INSTANCE_HEADER) == INSTANCE:
            return await refuse(send, 508, "This proxy lists itself as a server.")
        if refusal := await self._security.validate_request(http, is_post=http.method == "POST"):
            return await refusal(scope, receive, send)
        body = bytearray()
        try:
            async for chunk in http.stream():
                body += chunk
                if len(body) > MAX_MESSAGE_BYTES:
                    return await refuse(send, 413, f"Refused: {TOO_LARGE}.")
        except ClientDisconnect:
            return await refuse(send, 400, "The request ended early.")
        await self.ready.wait()
        return await self._endpoint.serve(http, bytes(body), send, "", self._audience)
