"""A tool call as it is made, and as it passes through the pipeline."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from toolsearch.catalog.tool import Tool
from toolsearch.deferral.view import View
from toolsearch.downstream.roles import Caller
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json

if TYPE_CHECKING:
    from toolsearch.proxy.session import Session


class Refusal(ToolsearchError):
    """The call was not sent on. The message tells the model how to correct it."""


class ToolCaller(Caller, Protocol):
    """Whoever gets a call's progress and answers its questions."""

    relays: bool


@dataclass(frozen=True)
class ToolCall:
    """A request to run a tool, as a client wrote it. Nothing in it has been checked."""

    name: str
    arguments: Any
    caller: ToolCaller
    params: Json = field(default_factory=dict)
    """The rest of the request, such as `_meta`, which is passed on to the server."""
    from_script: bool = False
    """A script made it, so no model reads its result, and no search led to it."""
    on_end: Callable[[CallRecord], None] | None = None
    """Told how it ended, even if it was cancelled."""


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
    confirmed: bool = False
    tool: Tool = field(init=False)
    result: Json = field(init=False)


@dataclass(frozen=True)
class CallRecord:
    """A finished call, for logs and metrics. It holds neither arguments nor results."""

    identity: str
    server: str
    tool: str
    """Empty if the name was no tool's."""
    outcome: str
    """`ok`, `error` (the tool's own), `refused`, `failed`, `input_required` or `cancelled`."""
    seconds: float


def text_result(text: str, *, is_error: bool = False) -> Json:
    return {"content": [{"type": "text", "text": text}]} | ({"isError": True} if is_error else {})
