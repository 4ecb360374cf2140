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


def object_at(value: Any, key: str) -> Json:
    """`value[key]` where both are objects, else an empty one. Peers send anything."""
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}
