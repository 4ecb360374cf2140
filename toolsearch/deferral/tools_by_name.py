"""A view's tools as a mapping, with no entry for a tool until it is asked for."""

from collections.abc import Iterator, Mapping, Sequence, ValuesView
from itertools import chain

from toolsearch.catalog.names.lookup import NameGroup, NameTable
from toolsearch.catalog.tool import Tool


class ToolsByName(Mapping[str, Tool]):
    """By public name, in the order of the groups."""

    def __init__(self, groups: Sequence[NameGroup[Tool]]) -> None:
        self.groups, self.table = groups, NameTable(groups)
        self._found: dict[str, Tool] = {}

    def __len__(self) -> int:
        return len(self.table.tools)

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(group.public_names() for group in self.groups)

    def __getitem__(self, public: str) -> Tool:
        if public in self._found:
            return self._found[public]
        for position in self.table.exact(public):
            if (tool := self.table.tools[position]).public == public:
                return self._found.setdefault(public, tool)
        raise KeyError(public)

    def values(self) -> ValuesView[Tool]:
        return _Values(self)


class _Values(ValuesView[Tool]):
    """Goes through the groups, where the usual one would look up every name."""

    _mapping: ToolsByName

    def __iter__(self) -> Iterator[Tool]:
        return chain.from_iterable(self._mapping.groups)
