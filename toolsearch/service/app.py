"""The ASGI application: the pages for operators, and the checks that come before `/mcp`."""

import asyncio
import logging
from urllib.parse import urlsplit

from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from toolsearch.downstream.roles import INSTANCE, INSTANCE_HEADER
from toolsearch.exposure.view import Audience
from toolsearch.runtime.snapshot import Snapshot
from toolsearch.server.front import Front
from toolsearch.server.http.endpoint import Endpoint
from toolsearch.server.http.replies import refuse
from toolsearch.service import oidc
from toolsearch.service.address import Address
from toolsearch.service.denial import Denial
from toolsearch.service.gate import Badge, Gate
from toolsearch.service.hosts import check_hosts
from toolsearch.service.issuer_keys import well_known
from toolsearch.service.limits import Rates, read_body
from toolsearch.service.logs import log_call, log_denial
from toolsearch.service.metrics import Metrics
from toolsearch.service.visits import Visits

_log = logging.getLogger(__name__)


class _Reply:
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
    def __init__(self, front: Front, address: Address, audience: Audience) -> None:
        self.front, self._address = front, address
        self.endpoint, self.visits = Endpoint(front), Visits()
        self.gate = Gate(front.runtime.config.settings.service, audience)
        self.ready = asyncio.Event()
        self.draining = False
        self._rates, self._metrics = Rates(), Metrics(front.runtime, self.visits)
        self._admitted: dict[tuple[str, Audience], Badge] = {}
        """The latest badge of each who may have left sessions and processes behind."""
        front.calling.observers += [log_call, self._metrics.count_call]
        front.runtime.on_snapshot.append(self._follow)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].rstrip("/")
        if path == "/mcp":
            return await self._serve(HttpRequest(scope, receive), _Reply(send))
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
        if issuer := self.gate.settings.oidc:
            own = urlsplit(well_known(issuer.resource, oidc.METADATA)).path
            if path in (own, f"/.well-known/{oidc.METADATA}"):
                return JSONResponse(oidc.metadata(issuer))
        return None

    async def _serve(self, http: HttpRequest, reply: _Reply) -> None:
        gate, identity = self.gate, ""
        try:
            if http.headers.get(INSTANCE_HEADER) == INSTANCE:
                raise Denial(508, "This proxy lists itself as a server.")
            check_hosts(http.headers, self._address, gate.settings, guarded=gate.guarded)
            badge = await gate.admit(http.headers)
            identity = badge.identity
            self._admitted[identity, badge.audience] = badge
            self._rates.spend(identity, gate.settings.requests_per_minute)
            # A modern request whose header and body differ on the method is refused further in.
            listens = (
                http.method == "GET" or http.headers.get("mcp-method") == "subscriptions/listen"
            )
            async with self.visits.open(badge, gate.invalid("has expired"), is_stream=listens):
                await self._pass_on(http, reply, badge)
        except Denial as denial:
            log_denial(denial, identity)
            await reply.deny(denial)
        finally:
            if reply.status is not None:
                self._metrics.count_response(reply.status)

    async def _pass_on(self, http: HttpRequest, reply: _Reply, badge: Badge) -> None:
        kind = http.headers.get("content-type", "").lower()
        if http.method == "POST" and not kind.startswith("application/json"):
            raise Denial(400, "Invalid Content-Type header. Send application/json.")
        body = await read_body(http, self.gate.settings, guarded=self.gate.guarded)
        await self.ready.wait()
        await self.endpoint.serve(http, body, reply, badge.identity, badge.audience)

    def _follow(self, _: Snapshot, new: Snapshot) -> None:
        """Tokens change in the same step as the profiles that they name."""
        gate, settings = self.gate, new.config.settings.service
        if settings == gate.settings:
            return
        gate.reconfigure(settings)
        for problem in settings.problems:
            _log.warning("Left out: %s", problem)
        if gate.guarded and not (settings.tokens or settings.oidc):
            _log.warning("The config has no token and no issuer, so every request is refused.")
        for visit in self.visits:
            if not gate.honours(visit.badge):
                visit.cut(gate.invalid("was withdrawn, or given another profile"))
        before = {identity for identity, _ in self._admitted}
        self._admitted = {k: badge for k, badge in self._admitted.items() if gate.honours(badge)}
        for identity in before - {identity for identity, _ in self._admitted}:
            self._dismiss(identity)

    def _dismiss(self, identity: str) -> None:
        """Its sessions may still have calls running, and its processes count against the cap."""
        runtime = self.front.runtime
        runtime.tasks.start(self.endpoint.sessions.end(identity))
        for supervisor in runtime.pool.supervisors(identity=identity):
            if not supervisor.server.shared:
                supervisor.retire()
