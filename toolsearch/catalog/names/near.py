"""The tools that a mistyped name may have meant."""

from collections.abc import Sequence
from typing import Any

from toolsearch.catalog.names.lookup import NameGroup
from toolsearch.catalog.names.public import SEPARATOR
from toolsearch.spelling import closest

_SUGGESTIONS = 5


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
