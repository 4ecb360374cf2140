"""What belongs to one client. It is plain data: nothing here reaches a server."""

import time
from collections.abc import Hashable
from dataclasses import dataclass, field

from toolsearch.deferral.view import View, ViewKey, always_loaded
from toolsearch.downstream.interfaces import ServerRun
from toolsearch.protocol.messages import Json

SHELL = "shell"
"""The client name of the command line, behind which there is no model."""


class ClientMemory:
    """What a client believes of its servers, so that no call runs on a false belief.

    Without the proxy a client sees its server die. With it, `truncate` could follow `use staging`
    on a new process, which knows nothing of the first call.
    """

    def __init__(self) -> None:
        self.shown: dict[str, Json] = {}
        """By name, the last list of tools that the client read. Its approvals rest on them."""
        self._runs: dict[str, ServerRun] = {}
        self._told_at: dict[str, float] = {}

    def answered(self, server: str, run: ServerRun) -> None:
        if not self.has_lost(server):
            self._runs[server] = run

    def has_lost(self, server: str) -> bool:
        """Whether the process that it has called has died, and it has not been told."""
        return server in self._runs and self._runs[server].died

    def report_loss(self, server: str, call_began: float) -> bool:
        """Whether a call was made before the client could know that its process had died."""
        if self.has_lost(server):
            del self._runs[server]
            self._told_at[server] = time.perf_counter()
        return call_began <= self._told_at.get(server, 0)


@dataclass(eq=False)
class Session:
    """Who a client is, what it may see, and what it has been shown."""

    identity: str = ""
    view_key: ViewKey = field(default_factory=ViewKey)
    stateful: bool = True
    """False where the next request cannot be told to come from the same client."""
    capabilities: Json = field(default_factory=dict)
    """Those that the client declared for all of its requests."""
    client_name: str = ""
    """What the client calls itself, which nothing vouches for."""
    instructed: frozenset[str] | None = None
    """The servers whose instructions the client got in its handshake."""
    servers_first: tuple[str, ...] | None = None
    """Those that the user calls most, which its resident text names first; None until read."""
    loaded: dict[str, bool] = field(default_factory=dict)
    """With `load: "list"`, the tools that searches added to the list; true once it was read."""
    memory: ClientMemory = field(default_factory=ClientMemory)

    @property
    def key(self) -> Hashable:
        """A search and a call with the same key are taken to be from one conversation."""
        return self if self.stateful else self.identity

    def give_instructions(self, view: View) -> str:
        """Returns the proxy's instructions, and notes that searches need not repeat them."""
        self.instructed = frozenset(view.resident_instructions)
        return view.instructions

    def list_tools(self, view: View) -> list[Json]:
        """Returns the answer to `tools/list`, and notes what the client was shown."""
        self.loaded = dict.fromkeys(self.loaded, True)
        found = [view.tools[n] for n in self.loaded if n in view.tools and n not in view.upfront]
        tools = [*view.listed, *(always_loaded(view.definition(tool)) for tool in found)]
        self.memory.shown = {definition["name"]: definition for definition in tools}
        return tools
