"""What is kept of a finished call, for the history, logs and metrics."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from toolsearch.catalog.text import name_alone
from toolsearch.catalog.tool import Tool
from toolsearch.deferral.pages import ResultText
from toolsearch.deferral.view import View
from toolsearch.errors import ToolsearchError
from toolsearch.history.events import Query
from toolsearch.protocol.messages import RpcError
from toolsearch.proxy.calls.call import CallState
from toolsearch.proxy.session import Session

_MAX_REASON = 500


@dataclass(slots=True)
class CallDetails:
    """What only the record needs of a call. The store's thread makes an event of it later."""

    at: float
    session: Session
    view: View
    tool: Tool | None
    name: str
    """If it was no tool's: as the client wrote it, less any arguments that follow it."""
    keys: tuple[str, ...]
    """The names of its arguments."""
    reason: str
    tokens: int
    uncut_tokens: int
    queries: Sequence[Query]
    script: str
    from_script: str
    loaded: tuple[str, ...]


class CallRecord(NamedTuple):
    """A finished call. It holds neither arguments nor results."""

    identity: str
    server: str
    tool: str
    """Empty if the name was no tool's."""
    outcome: str
    """`ok`, `error` (the tool's own), `refused`, `failed`, `input_required` or `cancelled`."""
    seconds: float
    details: CallDetails | None
    """None while `toolSearch.history` is off."""


def record_of(call: CallState, outcome: str, reason: str) -> CallRecord:
    seconds = time.perf_counter() - call.began
    session, tool, details = call.session, getattr(call, "tool", None), None
    if call.view.settings.history:
        details = CallDetails(
            time.time(),
            session,
            call.view,
            tool,
            "" if tool else name_alone(call.name),
            tuple(call.arguments or ()),
            reason,
            ResultText(call.result).tokens() if hasattr(call, "result") else 0,
            call.uncut_tokens,
            call.queries,
            call.script,
            call.request.from_script,
            tuple(session.loaded),
        )
    server, name = (tool.server, tool.public) if tool else call.meant
    return CallRecord(session.identity, server, name, outcome, seconds, details)


def reason_of(error: Exception) -> str:
    """Our own words for a failure. A server's or a client's may quote the arguments."""
    if isinstance(error, RpcError):
        return f"The server answered error {error.code}."
    if not isinstance(error, ToolsearchError):
        return f"The proxy met an unexpected {type(error).__name__}."
    return (error.recorded or str(error))[:_MAX_REASON]
