"""Reads a parsed message. The relay uses this too, so it imports nothing when it runs."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Json = dict[str, Any]
else:
    Json = dict


def object_at(value: Any, key: str) -> Json:
    """`value[key]` where both are objects, else an empty one. Peers send anything."""
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}
