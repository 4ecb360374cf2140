"""A remote MCP server that wants the scope `read` for everything, and `write` to add a note."""

import json

from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer
from starlette.requests import Request
from starlette.responses import JSONResponse

from tests.downstream.oauth.loopback import Loopback


class Notes(Loopback):
    """`authority` is anything with an `origin` and `load_access_token`; None for an open server."""

    def __init__(self, authority, transport="http", *, whoami=False):
        super().__init__()
        self.authority = authority
        self.transport, self.whoami = transport, whoami
        self.url = self.origin + ("/sse" if transport == "sse" else "/mcp")
        self.notes = []

    async def verify_token(self, token):
        return await self.authority.load_access_token(token)

    def app(self):
        protection = self.authority and {
            "token_verifier": self,
            "auth": AuthSettings(
                issuer_url=self.authority.origin,
                resource_server_url=self.url,
                required_scopes=["read"],
                validate_token_resource=True,
            ),
        }
        server = MCPServer("notes", log_level=None, **protection or {})

        @server.tool(description="Say which scopes the caller has.")
        def scopes() -> str:
            token = get_access_token()
            return " ".join(sorted(token.scopes)) if token else "anonymous"

        @server.tool(description="Add a note.")
        def add(note: str) -> str:
            self.notes.append(note)
            return "added"

        if self.whoami:

            @server.tool(description="Say whose account the caller has.")
            def whoami() -> str:
                return get_access_token().subject

        app = server.sse_app() if self.transport == "sse" else server.streamable_http_app()
        return self._guarded(app)

    def _guarded(self, app):
        async def guard(scope, receive, send):
            if scope["type"] != "http":
                return await app(scope, receive, send)
            request = Request(scope, receive)
            unread = [{"type": "http.request", "body": await request.body()}]

            async def replay():
                return unread.pop() if unread else await receive()

            return await (await self._answer_early(request) or app)(scope, replay, send)

        return guard

    async def _answer_early(self, request):
        if not self.authority:
            return None
        if request.url.path.startswith("/.well-known/oauth-protected-resource"):
            # Made afresh each time, so that a test can move the server to another authority.
            issuers = [self.authority.origin]
            return JSONResponse(
                {
                    "resource": self.url,
                    "authorization_servers": issuers,
                    "scopes_supported": ["read"],
                }
            )
        token = await self.verify_token(request.headers.get("authorization", "")[len("Bearer ") :])
        params = json.loads(await request.body() or "{}").get("params") or {}
        if token and params.get("name") == "add" and "write" not in token.scopes:
            challenge = 'Bearer error="insufficient_scope", scope="write"'
            return JSONResponse({}, 403, {"WWW-Authenticate": challenge})
        return None
