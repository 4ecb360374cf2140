"""The ASGI application: the pages for operators, and the checks that come before `/mcp`."""

import asyncio
import importlib
import logging
from urllib.parse import urlsplit

from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from toolsearch.config.environment import SECRET_KEY
from toolsearch.deferral.view import ViewKey
from toolsearch.downstream.interfaces import INSTANCE, INSTANCE_HEADER
from toolsearch.proxy.servers.logins import ServiceLogins
from toolsearch.proxy.snapshot import Snapshot
from toolsearch.serve.dispatcher import Dispatcher
from toolsearch.serve.http import oidc, replies
from toolsearch.serve.http.address import Address, check_hosts, public_url
from toolsearch.serve.http.auth import Authenticator, Principal
from toolsearch.serve.http.endpoint import Endpoint
from toolsearch.serve.http.issuer_keys import well_known
from toolsearch.serve.http.limits import OpenRequests, RateLimiter, read_body
from toolsearch.serve.http.logs import log_call, log_denial
from toolsearch.serve.http.metrics import Metrics
from toolsearch.serve.http.replies import Denial, refuse
from toolsearch.serve.process import LogWriter

_LOGIN_ROUTES = ("/mcp/login", "/mcp/login/finish", "/mcp/logout")
_log = logging.getLogger(__name__)


class _Response:
    """A `Send` that knows how far the response has got."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self.status: int | None = None
        self._ended = False

    async def __call__(self, message: Message) -> None:
        await self._send(message)
        if message["type"] == "http.response.start":
            self.status = message["status"]
        else:
            self._ended = not message.get("more_body")

    async def deny(self, denial: Denial) -> None:
        if self.status is None:
            await refuse(self, denial.status, str(denial), denial.headers)
        elif not self._ended:
            await self({"type": "http.response.body"})


class App:
    """Routes each request, and checks its host, token, rate and size before `/mcp` sees it."""

    def __init__(
        self, dispatcher: Dispatcher, address: Address, auth: Authenticator, log: LogWriter
    ) -> None:
        self.dispatcher, self._address, self.auth = dispatcher, address, auth
        self.endpoint, self.requests = Endpoint(dispatcher), OpenRequests()
        registry = dispatcher.core.registry
        secret = registry.config.environment.variables.get(SECRET_KEY, "")
        self.logins = registry.logins = ServiceLogins(
            registry.storage.store.database, secret, registry.personal.renew
        )
        self._configured = dispatcher.core.config.settings.service
        self.ready = asyncio.Event()
        self.draining = False
        self._rates, self._metrics = RateLimiter(), Metrics(dispatcher.core, self.requests, log)
        self._principals: dict[tuple[str, ViewKey], Principal] = {}
        """Who has been here, and so may have sessions and processes to end if its token goes."""
        dispatcher.core.pipeline.recorders += [log_call, self._metrics.count_call]
        dispatcher.core.registry.on_snapshot.append(self._reconfigure)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].rstrip("/")
        if path == "/mcp" or path in _LOGIN_ROUTES:
            return await self._serve(HttpRequest(scope, receive), _Response(send))
        if (page := self._page(path)) is None:
            return await refuse(send, 404, "The MCP endpoint is /mcp.")
        if scope["method"] not in ("GET", "HEAD"):
            return await refuse(send, 405, "This page takes only GET.", {"allow": "GET, HEAD"})
        return await page(scope, receive, send)

    def _page(self, path: str) -> Response | None:
        if path == "/healthz":
            return JSONResponse({"status": "ok"})
        if path == "/readyz":
            # Not the database: with it down every replica would leave, though all can serve.
            state = "draining" if self.draining else "ok" if self.ready.is_set() else "starting"
            return JSONResponse({"status": state}, 200 if state == "ok" else 503)
        if path == "/metrics":
            return self._metrics.page()
        if issuer := self.auth.settings.oidc:
            own = urlsplit(well_known(issuer.resource, oidc.METADATA)).path
            if path in (own, f"/.well-known/{oidc.METADATA}"):
                return JSONResponse(oidc.metadata(issuer))
        return None

    async def _serve(self, http: HttpRequest, reply: _Response) -> None:
        auth, identity = self.auth, ""
        try:
            if http.headers.get(INSTANCE_HEADER) == INSTANCE:
                raise Denial(508, "This proxy lists itself as a server.")
            check_hosts(http.headers, self._address, auth.settings)
            principal = await auth.authenticate(http.headers)
            identity = principal.identity
            self._principals[identity, principal.view_key] = principal
            if url := public_url(http.headers, auth.settings):
                self.logins.urls[identity] = url
            self._rates.spend(identity, auth.settings.requests_per_minute)
            # A modern request whose header and body differ on the method is refused further in.
            listens = (
                http.method == "GET" or http.headers.get("mcp-method") == "subscriptions/listen"
            )
            async with self.requests.open(
                principal, lambda: auth.invalid("has expired"), is_stream=listens
            ):
                await self._pass_on(http, reply, principal)
        except Denial as denial:
            log_denial(denial, identity)
            await reply.deny(denial)
        except asyncio.CancelledError:
            if not self.draining:  # Otherwise it is the end of a stream that nobody reads.
                raise
        except Exception as error:
            _log.exception("A request failed unexpectedly.")
            await reply.deny(
                Denial(500, f"toolsearch failed unexpectedly: {type(error).__name__}.")
            )
        finally:
            if reply.status is not None:
                self._metrics.count_response(reply.status)

    async def _pass_on(self, http: HttpRequest, reply: _Response, principal: Principal) -> None:
        kind = http.headers.get("content-type", "").lower()
        if http.method == "POST" and not kind.startswith("application/json"):
            raise Denial(400, "Invalid Content-Type header. Send application/json.")
        body = await read_body(http, self.auth.settings)
        await self.ready.wait()
        if (path := http.scope["path"].rstrip("/")) in _LOGIN_ROUTES:
            return await self._serve_login(path, http.method, body, reply, principal)
        return await self.endpoint.serve(http, body, reply, principal.identity, principal.view_key)

    async def _serve_login(
        self, path: str, method: str, body: bytes, send: Send, principal: Principal
    ) -> None:
        if method != "POST":
            raise Denial(405, "This route takes only POST.", {"allow": "POST"})
        # The SDK takes a second to load, and a service with no remote server never needs it.
        await asyncio.to_thread(importlib.import_module, "toolsearch.serve.http.logins")
        from toolsearch.serve.http.logins import answer

        registry = self.dispatcher.core.registry
        await replies.reply(send, 200, await answer(path, body, principal, registry, self.logins))

    def _reconfigure(self, _: Snapshot, new: Snapshot) -> None:
        """Tokens change in the same step as the profiles that they name."""
        auth, settings = self.auth, new.config.settings.service
        if settings == self._configured:
            return
        self._configured = settings
        auth.reconfigure(settings)
        for problem in settings.problems:
            _log.warning("Left out: %s", problem)
        self.logins.warn_of_removed_tokens(settings)
        if auth.settings.needs_token and not (settings.tokens or settings.oidc):
            _log.warning("The config has no token and no issuer, so every request is refused.")
        for request in self.requests:
            if not auth.still_accepts(request.principal):
                request.cut(auth.invalid("was withdrawn, or given another profile"))
        before = {identity for identity, _ in self._principals}
        self._principals = {
            k: principal
            for k, principal in self._principals.items()
            if auth.still_accepts(principal)
        }
        for identity in before - {identity for identity, _ in self._principals}:
            self._end_identity(identity)

    def _end_identity(self, identity: str) -> None:
        """Its sessions may still have calls running, and its processes count against the cap."""
        core = self.dispatcher.core
        self.endpoint.sessions.end(identity)
        core.registry.personal.forget(identity)
        for supervisor in core.pool.supervisors(identity=identity):
            if not supervisor.server.serves_everyone:
                supervisor.retire()
