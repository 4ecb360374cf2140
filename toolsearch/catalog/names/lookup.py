"""Finds tools by the names that models and people write for them."""

import fnmatch
import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, Generic, Protocol, Self, TypeVar

from toolsearch.catalog.chain import Chain, LazySequence
from toolsearch.catalog.names.public import SEPARATOR, unaltered_name
from toolsearch.spelling import closest

_SEPARATORS = re.compile(f"(?={SEPARATOR})")
_QUOTES = "`'\""
_LONGEST_NAME = 2000
_SUGGESTIONS = 5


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
    def short_name(self) -> str: ...


_N = TypeVar("_N", bound=Named)


class NameGroup(LazySequence[_N]):
    """One server's tools, whose names are known before the tools are made."""

    server: str
    names: Sequence[str]
    """The server's own."""
    lead = ""
    """What stands before each of those in its public name, unless that is altered."""

    @property
    @abstractmethod
    def altered(self) -> Sequence[int]:
        """The positions of the tools whose public name may not end in their own."""

    @abstractmethod
    def scan(self) -> Iterator[_N]:
        """Every tool, without keeping any."""

    @abstractmethod
    def public_names(self) -> list[str]: ...

    def __len__(self) -> int:
        return len(self.names)


class ReadyGroup(NameGroup[_N]):
    """A group of tools that are made already."""

    def __init__(self, server: str, tools: Iterable[_N]) -> None:
        self.server, self._tools = server, list(tools)
        self.names = [tool.name for tool in self._tools]

    @property
    def altered(self) -> Sequence[int]:
        return [at for at, t in enumerate(self._tools) if not t.public.endswith(SEPARATOR + t.name)]

    def scan(self) -> Iterator[_N]:
        return iter(self._tools)

    def public_names(self) -> list[str]:
        return [tool.public for tool in self._tools]

    def _item(self, position: int) -> _N:
        return self._tools[position]


class NameTable(Generic[_N]):
    """The positions of tools in a sequence, by public name, `server__name` and bare name."""

    def __init__(self, groups: Sequence[NameGroup[_N]]) -> None:
        self.tools = Chain(groups)
        self.groups = list(zip(self.tools.starts, groups, strict=False))
        """Each with the position of its first tool."""

    @classmethod
    def of(cls, tools: Iterable[_N]) -> Self:
        return cls([ReadyGroup(*run) for run in groupby(tools, lambda tool: tool.server)])

    def exact(self, name: str) -> list[int]:
        """The tools that answer to a name in a call."""
        return self._matching(name, self._candidates(name), str)

    def find(self, text: str) -> list[int]:
        """The tools that a query names. Case counts only where it tells tools apart."""
        text = text.strip().strip(_QUOTES)
        if not (pool := self._candidates(text)):
            return []
        found = self._matching(text, pool, str) or self._matching(text, pool, str.lower)
        return [at for at in found if text.endswith(self.tools[at].name)] or found

    def glob(self, pattern: str) -> list[int]:
        """The tools that a pattern matches: their full names if it has `__`, else bare ones too."""
        for flags in (0, re.IGNORECASE):
            match = re.compile(fnmatch.translate(pattern.strip(_QUOTES)), flags).match
            for spellings in [_full] if SEPARATOR in pattern else [_bare, _full]:
                if found := [
                    at
                    for start, group in self.groups
                    for at, tool in enumerate(group.scan(), start)
                    if any(map(match, spellings(tool)))
                ]:
                    return found
        return []

    def where(self, servers: Collection[str], admits: Callable[[str], bool] | None) -> list[int]:
        """The tools of `servers`, or of all, whose `public server__name` a test admits."""
        found: list[int] = []
        for start, group in self.groups:
            if servers and group.server not in servers:
                continue
            if admits is None:
                found += range(start, start + len(group))
                continue
            pairs = enumerate(zip(group.public_names(), group.names, strict=True), start)
            found += (at for at, (full, own) in pairs if admits(f"{full} {group.server}__{own}"))
        return found

    def position(self, server: str, name: str) -> int | None:
        """The position of one server's tool, if it is there."""
        known = self._aliases.get(name.lower(), ())
        found = (
            at for at in known if (self.tools[at].server, self.tools[at].name) == (server, name)
        )
        return next(found, None)

    @cached_property
    def _aliases(self) -> Mapping[str, Sequence[int]]:
        """Maps a name in lower case, less any prefix, to the tools that may answer to it."""
        found: dict[str, list[int]] = {}
        for start, group in self.groups:
            pairs = list(enumerate(group.names))
            for at in group.altered:
                pairs += (at, group[at].short_name), (at, group[at].public)
            for at, name in pairs:
                found.setdefault(name.lower(), []).append(start + at)
        return found

    def _candidates(self, name: str) -> list[int]:
        if len(name) > _LONGEST_NAME:
            return []
        ends = [name[split.start() + len(SEPARATOR) :] for split in _SEPARATORS.finditer(name)]
        return sorted({at for end in (name, *ends) for at in self._aliases.get(end.lower(), ())})

    def _matching(self, name: str, pool: Sequence[int], fold: Callable[[str], str]) -> list[int]:
        wanted = fold(name)
        for spellings in (_public, _qualified, _bare):
            if found := [at for at in pool if wanted in map(fold, spellings(self.tools[at]))]:
                return found
        return []


def _public(tool: Named) -> list[str]:
    return [tool.public]


def _qualified(tool: Named) -> list[str]:
    prefixes = filter(None, (tool.prefix, tool.server))
    return [unaltered_name(prefix, name) for prefix in prefixes for name in _bare(tool)]


def _full(tool: Named) -> list[str]:
    return [tool.public, *_qualified(tool)]


def _bare(tool: Named) -> list[str]:
    return [tool.name, tool.short_name]


def near_names(name: str, groups: Sequence[NameGroup[Any]]) -> list[str]:
    """Public names, the likeliest first."""
    name = name[:200]
    publics = [public for group in groups for public in group.public_names()]
    bare = [own for group in groups for own in group.names]

    def called(own: str) -> list[str]:
        return [public for public, other in zip(publics, bare, strict=True) if other == own]

    ends = {
        name[at + len(SEPARATOR) :] for at in range(len(name)) if name.startswith(SEPARATOR, at)
    }
    same = [public for public, own in zip(publics, bare, strict=True) if own in ends]
    close = closest(name, publics, _SUGGESTIONS, 0.6)
    by_bare = [p for own in closest(name, dict.fromkeys(bare), 3, 0.7) for p in called(own)]
    ordered = [*same, *(by_bare if SEPARATOR not in name else ()), *close, *by_bare]
    return list(dict.fromkeys(ordered))[:_SUGGESTIONS]
