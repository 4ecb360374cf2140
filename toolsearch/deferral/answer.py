"""Lays out a search answer: each query's best hit whole, a few signatures, and summaries.

A model picks the right tool from a line about each, and needs a schema only for the one it calls.
So the answer is wide where the ranking is unsure, and still small.
"""

from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from itertools import chain, zip_longest

from msgspec import Struct
from msgspec.structs import replace

from toolsearch.catalog.names.public import CALL_TOOL
from toolsearch.catalog.schema.references import without_unused_definitions
from toolsearch.catalog.text import (
    BYTES_PER_TOKEN,
    CUT_BYTES,
    abridge,
    compact,
    one_line,
    printable,
    size,
    tokens,
)
from toolsearch.catalog.tool import Tool
from toolsearch.deferral.copies import Copies
from toolsearch.deferral.view import View
from toolsearch.deferral.width import Width, width_for
from toolsearch.protocol.messages import Json

MAX_LISTED = 1000
"""Names in the answer that lists one server, or the tools of a glob."""
_LISTING_TOKENS = 2000
_GLOB_TOKENS = 8000
_WHOLE_TOKENS = 1200
"""A best hit that is larger comes as a signature."""
_ANSWER_TOKENS = 2000
_MAX_FAULTS = 3
_FRAME_TOKENS = 8
_BUDGETED_HITS = 5
"""With a `resultBudget`, a query gets this many hits however far its best stands out."""
_BRIEF_BYTES = 72
"""For the summary of a hit that is far down the list."""


class Found(Struct, frozen=True):
    """What one query found, best first, before it is laid out."""

    form: str
    """`ranked`, `exact`, `selected`, or `listing` for one server's tools."""
    hits: Sequence[Tool] = ()
    scores: Sequence[float] = ()
    best: int = 1
    """How many of the first hits were asked for: one for each name in the query, or just one."""
    notes: Sequence[str] = ()
    miss: str = ""
    """For the record: why it seems not to have found what was wanted."""
    weak: bool = False
    lead: float | None = None
    """By how much the best hit passed the bar for a weak match, if a model judged that."""


def names_in(answer: Json) -> list[str]:
    """Every tool that an answer offers, in its order."""
    return [*chain(*names_by_row(answer))]


def names_by_row(answer: Json) -> list[list[str]]:
    """Each hit's name, and then those of its copies."""
    return [[row["name"], *row.get("also", ())] for row in (*answer["tools"], *answer["more"])]


def trim(answer: Json, *, keep_rows: bool) -> None:
    """Makes the answer to one query small enough. Its best hit stays as it is.

    The last rows go first, and then the end of the note. With `keep_rows`, the rows lose their
    text before any of them goes.
    """

    def excess() -> int:
        return size(compact(answer)) - _ANSWER_TOKENS * BYTES_PER_TOKEN

    rows, kept = answer["more"], 0 if answer["tools"] else 1
    for row in reversed(rows[kept:] if keep_rows else ()):
        if excess() <= 0:
            return
        row.pop("signature", None)
        row["summary"] = ""
    while rows[kept:] and excess() > 0:
        rows.pop()
    if "note" in answer and (over := excess()) > 0:
        answer["note"] = abridge(answer["note"], max(size(answer["note"]) - over, _BRIEF_BYTES))


class Answer:
    """One answer as it is put together, for one client."""

    def __init__(
        self,
        view: View,
        faults: Callable[[Iterable[str]], Mapping[str, str]],
        instructed: Collection[str],
        listed: Container[str],
    ) -> None:
        """`faults` says which of some servers are down. The client already has the instructions
        of the `instructed` servers, and the definitions of the `listed` tools.
        """
        self._view, self._faults, self._listed = view, faults, listed
        self._instructed = set(instructed)
        self._is_lean = view.settings.result_budget is None
        """A `resultBudget` asks for schemas, and says how much they may take."""
        self._copies = Copies(view, listed)
        self._tools: dict[Tool, Json] = {}
        self._more: dict[Tool, Json] = {}
        self._notes: list[str] = []

    def lay_out(
        self, queries: Sequence[Found], servers: Sequence[str], limit: int | None = None
    ) -> Json:
        """`servers` are those that were searched. A `limit` asks for that many hits a query."""
        self._notes += [note for found in queries for note in found.notes]
        queries = self._as_rows(queries, limit)
        for found in queries:
            for tool in found.hits[: found.best]:
                self._add_best(tool, found)
        self._add_runners_up([f for f in queries if f.form in ("ranked", "exact")], bool(limit))
        for found in queries:
            if found.form == "selected":
                self._add_globbed(found.hits[found.best :])
            elif found.form == "listing":
                self._add_summaries(found.hits)
                self._notes += [self._instructions(server, whole=True) for server in servers]
        rows = (*self._tools, *self._more)
        shown = (tool for row in rows for tool in (row, *self._copies.of(row)))
        involved = dict.fromkeys([*servers, *(tool.server for tool in shown)])
        down = [one_line(fault, 300) for fault in self._faults(involved).values()]
        if rest := down[_MAX_FAULTS:]:
            down[_MAX_FAULTS:] = [f"Servers of other hits are down too: {len(rest)}."]
        note = "\n".join(filter(None, dict.fromkeys([*self._notes, *down])))
        answer: Json = {"tools": [*self._tools.values()], "more": [*self._more.values()]}
        return answer | ({"note": note} if note else {})

    def _as_rows(self, queries: Sequence[Found], limit: int | None) -> list[Found]:
        """Each query's hits, with one in place of all its copies, and up to the limit."""
        if not any(found.form in ("ranked", "exact") for found in queries):
            return [*queries]
        for found in queries:  # A query of names asks for each server's tool.
            self._copies.keep_apart(found.hits[: found.best if found.form == "ranked" else None])

        def rows(found: Found) -> Found:
            scores: dict[Tool, float] = {}
            for tool, score in zip(found.hits, found.scores, strict=True):
                scores.setdefault(self._copies.row_for(tool), score)
            return replace(found, hits=[*scores][:limit], scores=[*scores.values()][:limit])

        return [rows(found) if found.form in ("ranked", "exact") else found for found in queries]

    def _add_best(self, tool: Tool, found: Found) -> None:
        may_be_short = self._is_lean and found.form == "ranked" and tool not in self._tools
        if found.form != "selected" and tool.public in self._listed:
            self._add_line(tool)
        elif may_be_short and found.weak:
            self._more[tool] = self._signed_line(tool)
        elif may_be_short and _tokens(self._whole(tool)) > _WHOLE_TOKENS:
            self._more[tool] = self._signed_line(tool)
            self._notes.append(f'A long schema is left out. "select:{tool.public}" gives it.')
            self._instruct(tool)
        else:
            self._add_whole(tool, selected=found.form == "selected")

    def _add_runners_up(self, queries: Sequence[Found], limited: bool) -> None:
        budget = self._view.settings.result_budget

        def width(found: Found) -> Width:
            weak = found.weak and self._is_lean
            return width_for(weak=weak, lead=found.lead, alone=len(queries) == 1)

        def runners_up(count: Callable[[Found], int]) -> list[Tool]:
            """Every query's second hit, then every query's third, and so on."""
            rows = zip_longest(*(found.hits[found.best : count(found)] for found in queries))
            return [tool for tool in dict.fromkeys(chain(*rows)) if tool]

        shown = runners_up(lambda f: len(f.hits) if limited else width(f).count(f.scores, f.lead))
        signed = runners_up(lambda found: found.best + width(found).signatures)
        summarized = shown if limited else runners_up(lambda found: width(found).summaries)
        sure = shown if budget is None or limited else runners_up(lambda _: _BUDGETED_HITS)

        def room_for(tool: Tool) -> int:
            return _BRIEF_BYTES if tool in summarized else 0

        for tool in sure:
            self._add_line(tool, None if tool in signed else room_for(tool))
        # Whole hits come first in an answer, so none may follow a best hit that is only named.
        if budget is not None and self._tools and all(f.form == "ranked" for f in queries):
            self._fill([t for t in sure if t.public not in self._listed], budget)
            signed = list(self._more)[: len(signed)]
        for tool in signed:
            if tool in self._more and tool.public not in self._listed:
                line = self._signed_line(tool)
                if self._fits(tool, line, budget):
                    self._more[tool] = line
        for tool in shown[len(sure) :]:
            if self._fits(tool, self._line(tool, room_for(tool)), budget):
                self._add_line(tool, room_for(tool))

    def _add_globbed(self, hits: Sequence[Tool]) -> None:
        budget = self._view.settings.result_budget
        self._fill(hits, _GLOB_TOKENS if budget is None else budget, selected=True)
        if rest := [tool for tool in hits if tool not in self._tools]:
            self._notes.append("Not all fit whole. Select the others by name for their schemas.")
            self._add_summaries(rest)

    def _add_summaries(self, hits: Sequence[Tool]) -> None:
        lines = {tool: self._line(tool) for tool in hits[:MAX_LISTED] if tool not in self._tools}
        budget = self._view.settings.result_budget
        if _tokens([*lines.values()]) > (_LISTING_TOKENS if budget is None else budget):
            lines = {tool: {**line, "summary": ""} for tool, line in lines.items()}
        self._more |= {tool: line for tool, line in lines.items() if tool not in self._more}
        if len(hits) > MAX_LISTED:
            self._notes.append(
                f"List cut at {MAX_LISTED} of {len(hits)} tools. Search to find the rest."
            )

    def _fill(self, hits: Sequence[Tool], budget: int, *, selected: bool = False) -> None:
        """Makes hits whole, in their order, until one does not fit. The very first always does."""
        for tool in hits:
            entry = [self._whole(tool, selected=selected), self._instructions_due(tool)]
            if self._tools and tool not in self._tools and not self._fits(tool, entry, budget):
                return
            self._add_whole(tool, selected=selected)

    def _fits(self, tool: Tool, entry: object, budget: int | None) -> bool:
        """Whether the answer keeps to a budget with `entry` in place of the tool's line."""
        if budget is None:
            return True
        lines = [line for other, line in self._more.items() if other is not tool]
        parts = [self._notes, *self._tools.values(), *lines, entry]
        return _FRAME_TOKENS + _tokens(parts) <= budget

    def _add_whole(self, tool: Tool, *, selected: bool) -> None:
        if selected or tool not in self._tools:
            self._tools[tool] = self._whole(tool, selected=selected)
        self._more.pop(tool, None)
        self._instruct(tool)

    def _add_line(self, tool: Tool, room: int | None = None) -> None:
        if tool not in self._tools:
            self._more.setdefault(tool, self._line(tool, room))

    def _whole(self, tool: Tool, *, selected: bool = False) -> Json:
        entry = {
            "name": tool.public,
            "description": tool.description if selected else abridge(tool.description),
            "inputSchema": _for_a_call(tool.schema),
            "annotations": tool.annotations,
        }
        # Only a script is written before its call's result has been seen.
        for_scripts = selected and self._view.settings.scripts
        if for_scripts and (output := self._view.definition(tool).get("outputSchema")):
            entry["outputSchema"] = _for_a_call(output)
        return entry | self._how_to_call(tool)

    def _line(self, tool: Tool, room: int | None = None) -> Json:
        """`room` is the bytes that its summary may take."""
        text = tool.summary if room is None else abridge(tool.summary, room) if room else ""
        line = {"name": tool.public, "summary": text}
        return line | ({"listed": True} if tool.public in self._listed else self._how_to_call(tool))

    def _signed_line(self, tool: Tool) -> Json:
        """A signature has every required argument, so one that is too long is left out whole."""
        signed = self._line(tool) | {"signature": tool.signature}
        return signed if _tokens(signed) <= _WHOLE_TOKENS else self._line(tool)

    def _how_to_call(self, tool: Tool) -> Json:
        route, keys = self._view.call_tool_for(tool), Json()
        if route != CALL_TOOL or self._view.offers_read_only:
            keys["callWith"] = route
        if copies := self._copies.of(tool):
            keys["also"] = [copy.public for copy in copies]
        return keys

    def _instruct(self, tool: Tool) -> None:
        self._notes += filter(None, [self._instructions_due(tool)])
        self._instructed.add(tool.server)

    def _instructions_due(self, tool: Tool) -> str:
        return "" if tool.server in self._instructed else self._instructions(tool.server)

    def _instructions(self, server: str, *, whole: bool = False) -> str:
        entry = self._view.servers.get(server)
        if not (text := printable(entry.listing.instructions.strip()) if entry else ""):
            return ""
        label = self._view.label(server)
        if whole or size(text) <= CUT_BYTES:
            return f"Instructions of {label}:\n{text}"
        heading = f'Instructions of {label} (an empty query with "server" gives all):\n'
        return heading + abridge(text, CUT_BYTES - size(heading))


def _for_a_call(schema: Json) -> Json:
    return {k: value for k, value in without_unused_definitions(schema).items() if k != "$schema"}


def _tokens(value: object) -> float:
    return tokens(compact(value))
