"""Finds tools by the names that models and people write for them."""

import fnmatch
import re
from collections.abc import Callable, Sequence
from typing import Protocol

from toolsearch.catalog.names import SEPARATOR, unaltered_name

_SEPARATORS = re.compile(f"(?={SEPARATOR})")
_QUOTES = "`'\""
_LONGEST_NAME = 2000


class Named(Protocol):
    """A tool's names. `short_name` is how the resident list writes it."""

    @property
    def server(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def prefix(self) -> str: ...
    @property
    def public(self) -> str: ...
    @property
    def former(self) -> str: ...
    @property
    def short_name(self) -> str: ...


class NameTable:
    """The positions of tools in a sequence, by public name, `server__name` and bare name."""

    def __init__(self, tools: Sequence[Named]) -> None:
        self.tools = tools
        self._positions: dict[str, list[int]] = {}
        for position, tool in enumerate(tools):
            names = {tool.name.lower()}
            if not tool.public.endswith(SEPARATOR + tool.name):
                names |= {tool.short_name.lower(), tool.public.lower(), tool.former.lower()}
            for name in names:
                self._positions.setdefault(name, []).append(position)

    def exact(self, name: str) -> list[int]:
        """The tools that answer to a name in a call."""
        return self._matching(name, str)

    def find(self, text: str) -> list[int]:
        """The tools that a query names. Case counts only where it tells tools apart."""
        text = text.strip().strip(_QUOTES)
        found = self.exact(text) or self._matching(text, str.lower)
        return [at for at in found if text.endswith(self.tools[at].name)] or found

    def glob(self, pattern: str) -> list[int]:
        """The tools that a pattern matches: their full names if it has `__`, else bare ones too."""
        for flags in (0, re.IGNORECASE):
            match = re.compile(fnmatch.translate(pattern.strip(_QUOTES)), flags).match
            for spellings in [_full] if SEPARATOR in pattern else [_bare, _full]:
                if found := [
                    at for at, t in enumerate(self.tools) if any(map(match, spellings(t)))
                ]:
                    return found
        return []

    def position(self, server: str, name: str) -> int | None:
        """The position of one server's tool, if it is there."""
        for position in self._positions.get(name.lower(), ()):
            if (self.tools[position].server, self.tools[position].name) == (server, name):
                return position
        return None

    def _matching(self, name: str, fold: Callable[[str], str]) -> list[int]:
        if len(name) > _LONGEST_NAME:
            return []
        lowered, wanted = name.lower(), fold(name)
        ends = [
            lowered[split.start() + len(SEPARATOR) :] for split in _SEPARATORS.finditer(lowered)
        ]
        pool = sorted({at for end in (lowered, *ends) for at in self._positions.get(end, ())})
        for spellings in (_public, _qualified, _bare):
            if found := [at for at in pool if wanted in map(fold, spellings(self.tools[at]))]:
                return found
        return []


def _public(tool: Named) -> list[str]:
    return [tool.public, tool.former]


def _qualified(tool: Named) -> list[str]:
    prefixes = filter(None, (tool.prefix, tool.server))
    return [unaltered_name(prefix, name) for prefix in prefixes for name in _bare(tool)]


def _full(tool: Named) -> list[str]:
    return [tool.public, *_qualified(tool)]


def _bare(tool: Named) -> list[str]:
    return [tool.name, tool.short_name]
