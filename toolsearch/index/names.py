"""Finding tools by name."""

import re
from collections.abc import Sequence

from toolsearch.index.documents import Document

_INVALID = re.compile(r"[^A-Za-z0-9_-]+")


class NameTable:
    """Positions by a tool's own name and by `server__name`."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self._documents = documents
        self._positions: dict[str, list[int]] = {}
        for position, document in enumerate(documents):
            self._positions.setdefault(document.name.lower(), []).append(position)

    def find(self, text: str) -> list[int]:
        """Return the tools that a text names. Case counts only where it tells tools apart."""
        text = text.strip().strip("`'\"")
        found = self._qualified(text) or self._positions.get(text.lower(), [])
        return [p for p in found if text.endswith(self._documents[p].name)] or list(found)

    def position(self, server: str, name: str) -> int | None:
        """Return the position of one server's tool, if it is still there."""
        for position in self._positions.get(name.lower(), ()):
            document = self._documents[position]
            if (document.server, document.name) == (server, name):
                return position
        return None

    def _qualified(self, text: str) -> list[int]:
        lowered = text.lower()
        return [
            position
            for split in re.finditer("(?=__)", lowered)
            for position in self._positions.get(lowered[split.start() + 2 :], ())
            if _is_prefix(lowered[: split.start()], self._documents[position].server.lower())
        ]


def _is_prefix(prefix: str, server: str) -> bool:
    return prefix in (server, _INVALID.sub("_", server).strip("_"))
