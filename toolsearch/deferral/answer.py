"""Lays out a search answer: each query's best hit whole, a few signatures, and summaries.

A model picks the right tool from a line about each, and needs a schema only for the one it calls.
So the answer is wide where the ranking is unsure, and still small.
"""

from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from itertools import chain, zip_longest

from msgspec import Struct

from toolsearch.catalog.names.public import CALL_TOOL
from toolsearch.catalog.schema.references import without_unused_definitions
from toolsearch.catalog.text import compact, cut, one_line, printable, tokens
from toolsearch.catalog.tool import Tool
from toolsearch.deferral.view import View
from toolsearch.protocol.messages import Json

MAX_LISTED = 1000
"""Names in the answer that lists one server, or the tools of a glob."""
_LISTING_TOKENS = 2000
_GLOB_TOKENS = 8000
_FRAME_TOKENS = 8
_BUDGETED_HITS = 5
"""With a `resultBudget`, a query gets this many hits however far its best stands out."""
_BRIEF_BYTES = 72
"""For the summary of a hit that is far down the list."""


class Width(Struct, frozen=True):
    """How many of a query's hits an answer shows. `python -m bench.answers --tune` chose these."""

    margin: float
    """Hits that score within this much of the best."""
    fewest: int
    most: int
    signatures: int

    def count(self, scores: Sequence[float]) -> int:
        close = sum(score >= scores[0] - self.margin for score in scores)
        return min(max(close, self.fewest), self.most, len(scores))


ONE_QUERY = Width(margin=2.25, fewest=3, most=25, signatures=2)
SEVERAL_QUERIES = Width(margin=2.25, fewest=2, most=8, signatures=1)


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


def whole(view: View, tool: Tool, *, selected: bool = False) -> Json:
    entry = {
        "name": tool.public,
        "description": tool.description if selected else cut(tool.description),
        "inputSchema": without_unused_definitions(tool.schema),
        "annotations": tool.annotations,
    }
    if selected and (output := view.definition(tool).get("outputSchema")):
        entry["outputSchema"] = without_unused_definitions(output)
    return entry | _call_with(view, tool)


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
        self._tools: dict[Tool, Json] = {}
        self._more: dict[Tool, Json] = {}
        self._notes: list[str] = []

    def lay_out(
        self, queries: Sequence[Found], servers: Sequence[str], *, limited: bool = False
    ) -> Json:
        """`servers` are those that were searched. `limited` says that every hit is wanted."""
        self._notes += [note for found in queries for note in found.notes]
        for found in queries:
            for tool in found.hits[: found.best]:
                if found.form == "selected" or tool.public not in self._listed:
                    self._add_whole(tool, selected=found.form == "selected")
                else:
                    self._add_line(tool)
        self._add_runners_up([f for f in queries if f.form in ("ranked", "exact")], limited)
        for found in queries:
            if found.form == "selected":
                self._add_globbed(found.hits[found.best :])
            elif found.form == "listing":
                self._add_summaries(found.hits)
                self._notes += [self._instructions(server) for server in servers]
        involved = [*servers, *(tool.server for tool in (*self._tools, *self._more))]
        down = [one_line(fault, 300) for fault in self._faults(dict.fromkeys(involved)).values()]
        note = "\n".join(filter(None, dict.fromkeys([*self._notes, *down])))
        answer: Json = {"tools": [*self._tools.values()], "more": [*self._more.values()]}
        return answer | ({"note": note} if note else {})

    def _add_runners_up(self, queries: Sequence[Found], limited: bool) -> None:
        width = ONE_QUERY if len(queries) == 1 else SEVERAL_QUERIES
        budget = self._view.settings.result_budget

        def runners_up(count: Callable[[Found], int]) -> list[Tool]:
            """Every query's second hit, then every query's third, and so on."""
            rows = zip_longest(*(found.hits[found.best : count(found)] for found in queries))
            return [tool for tool in dict.fromkeys(chain(*rows)) if tool]

        shown = runners_up(lambda found: len(found.hits) if limited else width.count(found.scores))
        signed = runners_up(lambda found: found.best + width.signatures)
        sure = shown if budget is None or limited else runners_up(lambda _: _BUDGETED_HITS)
        for tool in sure:
            self._add_line(tool, brief=tool not in signed)
        # Whole hits come first in an answer, so none may follow a best hit that is only named.
        if budget is not None and self._tools and all(f.form == "ranked" for f in queries):
            self._fill([t for t in sure if t.public not in self._listed], budget)
            signed = list(self._more)[: len(signed)]
        for tool in signed:
            if tool in self._more and tool.public not in self._listed:
                line = {**self._more[tool], "signature": tool.signature}
                if self._fits(tool, line, budget):
                    self._more[tool] = line
        for tool in shown[len(sure) :]:
            if self._fits(tool, self._line(tool, brief=True), budget):
                self._add_line(tool, brief=True)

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
            entry = [whole(self._view, tool, selected=selected), self._instructions_due(tool)]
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
            self._tools[tool] = whole(self._view, tool, selected=selected)
        self._more.pop(tool, None)
        self._notes += filter(None, [self._instructions_due(tool)])
        self._instructed.add(tool.server)

    def _add_line(self, tool: Tool, *, brief: bool = False) -> None:
        if tool not in self._tools:
            self._more.setdefault(tool, self._line(tool, brief=brief))

    def _line(self, tool: Tool, *, brief: bool = False) -> Json:
        text = tool.summary
        line = {"name": tool.public, "summary": cut(text, _BRIEF_BYTES) if brief else text}
        if tool.public in self._listed:
            return line | {"listed": True}
        return line | _call_with(self._view, tool)

    def _instructions_due(self, tool: Tool) -> str:
        return "" if tool.server in self._instructed else self._instructions(tool.server, cut)

    def _instructions(self, server: str, shorten: Callable[[str], str] = str) -> str:
        entry = self._view.servers.get(server)
        text = printable(entry.listing.instructions.strip()) if entry else ""
        return text and f"Instructions of {self._view.label(server)}:\n{shorten(text)}"


def _call_with(view: View, tool: Tool) -> Json:
    route = view.call_tool_for(tool)
    return {"callWith": route} if route != CALL_TOOL or view.offers_read_only else {}


def _tokens(value: object) -> float:
    return tokens(compact(value))
