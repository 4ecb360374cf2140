"""The forms of a query (plain language, a name, `select:a,b`, `+word`), and what each finds.

The proxy and `ToolIndex` both answer through `run_query`.
"""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from toolsearch.catalog.names.lookup import NameTable

if TYPE_CHECKING:
    from toolsearch.index.arrays import Floats
    from toolsearch.index.ranker import Ranker
    from toolsearch.index.signals.memory import QueryMemory

MAX_NAMES = 100
"""In one query."""
MAX_GLOBS = 16
_WORD = re.compile(r"\w+(?:[./-]\w+)*")
_IDENTIFIER = re.compile(r"[_./-]|[a-z][A-Z]")
_SELECT = "select:"
# A letter must follow, so that "+1 555 0100" and "UTC +2" stay plain language.
_REQUIRED = re.compile(r"(?<!\S)\+([^\W\d][\w-]*(?:\.[\w-]+)*)")


class Query(Struct, frozen=True):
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


class Matches(Struct, frozen=True):
    """What a query found: positions in a name table with their scores, best first."""

    form: Literal["selected", "listing", "exact", "ranked"]
    hits: Sequence[tuple[int, float]] = ()
    best: int = 1
    """How many of the first hits were asked for: one for each name in the query, or just one."""
    weak: bool = False
    by_keyword: bool = False
    unembedded: int = 0
    """Tools that could be matched only by their words."""
    missing: Sequence[str] = ()
    """The names that the query asks for, and that are no tool's."""
    needs_english: bool = False
    lead: float | None = None


def run_query(
    query: Query,
    names: NameTable[Any],
    ranker: Ranker | None,
    limit: int,
    *,
    servers: Collection[str] = (),
    positions: Sequence[int] | None = None,
    memory: QueryMemory | None = None,
    use: Mapping[str, int] | None = None,
    vector: Floats | None = None,
) -> Matches:
    """Answer a query of any form over the tools of `names`, or those of them on `servers`.

    Only a query with `text` needs a ranker. Where that ranks more tools than `names` has,
    `positions` gives each tool's position in it, in rising order.
    """

    def admits(position: int) -> bool:
        if not (servers or query.required):
            return True
        tool = names.tools[position]
        on_server = not servers or tool.server in servers
        return on_server and query.admits(f"{tool.public} {tool.server}__{tool.name}")

    if query.selected is not None:
        return _select(query.selected, names, admits)
    test = query.admits if query.required else None
    if ranker is None or not query.text:
        listed = names.where(servers, test) if servers else ()
        return Matches("listing", [(at, 1.0) for at in listed], best=0)

    in_ranker = range(len(names.tools)) if positions is None else positions
    among = positions
    if servers or query.required:
        among = [in_ranker[at] for at in names.where(servers, test)]
    groups, only_names, unknown = _names_in(query.text, names, admits)
    named = [in_ranker[at] for group in groups for at in group]
    ranking = ranker.search(
        query.text,
        limit + len(named),
        among=among,
        memory=memory,
        use=use,
        named=named if only_names else (),
        vector=vector,
    )
    scores = dict(ranking.hits)
    if positions is not None:
        scores = {bisect_left(positions, at): score for at, score in ranking.hits}
    # Many servers may have a tool of one name, and they must not crowd out the other names.
    firsts = [max(group, key=lambda at: scores.get(at, -math.inf)) for group in groups]
    leading = dict.fromkeys(firsts if only_names else [*scores][:1] + firsts)
    top = max(scores.values(), default=0.0)
    # An answer is cut where scores fall off, so a tool that was asked for scores as the best does.
    asked = {*leading, *(chain(*groups) if only_names else ())}
    hits = [(at, top if at in asked else scores[at]) for at in dict.fromkeys([*leading, *scores])]
    if only_names:
        return Matches("exact", hits[:limit], best=len(leading), missing=unknown)
    return Matches(
        "ranked",
        hits[:limit],
        weak=ranking.weak,
        by_keyword=ranking.by_keyword,
        unembedded=ranking.unembedded,
        needs_english=ranking.needs_english,
        lead=ranking.lead,
    )


def _select(wanted: Sequence[str], names: NameTable[Any], admits: Callable[[int], bool]) -> Matches:
    # Models also put spaces between names, but a tool's own name may have one.
    if len(wanted) == 1 and not names.find(wanted[0]) and len(wanted[0].split()) <= MAX_GLOBS:
        wanted = wanted[0].split()
    by_name = {name: list(filter(admits, names.find(name))) for name in wanted}
    patterns = [name for name in wanted if not by_name[name] and is_glob(name)]
    by_glob = {pattern: list(filter(admits, names.glob(pattern))) for pattern in patterns}
    hits = dict.fromkeys(chain(*by_name.values(), *by_glob.values()), 1.0)
    missing = [name for name in wanted if not (by_name[name] or by_glob.get(name))]
    return Matches("selected", [*hits.items()], len({*chain(*by_name.values())}), missing=missing)


def _names_in(
    text: str, names: NameTable[Any], admits: Callable[[int], bool]
) -> tuple[list[list[int]], bool, list[str]]:
    """Return the tools of each name in a text, whether it is mostly names, and its unknown names.

    A plain word counts only in a list of names, since "create issue" may be two tools' names.
    One word beside one name may point to another tool, as in "jira create_issue".
    """
    if whole := list(filter(admits, names.find(text))):
        return [whole], True, []
    words = [w for w in dict.fromkeys(_WORD.findall(text)) if w.lower() not in ("and", "or")]
    found, all_are_names = {}, True
    for word in words[:MAX_NAMES]:
        if not (all_are_names or _IDENTIFIER.search(word)):
            continue
        if tools := list(filter(admits, names.find(word))):
            found[word] = tools
        else:
            all_are_names = False
    identifiers = [word for word in found if _IDENTIFIER.search(word)]
    if len(found) == len(words) > 1:
        return list(found.values()), bool(identifiers) or "," in text, []
    groups = [found[word] for word in identifiers]
    unknown = [word for word in words[:MAX_NAMES] if "_" in word and word not in found]
    mostly_names = len(groups) > 1 and 2 * len(groups) >= len(words)
    return groups, mostly_names or 0 < len(groups) == len(words) - len(unknown), unknown


def is_glob(name: str) -> bool:
    return any(mark in name for mark in "*?[")
