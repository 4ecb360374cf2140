"""One client's use of the proxy."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from toolsearch.catalog.names import SEPARATOR
from toolsearch.deferral.view import Audience, View, always_loaded
from toolsearch.protocol.eras import can_answer, result_for, server_request_for
from toolsearch.protocol.messages import INTERNAL_ERROR, METHOD_NOT_FOUND, Json, RpcError
from toolsearch.proxy.calls import pipeline
from toolsearch.proxy.calls.call import CallState, ToolCall
from toolsearch.proxy.calls.resolving import resolve
from toolsearch.proxy.client_memory import ClientMemory
from toolsearch.proxy.core import ProxyCore
from toolsearch.proxy.snapshot import Snapshot

Elicit = Callable[[dict[str, Any]], Awaitable[dict[str, Any]]]
"""Takes the parameters of `elicitation/create`, and returns its result."""
_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Session:
    """What belongs to one client: who it is, what it may see, and what it has been shown."""

    core: ProxyCore
    identity: str = ""
    audience: Audience = field(default_factory=Audience)
    lasting: bool = True
    """False where the next request cannot be told to come from the same client."""
    capabilities: Json = field(default_factory=dict)
    """Those that the client declared for all of its requests."""
    client_name: str = ""
    """What the client calls itself, which nothing vouches for."""
    instructed: frozenset[str] | None = None
    """The servers whose instructions it got at its opening."""
    loaded: dict[str, bool] = field(default_factory=dict)
    """With `load: "list"`, found tools that have joined its list; true once it has read it."""
    _memory: ClientMemory = field(default_factory=ClientMemory)

    @property
    def snapshot(self) -> Snapshot:
        return self.core.snapshot.of(self.identity)

    @property
    def view(self) -> View:
        return self.view_in(self.core.snapshot)

    @property
    def key(self) -> Hashable:
        """What its searches are paired with its calls by."""
        return self if self.lasting else self.identity

    @property
    def memory(self) -> ClientMemory:
        if self.lasting:
            return self._memory
        return self.core.memories.setdefault((self.identity, self.client_name), self._memory)

    def view_in(self, snapshot: Snapshot) -> View:
        return snapshot.of(self.identity).view(self.audience)

    def give_instructions(self) -> str:
        """Returns the proxy's instructions, and notes that searches need not repeat them."""
        view = self.view
        self.instructed = frozenset(view.resident_instructions)
        return view.instructions

    def list_tools(self) -> list[Json]:
        tools = self._tools()
        self.memory.shown = {definition["name"]: definition for definition in tools}
        return tools

    async def ask_again_for(self, names: Iterable[str], capability: str, *, modern: bool) -> None:
        """Lists the servers that these unknown tools or prompts could be from, before a refusal.

        A bare name could be any server's, so it starts none.
        """
        view, core = self.view, self.core
        live = [s.server.name for s in core.pool.supervisors(None, self.identity) if s.running]
        servers = {
            server
            for name in names
            for server in view.servers_for(name) or ([] if SEPARATOR in name else live)
            if server in view.servers and server in core.config.servers
            # A tool that a rule forbids is known well enough.
            if capability != "tools" or not view.servers[server].tools.has_taken(name)
        }
        await core.relisting.for_a_name(servers, self.identity, capability, modern=modern)

    def _tools(self) -> list[Json]:
        view, self.loaded = self.view, dict.fromkeys(self.loaded, True)
        found = [view.tools[n] for n in self.loaded if n in view.tools and n not in view.upfront]
        return [*view.listed, *(always_loaded(view.definition(tool)) for tool in found)]

    async def call(self, call: ToolCall) -> Json:
        """The tool's result, or one with `isError` that says why not. Raises `RpcError`."""
        return await pipeline.run(CallState(self, call, self.view, call.name))

    async def check_name(self, call: ToolCall) -> None:
        """Raises the `Refusal` that the call would get for its name. Nothing runs."""
        state = CallState(self, call, self.view, call.name)
        await resolve(state)
        pipeline.authorize(state)


class LocalCaller:
    """A client inside this process: the command line or a Python program.

    It takes results in the form of the handshake era, and can answer only elicitation.
    """

    modern = passes_input_required = False
    log_level = None

    def __init__(self, session: Session, elicit: Elicit | None = None) -> None:
        self.client, self.identity, self._elicit = session, session.identity, elicit
        self.capabilities: Json = {"elicitation": {}} if elicit else {}

    async def call(self, name: str, arguments: Json | None) -> Json:
        result = await self.client.call(ToolCall(name, arguments, self))
        return result_for(self.modern, "tools/call", result)

    def notify(self, method: str, params: Json) -> None:
        """Progress and log messages have nowhere to go."""

    async def ask(self, method: str, params: Json) -> Json:
        if self._elicit is None or not can_answer(self.capabilities, method, params):
            raise RpcError(METHOD_NOT_FOUND, f"The client does not support this kind of {method}.")
        try:
            answer = await self._elicit(server_request_for(self.modern, method, params))
            if not isinstance(answer, dict):
                raise TypeError(f'elicit returned {answer!r}, not a dict with an "action"')
        except Exception as error:  # The same for a confirmation and a server's form, in any era.
            _log.exception("The user could not be asked.")
            raise RpcError(INTERNAL_ERROR, f"The client failed: {type(error).__name__}.") from None
        return answer
