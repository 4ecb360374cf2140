"""What the proxy and the relay both need of a message. It imports nothing when it runs."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Json = dict[str, Any]
else:
    Json = dict

NOT_RUN = "The call did not run."
UNKNOWN = "The outcome is unknown, and the call was not repeated."

# Patterns for the id of a message that is not parsed. Serializers put it first or last.
_ID = rb'"id"\s*:\s*(-?\d{1,18}|"[\w.:-]{0,100}")\s*'
_VERSION = rb'"jsonrpc"\s*:\s*"2.0"\s*'
START = rb"\{\s*(?:%b,\s*)?" % _VERSION
ID_FIRST = rb"%b%b,\s*" % (START, _ID)
ID_LAST = rb",\s*%b(?:,\s*%b)?\}\s*\Z" % (_ID, _VERSION)
MESSAGE_START = r'\{\s*"(?:jsonrpc|id|result|error|method|params)"\s*:'
"""Finds a message amid a server's other output."""


def object_at(value: Any, key: str) -> Json:
    """`value[key]` where both are objects, else an empty one. Peers send anything."""
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}
