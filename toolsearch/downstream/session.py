"""One conversation with a server, in one era."""

import asyncio
from collections.abc import Callable

from toolsearch.config.settings import ServerSettings
from toolsearch.downstream.calls import Call, Calls
from toolsearch.downstream.handshake import Handshake, envelope, greet, headers_for
from toolsearch.downstream.logs import ServerLog
from toolsearch.downstream.questions import Questions
from toolsearch.downstream.roles import Host, Link
from toolsearch.protocol.eras import ENVELOPE, LOG_LEVEL_KEY, LOG_LEVELS, bridged
from toolsearch.protocol.messages import Json, RpcError, encode, is_request_id, object_at
from toolsearch.protocol.peer import NO_ROUTE, Incoming, Peer, Route

_SET_LEVEL_SECONDS = 2


class ServerSession:
    handshake: Handshake

    def __init__(
        self,
        server: ServerSettings,
        link: Link,
        log: ServerLog,
        host: Host,
        on_event: Callable[["ServerSession", Incoming], None],
    ) -> None:
        """`on_event` gets the notifications that concern no single call."""
        self.server, self.link, self.log = server, link, log
        self._host, self._on_event = host, on_event
        self.calls = Calls()
        self.questions = Questions(self.calls, host)
        self.peer = Peer(link.send, self.questions.answer, self._on_notification)
        self._log_level: str | None = None
        self.lacks_other_era = False
        """It was greeted in the other era first, and did not follow."""
        self.used = False
        """It has served a client, so it may hold state."""

    @property
    def alive(self) -> bool:
        return not self.link.stale and not self.peer.ended.done()

    @property
    def remote(self) -> bool:
        return self.server.transport != "stdio"

    async def open(self, *, modern: bool, insist: bool) -> None:
        await self.link.open(self.peer)
        self.handshake = await greet(self.peer, self._declared(), modern=modern, insist=insist)
        self.lacks_other_era = self.handshake.modern != modern

    async def close(self) -> None:
        self.peer.close("it was stopped")
        await self.link.close()

    async def request(self, method: str, params: Json | None = None) -> Json:
        """A request of the proxy's own."""
        if self.handshake.modern:
            params = {**(params or {}), "_meta": envelope(self._declared())}
        return await self.peer.request(method, params, route=self._route(method, params or {}))

    async def forward(self, method: str, params: Json, call: Call, schema: Json | None) -> Json:
        """One round of a client's request. `schema` is the tool's, for mirrored headers."""
        request_id = self.peer.new_id()
        meta = {k: v for k, v in object_at(params, "_meta").items() if k not in ENVELOPE}
        # Always a token, so that a long call can show that it is alive even if nobody watches.
        meta["progressToken"] = request_id
        level = call.caller.log_level
        if self.handshake.modern:
            meta |= envelope(bridged(call.caller.capabilities))
            if level or not call.caller.modern:
                meta[LOG_LEVEL_KEY] = level or "info"
        elif level:
            await self.ask_for_logs(level)
        self.used = True
        route = self._route(method, params, schema)
        with self.calls.out(request_id, call):
            params = {**params, "_meta": meta}
            result = await self.peer.request(method, params, route=route, request_id=request_id)
        call.begun = True
        return result

    async def ask_for_logs(self, level: str) -> None:
        """A legacy server has one level for all, so with many clients it only ever goes down."""
        known = self._log_level
        if self.handshake.modern or "logging" not in self.handshake.capabilities or level == known:
            return
        if known and not self._host.sole and LOG_LEVELS.index(level) > LOG_LEVELS.index(known):
            return
        self._log_level = level
        try:
            await asyncio.wait_for(
                self.request("logging/setLevel", {"level": level}), _SET_LEVEL_SECONDS
            )
        except (RpcError, TimeoutError) as error:
            self.log.note(f"logging/setLevel failed: {error}")

    def roots_changed(self) -> None:
        self.questions.roots_missed = False
        if not self.handshake.modern and "roots" in self._declared():
            self.peer.notify("notifications/roots/list_changed")

    def _declared(self) -> Json:
        """A server that several users share must not take on the roots of one."""
        shared = self.server.shared and self._host.sole is None
        return {k: v for k, v in self._host.capabilities.items() if not (shared and k == "roots")}

    def _route(self, method: str, params: Json, schema: Json | None = None) -> Route:
        if not self.remote:
            return NO_ROUTE
        headers = headers_for(self.handshake.version, method)
        if self.handshake.modern:
            from mcp.shared import inbound

            if isinstance(name := params.get(inbound.NAME_BEARING_METHODS.get(method, "")), str):
                headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
            mirrored = inbound.x_mcp_header_map(schema)
            headers |= inbound.mcp_param_headers(mirrored, object_at(params, "arguments"))
        return Route(headers)

    def _on_notification(self, incoming: Incoming) -> None:
        if incoming.method == "notifications/progress":
            token = incoming.params.get("progressToken", "")
            if is_request_id(token) and (call := self.calls.active.get(token)):
                call.progressed()
                call.caller.notify(incoming.method, incoming.params)
        elif incoming.method == "notifications/message":
            self.log.write(encode(incoming.params) + b"\n")
            call = self.calls.owner(incoming.related)
            if caller := call.caller if call else self._host.sole:
                caller.notify(incoming.method, incoming.params)
        elif incoming.method == "notifications/elicitation/complete":
            self.questions.completed(incoming)
        else:
            self._on_event(self, incoming)
