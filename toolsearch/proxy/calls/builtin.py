"""What the pipeline and the views need to know of a built-in tool."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from toolsearch.config.settings import Settings
from toolsearch.deferral.view import View
from toolsearch.protocol.messages import Json
from toolsearch.proxy.calls.call import CallState

Handler = Callable[[CallState], Awaitable[Json]]
LOCAL_READ = {"readOnlyHint": True, "openWorldHint": False}
"""The annotations of a tool that changes nothing and reaches no server."""


class Builtin(Struct, frozen=True):
    """A tool of the proxy's own. A listed one is sent on every turn, so each byte of it counts."""

    name: str
    describe: Callable[[View], Json | None]
    """Its definition, or None if it is not shown in that view."""
    run: Handler | None
    """None for a call tool, which the pipeline replaces with the call inside it."""
    read_only: bool = False
    deferred: bool = False
    """It is found by search, as a server's tool is. Other built-ins check their own arguments."""
    via_call_tool: bool = True
    enabled: Callable[[Settings], bool] = lambda settings: True
    """One that is switched off cannot be called, and leaves its name to servers."""
