"""Answers a client's requests, in either era, whatever carried them."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from cachetools import LRUCache

from toolsearch.protocol.eras import (
    APPS,
    CAPABILITIES_KEY,
    CLIENT_KEY,
    LEGACY,
    MODERN,
    OURSELVES,
    VERSION_KEY,
    check_envelope,
    content_for,
    error_for,
    result_for,
)
from toolsearch.protocol.messages import (
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    Json,
    RpcError,
    object_at,
)
from toolsearch.proxy.calls.call import ToolCall
from toolsearch.proxy.core import ProxyCore
from toolsearch.proxy.session import ClientMemory, Session
from toolsearch.serve.client import Client, Request
from toolsearch.serve.forwarding import Forwarding
from toolsearch.serve.list_changes import ListChanges
from toolsearch.serve.notifications import Notifications
from toolsearch.serve.suspended_calls import SuspendableCall, SuspendedCalls

_CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}
_MAX_CLIENT_NAME = 100
_MAX_CLIENTS = 10_000
_Handler = Callable[[Request], Awaitable[Json]]
_Asking = Callable[[Request, Request | SuspendableCall], Coroutine[Any, Any, Json]]


class Dispatcher:
    """Routes each MCP method to its handler, and words the answer in the client's era."""

    def __init__(self, core: ProxyCore) -> None:
        self.core = core
        forwarding = Forwarding(core.registry, core.pipeline.links)
        self.notifications = Notifications(forwarding.subscribe)
        self.suspended = SuspendedCalls()
        self._memories: LRUCache[tuple[str, str], ClientMemory] = LRUCache(_MAX_CLIENTS)
        core.registry.on_snapshot.append(ListChanges(forwarding, self.notifications).on_snapshot)
        both: dict[str, _Handler] = {
            "tools/list": forwarding.list_tools,
            "tools/call": self._may_ask(self._call_tool),
            "prompts/list": forwarding.list_prompts,
            "prompts/get": self._may_ask(forwarding.get_prompt),
            "resources/list": forwarding.list_resources,
            "resources/templates/list": forwarding.list_templates,
            "resources/read": self._may_ask(forwarding.read_resource),
            "completion/complete": forwarding.complete,
        }
        self._modern = both | {
            "server/discover": self._discover,
            "subscriptions/listen": self.notifications.listen,
        }
        self._legacy = both | {
            "initialize": self._initialize,
            "ping": self._ping,
            "logging/setLevel": self._set_level,
            "resources/subscribe": self.notifications.subscribe,
            "resources/unsubscribe": self.notifications.unsubscribe,
        }

    async def handle(self, request: Request) -> Json:
        """The result. Raises `RpcError`, or `ToolsearchError` for a server that failed."""
        try:
            if request.modern or (
                request.client.version is None and CAPABILITIES_KEY in request.meta
            ):
                check_envelope(request.meta)
            if request.modern:
                self._recognize(request.session, _name_in(object_at(request.meta, CLIENT_KEY)))
            handler = (self._modern if request.modern else self._legacy).get(request.method)
            if handler is None:
                raise RpcError(METHOD_NOT_FOUND, "Method not found", request.method)
            if not (
                request.modern or request.client.version or request.method in ("initialize", "ping")
            ):
                raise RpcError(INVALID_PARAMS, f"Send initialize first, or {VERSION_KEY} in _meta.")
            if request.method.endswith("/list") and request.params.get("cursor"):
                raise RpcError(INVALID_PARAMS, "Invalid cursor: every list comes in one page.")
            if waiting := self.core.registry.personal.prepare(request.session, request):
                await waiting
            await self.core.registry.note_used_servers(request.session)
            result = result_for(request.modern, request.method, await handler(request))
            version = None if request.modern else request.client.version
            return content_for(version, request.method, result) if version else result
        except RpcError as error:
            raise error_for(request.modern, error) from None
        finally:
            request.answered = True

    def notified(self, client: Client, method: str) -> None:
        if method == "notifications/initialized":
            client.initialized.set()
        elif method == "notifications/roots/list_changed":
            for supervisor in self.core.pool.supervisors(None, client.session.identity):
                if supervisor.session is not None:
                    supervisor.session.roots_changed()

    def _recognize(self, session: Session, name: str) -> None:
        """A client with no session is known only by its identity and the name that it gives."""
        session.client_name = name
        if not session.stateful:
            session.memory = self._memories.setdefault((session.identity, name), session.memory)

    def _introduction(self, session: Session) -> Json:
        view = self.core.registry.view_of(session)
        offered = {name: how for name, how in _CAPABILITIES.items() if view.offers(name)}
        return {
            "capabilities": offered | ({"extensions": {APPS: {}}} if view.limits.apps else {}),
            "instructions": session.give_instructions(view),
        }

    def _may_ask(self, handler: _Asking) -> _Handler:
        return lambda r: self.suspended.run(r, handler) if r.modern else handler(r, r)

    async def _initialize(self, request: Request) -> Json:
        client, asked = request.client, request.params.get("protocolVersion")
        client.version = asked if asked in LEGACY else LEGACY[-1]
        request.session.capabilities = object_at(request.params, "capabilities")
        request.session.client_name = _name_in(object_at(request.params, "clientInfo"))
        self.notifications.legacy.add(client)
        ours = {"protocolVersion": client.version, "serverInfo": OURSELVES}
        return ours | self._introduction(request.session)

    async def _discover(self, request: Request) -> Json:
        return {"supportedVersions": [MODERN], **self._introduction(request.session)}

    async def _ping(self, request: Request) -> Json:
        return {}

    async def _call_tool(self, request: Request, caller: Request | SuspendableCall) -> Json:
        name, arguments = request.text("name"), request.params.get("arguments")
        return await self.core.pipeline.run(
            request.session, ToolCall(name, arguments, caller, request.params)
        )

    async def _set_level(self, request: Request) -> Json:
        level = request.set_log_level()
        for supervisor in self.core.pool.supervisors(None, request.session.identity):
            if supervisor.session is not None:
                supervisor.tasks.start(supervisor.session.ask_for_logs(level))
        return {}


def _name_in(client_info: Json) -> str:
    name = client_info.get("name")
    return name[:_MAX_CLIENT_NAME] if isinstance(name, str) else ""
