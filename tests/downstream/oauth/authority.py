"""An authorization server on loopback: the SDK's endpoints, over records that a test can reach.

The SDK checks clients, redirect URIs, scopes and PKCE. A refresh token works once, and its user
consents at once unless told to decline.
"""

import secrets
import time

from mcp.server.auth import provider
from mcp.server.auth.handlers.token import TokenHandler
from mcp.server.auth.middleware.client_auth import AuthenticationError, ClientAuthenticator
from mcp.server.auth.routes import create_auth_routes
from mcp.server.auth.settings import ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyHttpUrl
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from tests.downstream.oauth.loopback import Loopback


class Authority(Loopback):
    def __init__(self, *, registration=True):
        super().__init__()
        self.registration = registration
        self.lifetime = 3600
        self.declines = False
        self.person = "user"
        """Who consents next."""
        self.unavailable = False
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.grants = []
        self.secrets = []
        self.token_requests = 0

    def app(self):
        routes = create_auth_routes(
            self,
            AnyHttpUrl(self.origin),
            client_registration_options=ClientRegistrationOptions(enabled=self.registration),
            revocation_options=RevocationOptions(enabled=True),
        )
        [stock] = [route for route in routes if route.path == "/token"]
        routes.remove(stock)
        handler = TokenHandler(self, ClientAuthenticator(self))

        async def token(request):
            self.token_requests += 1
            if self.unavailable:
                return JSONResponse({"error": "temporarily_unavailable"}, 503)
            if (await request.form())["grant_type"] == "client_credentials":
                return await self._client_credentials(request)
            return await handler.handle(request)

        return Starlette(routes=[*routes, Route("/token", token, methods=["POST"])])

    def enrol(self, client_id, secret, redirect_uri="http://localhost/unused"):
        self.secrets.append(secret)
        self.clients[client_id] = OAuthClientInformationFull(
            client_id=client_id,
            client_secret=secret,
            redirect_uris=[redirect_uri],
            token_endpoint_auth_method="client_secret_basic",
            scope="read write",
        )

    def wait_until_expired(self):
        """Let the clock pass every access token's end, for the client as well as for us."""
        end = max(token.expires_at for token in self.access.values()) + 1
        time.sleep(max(0, end - time.time()))

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if self.declines:
            raise provider.AuthorizeError("access_denied")
        code = secrets.token_urlsafe()
        self.codes[code] = provider.AuthorizationCode(
            code=code,
            client_id=client.client_id,
            expires_at=time.time() + 600,
            subject=self.person,
            **params.model_dump(exclude={"state"}),
        )
        back = str(params.redirect_uri)
        return provider.construct_redirect_uri(back, code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, code):
        return self._issue("authorization_code", client, code.scopes, code.resource, code.subject)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        del self.refresh[refresh_token.token]
        resource, subject = refresh_token.resource, refresh_token.subject
        return self._issue("refresh_token", client, scopes, resource, subject)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        for tokens in (self.access, self.refresh):
            for key in [key for key, held in tokens.items() if held.client_id == token.client_id]:
                del tokens[key]

    async def _client_credentials(self, request):
        """The one grant that the SDK's token endpoint lacks."""
        try:
            client = await ClientAuthenticator(self).authenticate_request(request)
        except AuthenticationError:
            return JSONResponse({"error": "invalid_client"}, 401)
        form = await request.form()
        scopes = form.get("scope", "read").split()
        issued = self._issue("client_credentials", client, scopes, form["resource"])
        return JSONResponse(issued.model_dump(exclude={"refresh_token"}))

    def _issue(self, grant, client, scopes, resource, subject=None):
        access, refresh = secrets.token_urlsafe(), secrets.token_urlsafe()
        owner = {"client_id": client.client_id, "scopes": scopes, "resource": resource}
        owner["subject"] = subject
        end = int(time.time()) + self.lifetime
        self.access[access] = provider.AccessToken(token=access, expires_at=end, **owner)
        self.refresh[refresh] = provider.RefreshToken(token=refresh, **owner)
        self.grants.append(grant)
        self.secrets += [access, refresh]
        return OAuthToken(
            access_token=access,
            refresh_token=refresh,
            expires_in=self.lifetime,
            scope=" ".join(scopes),
        )
