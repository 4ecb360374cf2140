"""One server's tools under their public names. A `Tool` is made when it is first asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial

from toolsearch.catalog.blocks import INVALID_NAME, Definitions
from toolsearch.catalog.names.lookup import NameGroup
from toolsearch.catalog.names.public import MAX_TOOL_NAME, NameAllocator, unaltered_name
from toolsearch.catalog.text import BYTES_PER_TOKEN, compact, size
from toolsearch.catalog.tool import Tool

Renamed = Mapping[int, tuple[str, str]]
"""By position, the public and the former name of each tool that is not simply `prefix__name`."""


class NamedTools(NameGroup[Tool]):
    """The tools at some `positions` of a server's definitions; at first, all."""

    def __init__(
        self,
        server: str,
        prefix: str,
        definitions: Definitions,
        names: Sequence[str],
        renamed: Renamed,
    ) -> None:
        self.server, self.prefix, self.definitions = server, prefix, definitions
        self.names, self.renamed = names, renamed
        self.positions: Sequence[int] = range(len(names))
        self.lead = unaltered_name(prefix, "")
        self._made: dict[int, Tool] = {}
        """By position among the definitions. Selections share it, so a tool is one object."""

    def only(self, positions: Sequence[int]) -> NamedTools:
        """A selection of these tools. `positions` rise."""
        if len(positions) == len(self):
            return self
        names = [self.names[at] for at in positions]
        renamed = {new: self.renamed[at] for new, at in enumerate(positions) if at in self.renamed}
        chosen = NamedTools(self.server, self.prefix, self.definitions, names, renamed)
        chosen.positions = [self.positions[at] for at in positions]
        chosen.lead, chosen._made = self.lead, self._made
        return chosen

    def scan(self) -> Iterator[Tool]:
        return map(self._make, range(len(self)))

    def public_names(self) -> list[str]:
        publics = [self.lead + name for name in self.names]
        for position, (public, _) in self.renamed.items():
            publics[position] = public
        return publics

    @cached_property
    def short_names(self) -> Sequence[str]:
        if not self.renamed:
            return self.names
        names = list(self.names)
        for position in self.renamed:
            names[position] = self._make(position).short_name
        return names

    @cached_property
    def tokens(self) -> float:
        """The sum of the tools' `tokens`, with no definition unpacked."""
        sizes = [each for block in self.definitions.blocks for each in block.sizes]
        names = _json_size("".join(self.public_names()))
        return (sum(sizes[at] for at in self.positions) + names) / BYTES_PER_TOKEN

    def tokens_at(self, position: int) -> float:
        """One tool's `tokens`, with its definition not unpacked."""
        block, at = self.definitions.locate(self.positions[position])
        public = self._names_at(position)[0]
        return (self.definitions.blocks[block].sizes[at] + _json_size(public)) / BYTES_PER_TOKEN

    def every_name(self) -> set[str]:
        """Public and former."""
        return self._publics | self._given

    def has_bare(self, name: str) -> bool:
        return name in self.names or name in self.short_names

    def has_taken(self, public: str) -> bool:
        return public in self._given or (public.startswith(self.lead) and public in self._publics)

    def competes_for(self, lead: str) -> bool:
        """Whether one of its names may begin with another server's `lead`."""
        related = lead.startswith(self.lead) or self.lead.startswith(lead)
        return related or any(name.startswith(lead) for name in self._given)

    @property
    def altered(self) -> Sequence[int]:
        return [*self.renamed]

    @cached_property
    def _given(self) -> set[str]:
        return {name for names in self.renamed.values() for name in names}

    @cached_property
    def _publics(self) -> set[str]:
        return set(self.public_names())

    def _item(self, position: int) -> Tool:
        at = self.positions[position]
        return self._made.get(at) or self._made.setdefault(at, self._make(position))

    def _names_at(self, position: int) -> tuple[str, str]:
        return self.renamed.get(position) or (self.lead + self.names[position],) * 2

    def _make(self, position: int) -> Tool:
        name, (public, former) = self.names[position], self._names_at(position)
        read = partial(self.definitions.__getitem__, self.positions[position])
        return Tool(self.server, self.prefix, name, public, former, read)


def _json_size(text: str) -> int:
    return size(compact(text)) - len('""')


def name_tools(
    server: str,
    prefix: str,
    definitions: Definitions,
    is_taken: Callable[[str], bool],
    *,
    may_collide: bool,
) -> NamedTools:
    """Unless its names `may_collide`, only those that are too long or invalid are looked at."""
    names, lead = definitions.names(), unaltered_name(prefix, "")
    room = MAX_TOOL_NAME - len(lead)
    plain: set[str] = set()
    doubtful: Sequence[int] = range(len(names))
    if not may_collide:
        too_long = set()
        if max(map(len, names), default=0) > room:
            too_long = {at for at, name in enumerate(names) if len(name) > room}
        if doubtful := sorted(too_long | definitions.marked(INVALID_NAME)):
            plain = set(names).difference(names[at] for at in doubtful)
    allocator = NameAllocator(
        lambda name: is_taken(name) or (name.startswith(lead) and name[len(lead) :] in plain)
    )
    claimed = {at: allocator.claim_for_tool(server, prefix, names[at]) for at in doubtful}
    renamed = {at: given for at, given in claimed.items() if given[0] != lead + names[at]}
    return NamedTools(server, prefix, definitions, names, renamed)
