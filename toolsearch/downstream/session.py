"""One conversation with a server. What differs between the eras on the wire is settled here."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from toolsearch.config.settings import ServerSettings
from toolsearch.downstream.interfaces import ProxyCallbacks, ServerRun, Transport
from toolsearch.downstream.liveness import Liveness
from toolsearch.downstream.logs import ServerLog
from toolsearch.downstream.server_requests import Call, ServerRequests
from toolsearch.downstream.tasks import Tasks
from toolsearch.downstream.timing import Deadline
from toolsearch.protocol import eras
from toolsearch.protocol.messages import (
    Json,
    RpcError,
    encode,
    is_request_id,
    object_at,
)
from toolsearch.protocol.peer import Delivery, Incoming, Peer, Route
from toolsearch.protocol.unparsed import parse_rest

_SET_LEVEL_SECONDS = 2


@dataclass(frozen=True)
class Handshake:
    """What a server said of itself when the session opened."""

    version: str
    capabilities: Json
    instructions: str
    result: Json
    """The whole answer."""

    @property
    def modern(self) -> bool:
        return self.version == eras.MODERN


def envelope(capabilities: Json) -> Json:
    """The `_meta` that every modern request carries."""
    ours = {eras.VERSION_KEY: eras.MODERN, eras.CLIENT_KEY: eras.OURSELVES}
    return {**ours, eras.CAPABILITIES_KEY: capabilities}


def route_for(version: str, method: str) -> Route:
    named = {"mcp-method": method} if version == eras.MODERN else {}
    return Route({"mcp-protocol-version": version, **named})


class Hooks(NamedTuple):
    """What a session tells its supervisor."""

    notified: Callable[["ServerSession", Incoming], None]
    """A notification came that concerns no single call."""
    missed: Callable[["ServerSession"], None]
    """Notifications may have been lost."""
    ended: Callable[["ServerSession", str], None]
    """It can take no more calls, for this cause."""
    unused: Callable[["ServerSession"], None]
    """It is retired and its last call has ended, so it can be closed."""


class ServerSession:
    """One run of a local server, or one MCP session with a remote one."""

    handshake: Handshake

    def __init__(
        self,
        server: ServerSettings,
        transport: Transport,
        log: ServerLog,
        proxy: ProxyCallbacks,
        hooks: Hooks,
    ) -> None:
        self.server, self.transport, self.log = server, transport, log
        self._proxy, self._hooks = proxy, hooks
        self.server_requests = ServerRequests(proxy, server.name)
        self.peer = Peer(transport.send, self.server_requests.answer, self._on_notification)
        self.tasks = Tasks()
        """Work that ends with the session."""
        self.users, self.retired = 0, False
        self.fresh_until: dict[str, float] = {}
        """By capability, when the `ttlMs` of its lists runs out."""
        self.liveness, self.run = Liveness(self), ServerRun()
        self._log_level: str | None = None
        self.has_listed_resources = False
        """Its last try succeeded. Otherwise its listing has the resources of an earlier one."""
        self.lacks_other_era = False
        """The server was offered the other era first, and did not take it."""
        self.used = False
        """It has served a client, so it may hold state."""

    @property
    def alive(self) -> bool:
        return not self.transport.stale and not self.peer.ended.done()

    @property
    def remote(self) -> bool:
        return self.server.transport != "stdio"

    @property
    def mirrors_headers(self) -> bool:
        """Whether a call repeats its name, and the arguments that its schema marks, in headers."""
        return self.remote and self.handshake.modern

    @property
    def declared(self) -> Json:
        """The client's capabilities. A server that several users share gets nobody's roots."""
        shared = self.server.serves_everyone and self._proxy.only_client is None
        return {k: v for k, v in self._proxy.capabilities.items() if not (shared and k == "roots")}

    def __enter__(self) -> None:
        """A call uses it, so it is not closed before the block ends."""
        self.users += 1

    def __exit__(self, *_: object) -> None:
        self.users -= 1
        if self.retired:
            self.retire()

    def retire(self) -> None:
        """Has it closed as soon as no call uses it."""
        self.retired = True
        if not self.users:
            self._hooks.unused(self)

    def lost(self, cause: str) -> None:
        self.transport.stale = True
        self._hooks.ended(self, cause)

    def missed(self) -> None:
        self._hooks.missed(self)

    async def ping(self) -> Json:
        return await self.request("server/discover" if self.handshake.modern else "ping")

    async def close(self) -> None:
        self.peer.close("it was stopped")
        await self.transport.close()
        await self.tasks.cancel()

    async def request(self, method: str, params: Json | None = None) -> Json:
        """A request of the proxy's own. The caller sets its deadline."""
        if self.handshake.modern:
            params = {**(params or {}), "_meta": envelope(self.declared)}
        return await self.peer.request(method, params, route=Route(self._headers(method, params)))

    async def forward(self, method: str, params: Json, call: Call, schema: Json | None) -> Json:
        """One round of a client's request. `schema` is the tool's, for mirrored headers."""
        await self.liveness.admit(call)
        request_id = self.peer.new_id()
        meta = {k: v for k, v in object_at(params, "_meta").items() if k not in eras.ENVELOPE}
        # Always a token, so that a long call can show that it is alive even if nobody watches.
        meta["progressToken"] = request_id
        level = call.caller.log_level
        if self.handshake.modern:
            meta |= envelope(eras.bridged(call.caller.capabilities))
            if level or not call.caller.modern:
                meta[eras.LOG_LEVEL_KEY] = level or "info"
        elif level:
            await self.ask_for_logs(level)
        self.used = True
        call.rounds.append(delivery := Delivery(sent=False))
        route = Route(self._headers(method, params, schema), delivery=delivery)
        params = {**params, "_meta": meta}
        self.server_requests.calls[request_id] = call
        self.server_requests.identities.add(call.caller.identity)
        try:
            result = await self.peer.request(method, params, route=route, request_id=request_id)
        except asyncio.CancelledError:
            self.server_requests.cancelled(call)
            if delivery.sent:
                self.liveness.abandoned(call)
            raise
        finally:
            del self.server_requests.calls[request_id]
        self.liveness.answered(request_id)
        if method not in ("tools/call", "tasks/result"):
            parse_rest(result)  # Only a tool's result may be paged unparsed.
        return result

    async def ask_for_logs(self, level: str) -> None:
        """A legacy server has one log level, so with many clients the most verbose one wins."""
        known = self._log_level
        if self.handshake.modern or "logging" not in self.handshake.capabilities or level == known:
            return
        if known and not self._proxy.only_client and eras.is_wanted(level, known):
            return
        self._log_level = level
        try:
            async with Deadline(_SET_LEVEL_SECONDS):
                await self.request("logging/setLevel", {"level": level})
        except (RpcError, TimeoutError) as error:
            self.log.note(f"logging/setLevel failed: {error}")

    def roots_changed(self) -> None:
        self.server_requests.roots_missed = False
        if not self.handshake.modern and "roots" in self.declared:
            self.peer.notify("notifications/roots/list_changed")

    def _headers(
        self, method: str, params: Json | None, schema: Json | None = None
    ) -> dict[str, str] | None:
        if not self.remote:
            return None
        params = params or {}
        headers = dict(route_for(self.handshake.version, method).headers or {})
        if self.mirrors_headers:
            from mcp.shared import inbound

            if isinstance(name := params.get(inbound.NAME_BEARING_METHODS.get(method, "")), str):
                headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
            mirrored = inbound.x_mcp_header_map(schema)
            headers |= inbound.mcp_param_headers(mirrored, object_at(params, "arguments"))
        return headers

    def _on_notification(self, incoming: Incoming) -> None:
        if incoming.method == "notifications/progress":
            token = incoming.params.get("progressToken", "")
            if is_request_id(token) and (call := self.server_requests.calls.get(token)):
                call.reports_progress = True
                call.progressed()
                call.caller.notify(incoming.method, incoming.params)
        elif incoming.method == "notifications/message":
            self.log.write(encode(incoming.params) + b"\n")
            call = self.server_requests.owner(incoming.related)
            if caller := call.caller if call else self._proxy.only_client:
                caller.notify(incoming.method, incoming.params)
        elif incoming.method == "notifications/elicitation/complete":
            self.server_requests.completed(incoming)
        else:
            self._hooks.notified(self, incoming)
