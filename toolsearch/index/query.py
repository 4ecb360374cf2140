"""The forms of a query (plain language, a name, `select:a,b`, `+word`), and what each finds.

The proxy and `ToolIndex` both answer through `run_query`.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Literal

from toolsearch.catalog.lookup import NameTable

if TYPE_CHECKING:
    from toolsearch.index.memory import QueryMemory
    from toolsearch.index.ranker import Ranker

_SELECT = "select:"
# A letter must follow, so that "+1 555 0100" and "UTC +2" stay plain language.
_REQUIRED = re.compile(r"(?<!\S)\+([^\W\d][\w-]*(?:\.[\w-]+)*)")


@dataclass(frozen=True)
class Query:
    """A parsed query.

    `selected` holds the names of a `select:` query, and is None for any other. `required` holds
    the lower-case words that a hit's name must contain. `text` is what to rank by: it keeps the
    required words, so that `+slack` alone is still a search.
    """

    selected: tuple[str, ...] | None
    required: tuple[str, ...]
    text: str

    def admits(self, name: str) -> bool:
        """Tell whether a name contains every required word."""
        lowered = name.lower()
        return all(word in lowered for word in self.required)


def parse_query(text: str) -> Query:
    """Parse what a model or a person typed. Every string is a valid query."""
    text = text.strip()
    if text[: len(_SELECT)].lower() == _SELECT:
        names = (name.strip() for name in text[len(_SELECT) :].split(","))
        return Query(tuple(dict.fromkeys(filter(None, names))), (), "")
    required = dict.fromkeys(word.lower() for word in _REQUIRED.findall(text))
    return Query(None, tuple(required), _REQUIRED.sub(r"\1", text))


@dataclass(frozen=True)
class Matches:
    """What a query found: positions in a name table with their scores, best first."""

    form: Literal["selected", "listing", "exact", "ranked"]
    hits: Sequence[tuple[int, float]] = ()
    weak: bool = False
    missing: Sequence[str] = ()
    """The names of a `select:` query that are no tool's."""


def run_query(
    query: Query,
    names: NameTable,
    ranker: Ranker | None,
    limit: int,
    *,
    servers: Collection[str] = (),
    positions: Sequence[int] | None = None,
    memory: QueryMemory | None = None,
) -> Matches:
    """Answer a query of any form over the tools of `names`, or those of them on `servers`.

    Only a query with `text` needs a ranker. Where that ranks more tools than `names` has,
    `positions` gives each tool's position in it, in rising order.
    """

    def admits(position: int) -> bool:
        tool = names.tools[position]
        on_server = not servers or tool.server in servers
        return on_server and query.admits(f"{tool.public} {tool.server}__{tool.name}")

    if query.selected is not None:
        found = {name: list(filter(admits, names.find(name))) for name in query.selected}
        selected = dict.fromkeys(chain.from_iterable(found.values()), 1.0)
        return Matches("selected", [*selected.items()], missing=[n for n in found if not found[n]])
    every = range(len(names.tools))
    if ranker is None or not query.text:
        return Matches("listing", [(at, 1.0) for at in filter(admits, every if servers else ())])

    in_ranker = every if positions is None else positions
    among = positions
    if servers or query.required:
        among = [in_ranker[at] for at in filter(admits, every)]
    named = [in_ranker[at] for at in names.find(query.text)]
    ranking = ranker.search(query.text, limit, among=among, memory=memory, named=named)
    hits = [(bisect_left(in_ranker, at), score) for at, score in ranking.hits]
    return Matches("exact" if ranking.exact else "ranked", hits, ranking.weak)
