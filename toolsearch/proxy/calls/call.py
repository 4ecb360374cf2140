"""A tool call as it is made, and as it passes through the pipeline."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from toolsearch.catalog.tool import Tool
from toolsearch.deferral.view import BuiltinTool, View
from toolsearch.downstream.interfaces import Caller, ServerRun
from toolsearch.errors import ToolsearchError
from toolsearch.history.events import Query
from toolsearch.protocol.messages import Json, object_at
from toolsearch.proxy.session import Session

LOCAL_READ = {"readOnlyHint": True, "openWorldHint": False}
"""The annotations of a built-in tool that changes nothing and reaches no server."""


class Refusal(ToolsearchError):
    """The call was not sent on. The message tells the model how to correct it."""


class ToolCaller(Caller, Protocol):
    """Whoever gets a call's progress and answers its questions."""

    passes_input_required: bool


@dataclass(frozen=True)
class ToolCall:
    """A request to run a tool, as a client wrote it. Nothing in it has been checked."""

    name: str
    arguments: Any
    caller: ToolCaller
    params: Json = field(default_factory=dict)
    """The rest of the request, such as `_meta`, which is passed on to the server."""
    from_script: str = ""
    """The ID of the script that made it. No model reads its result, and no search led to it."""
    on_end: Callable[[CallState], None] | None = None
    """Given the call when it has ended, even by cancellation."""

    @property
    def meta(self) -> Json:
        return object_at(self.params, "_meta")


@dataclass
class CallState:
    """What the stages have worked out about one call. Each reads what earlier ones have set."""

    session: Session
    request: ToolCall
    view: View
    name: str
    arguments: Json | None = None
    via: str | None = None
    """The tool that wrapped this call, such as `call_tool`; None for a direct call."""
    began: float = field(default_factory=time.perf_counter)
    advice: str = ""
    """The required arguments that it lacks. It is added to the server's error, if one comes."""
    confirmed: bool = False
    run: ServerRun | None = None
    """The process that it was sent to."""
    script: str = ""
    """The ID of the script that this call runs."""
    queries: tuple[Query, ...] = ()
    """Set by a search."""
    uncut_tokens: int = 0
    """The size of the result as it was, if it was cut."""
    sent: bool = False
    """Its server may have acted on it. This is set when the request to the server has ended."""
    meant: tuple[str, str] = ("", "")
    """For the record alone: the server and the tool of a name that this client may not use."""
    tool: Tool = field(init=False)
    result: Json = field(init=False)

    @property
    def relies_on_route(self) -> bool:
        """It runs on a client's approval of a call tool. A script has an approval of its own."""
        return self.via is not None and not self.request.from_script

    @property
    def outcome(self) -> str:
        """What the result says: `ok`, `error` or `input_required`."""
        if self.result.get("resultType") == "input_required":
            return "input_required"
        return "error" if self.result.get("isError") else "ok"


class Builtin(BuiltinTool, frozen=True, kw_only=True):
    """A built-in tool, with what runs it."""

    run: Callable[[CallState], Awaitable[Json]] | None = None
    """None for a call tool, which the pipeline replaces with the call inside it."""


def text_result(text: str, *, is_error: bool = False) -> Json:
    return {"content": [{"type": "text", "text": text}]} | ({"isError": True} if is_error else {})
