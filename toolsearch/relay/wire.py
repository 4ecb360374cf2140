"""Reads and writes the few messages that the relay must understand."""

from __future__ import annotations

import json

from toolsearch.protocol.plain import NOT_RUN, UNKNOWN, Json, object_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

META = "io.modelcontextprotocol/"
VERSION_KEY = f"{META}protocolVersion"
CAPABILITIES_KEY = f"{META}clientCapabilities"
SUBSCRIPTION_KEY = f"{META}subscriptionId"
_ENVELOPE = (VERSION_KEY, CAPABILITIES_KEY, f"{META}clientInfo")
HANDSHAKES = ("initialize", "server/discover")
CANCELLED = "notifications/cancelled"
LISTEN = "subscriptions/listen"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
"""Each list's method, and its field in the result."""
NO_SUCH_METHOD = {"code": -32601, "message": "Method not found"}


class Failure(Exception):
    """The server did not start, or gave no answer. The message is the cause."""


class Request:
    """A request or a notification of the client's, with the line that it came as."""

    def __init__(self, message: Json, line: bytes, number: int) -> None:
        self.id: int | str | None = message.get("id")
        self.method: str = message["method"]
        self.params, self.line = object_at(message, "params"), line
        self.number = number
        """Its place in the order of arrival."""
        self.is_second_try = False
        self.meta = object_at(self.params, "_meta")
        self.modern = self.method != "initialize" and VERSION_KEY in self.meta

    @property
    def version(self) -> str:
        """Of a handshake or a modern request, as are the capabilities."""
        return str(self.meta[VERSION_KEY] if self.modern else self.params.get("protocolVersion"))

    @property
    def capabilities(self) -> Json:
        if self.modern:
            return object_at(self.meta, CAPABILITIES_KEY)
        return object_at(self.params, "capabilities")

    @property
    def envelope(self) -> Json:
        """The parameters that the relay's own requests need in this client's era."""
        meta = {key: self.meta[key] for key in _ENVELOPE if key in self.meta}
        return {"_meta": meta} if self.modern else {}


class Raw(str):
    """JSON text that is written as it is."""


def loads(text: bytes | str) -> Any:
    """Keeps each number as it was spelt. Raises `ValueError`."""
    if isinstance(text, bytes):
        text = text.decode("utf-8", "replace").removeprefix("\ufeff")
    try:
        return json.loads(text, parse_float=Raw, parse_int=_integer)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def parsed(line: bytes) -> Any:
    """For a line that passes as it is, and so keeps its digits. The plain parser is faster."""
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return loads(line)


def _integer(digits: str) -> int | Raw:
    return Raw(digits) if digits == "-0" or len(digits) > 100 else int(digits)


def dumps(value: Any) -> str:
    parts = []  # Loops, since a comprehension would halve the depth that can be written.
    if isinstance(value, dict):
        for key, item in value.items():
            parts.append(f"{json.dumps(key)}:{dumps(item)}")
        return "{" + ",".join(parts) + "}"
    if isinstance(value, list):
        for item in value:
            parts.append(dumps(item))
        return "[" + ",".join(parts) + "]"
    return value if isinstance(value, Raw) else json.dumps(value)


def line_of(**message: Any) -> bytes:
    return dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"


def failure_line(request: Request, cause: str, *, was_sent: bool) -> bytes:
    """A call fails with a result, which the client shows to the model."""
    # A client that brings the state of an earlier round continues a call that has begun.
    fate = UNKNOWN if was_sent or request.params.get("requestState") is not None else NOT_RUN
    said = cause if request.method in (*HANDSHAKES, *LISTS) else f"{fate} {cause}"
    if request.method != "tools/call":
        return line_of(id=request.id, error={"code": -32603, "message": said})
    result = {"content": [{"type": "text", "text": said}], "isError": True}
    return line_of(
        id=request.id, result=result | ({"resultType": "complete"} if request.modern else {})
    )
