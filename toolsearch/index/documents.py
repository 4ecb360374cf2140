"""What is searchable of one tool."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from toolsearch.catalog.names.public import unaltered_name, valid_prefix

# Past these a text adds indexing time and noise, and no longer says what the tool is for.
MAX_TEXT_CHARACTERS = 4000
MAX_SERVER_CHARACTERS = 300
MAX_SCHEMA_NODES = 300

_SUBSCHEMA_KEYS = ("items", "anyOf", "oneOf", "allOf")


@dataclass(frozen=True)
class Document:
    """One tool as its server lists it. Fields of the wrong type count as empty."""

    server: str
    name: str
    description: str
    schema: Mapping[str, Any]
    server_description: str = ""
    title: str = ""

    @classmethod
    def from_tool(cls, server: str, tool: Mapping[str, Any], server_description: str = "") -> Self:
        """Return the document of a definition from `tools/list`."""
        return cls(
            server,
            tool["name"],
            tool.get("description") or "",
            tool.get("inputSchema") or {},
            server_description,
            tool.get("title") or "",
        )

    @property
    def prefix(self) -> str:
        return valid_prefix(self.server)

    @property
    def public(self) -> str:
        return unaltered_name(self.prefix, self.name)

    @property
    def short_name(self) -> str:
        return self.name


def clean(text: object, limit: int = MAX_TEXT_CHARACTERS) -> str:
    """Return bounded text on one line. JSON can hold lone surrogates, which tokenizers refuse."""
    if not isinstance(text, str):
        return ""
    return " ".join(text[:limit].encode(errors="replace").decode().split())


def parameter_text(schema: object) -> str:
    """Return the names, descriptions and choices of a tool's parameters, outermost first."""
    parts: list[object] = []
    pending = deque([schema])
    for _ in range(MAX_SCHEMA_NODES):
        if not pending:
            break
        node = pending.popleft()
        if isinstance(node, list):
            pending.extend(node[:MAX_SCHEMA_NODES])
        elif isinstance(node, dict):
            parts.append(node.get("description"))
            if isinstance(choices := node.get("enum"), list):
                parts.extend(choices[:MAX_SCHEMA_NODES])
            if isinstance(properties := node.get("properties"), dict):
                parts.extend(properties)
                pending.extend(properties.values())
            pending.extend(node[key] for key in _SUBSCHEMA_KEYS if key in node)
    return clean(" ".join(part for part in parts if isinstance(part, str)))
