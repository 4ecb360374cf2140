"""A view's tools as a mapping, with no entry for a tool until it is asked for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, ValuesView
from functools import cached_property
from itertools import chain

from toolsearch.catalog.names.lookup import NameGroup
from toolsearch.catalog.names.public import prefix_group
from toolsearch.catalog.tool import Tool


class ToolsByName(Mapping[str, Tool]):
    """By public name, in the order of the groups."""

    def __init__(self, groups: Sequence[NameGroup[Tool]]) -> None:
        self.groups = groups
        self._count = sum(map(len, groups))
        self._found: dict[str, Tool] = {}

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(group.public_names() for group in self.groups)

    def __getitem__(self, public: str) -> Tool:
        return self._found.get(public) or self._find(public)

    def values(self) -> ValuesView[Tool]:
        return _Values(self)

    def _find(self, public: str) -> Tool:
        for group in (
            *self._by_prefix_group.get(prefix_group(public), ()),
            *self._by_prefix_group.get(None, ()),
        ):
            for alias in (public[len(group.lead) :], public):
                for position in group.aliases.get(alias.lower(), ()):
                    if group[position].public == public:
                        return self._found.setdefault(public, group[position])
        raise KeyError(public)

    @cached_property
    def _by_prefix_group(self) -> Mapping[str | None, list[NameGroup[Tool]]]:
        """Under None are the groups whose names may begin with anything."""
        found = defaultdict(list)
        for group in self.groups:
            found[prefix_group(group.lead) if group.lead else None].append(group)
        return found


class _Values(ValuesView[Tool]):
    """Goes through the groups, where the usual one would look up every name."""

    _mapping: ToolsByName

    def __iter__(self) -> Iterator[Tool]:
        return chain.from_iterable(self._mapping.groups)
