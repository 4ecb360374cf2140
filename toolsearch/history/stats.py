"""Sums the record. The database does the adding, so no event is read one by one."""

import itertools
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

from toolsearch.catalog.names.public import SEARCH_TOOLS
from toolsearch.history.events import EVERY_EVENT, OUTCOMES, PROBLEMS, Filter
from toolsearch.history.tables import MAX_EVENTS, condition
from toolsearch.store.store import Store

SAVING_METHOD = (
    "Each search or call of a model counts as one request. Upfront, a call's request holds every "
    "tool's definition. Here it holds the resident tokens and the conversation's search answers so "
    "far, and searches, refusals and read_result are requests of our own. Turns with no call are "
    "not seen, and a client that defers tools by itself would have sent less than upfront."
)
_QUARTER_HOUR = 900
"""In every time zone, a day begins at a multiple of this many seconds."""


class Use(NamedTuple):
    """The calls of one tool, or of all of one server's."""

    server: str
    tool: str
    """Empty in a server's sum."""
    outcomes: Mapping[str, int]
    median_seconds: float | None
    """Of the calls that got a result, to within a fifth. So is the 95th percentile."""
    p95_seconds: float | None
    tokens: int
    largest: int
    """The tokens of the largest result that a model read."""
    searched: int
    """The conversations in which it took a search."""

    @property
    def calls(self) -> int:
        return sum(self.outcomes.values())

    @property
    def problems(self) -> int:
        return sum(self.outcomes.get(outcome, 0) for outcome in PROBLEMS)


class Day(NamedTuple):
    """One local day's use. `upfront` less `sent` is the tokens that it saved."""

    day: date
    searches: int
    calls: int
    problems: int
    upfront: int
    sent: int
    withheld: int


class Miss(NamedTuple):
    """A query that missed, however often."""

    query: str
    why: str
    led_to: str
    times: int


class Stats(NamedTuple):
    """The sums of the events that a filter admits."""

    tools: Sequence[Use]
    """The most called first, with the proxy's own tools and names that were no tool's."""
    servers: Sequence[Use]
    days: Sequence[Day]
    """The days with an event, in order."""
    conversations: int
    """How many conversations a model took part in."""
    missed: int
    misses: Sequence[Miss]
    """The most frequent first."""

    @property
    def searches(self) -> int:
        return sum(day.searches for day in self.days)

    @property
    def calls(self) -> int:
        return sum(day.calls for day in self.days)

    @property
    def problems(self) -> int:
        return sum(day.problems for day in self.days)

    @property
    def upfront(self) -> int:
        return sum(day.upfront for day in self.days)

    @property
    def sent(self) -> int:
        return sum(day.sent for day in self.days)

    @property
    def saved(self) -> int:
        """By `SAVING_METHOD`. It is below zero where deferral cost more than it kept out."""
        return self.upfront - self.sent

    @property
    def withheld(self) -> int:
        """Tokens of results that were cut or went to a script, each counted once."""
        return sum(day.withheld for day in self.days)


def read_stats(store: Store, wanted: Filter = EVERY_EVENT, *, misses: int = MAX_EVENTS) -> Stats:
    """Sums the events, and lists up to `misses` queries that missed."""
    where, values = condition(wanted)
    missing = f"FROM queries JOIN events ON id = event WHERE miss <> '' AND {where}"
    with store.database.transaction(write=False) as db:
        sums = db.run(
            f"SELECT server, tool, {_sum('tokens')}, MAX(tokens - withheld), {_sum('searched')}, "
            f"{', '.join(_count([outcome]) for outcome in OUTCOMES)} "
            f"FROM events WHERE {where} GROUP BY server, tool",
            values,
        )
        bands = db.run(
            f"SELECT server, tool, AVG(seconds), COUNT(*) FROM events WHERE {where} "
            "AND outcome IN ('ok', 'error') GROUP BY server, tool, band",
            values,
        )
        quarters = db.run(
            f"SELECT at / {_QUARTER_HOUR * 1000}, COUNT(*), "
            f"COUNT(*) FILTER (WHERE tool = '{SEARCH_TOOLS}'), "
            f"{_count(PROBLEMS)}, {_sum('upfront')}, {_sum('sent')}, "
            f"{_sum('withheld')} FROM events WHERE {where} GROUP BY 1 ORDER BY 1",
            values,
        )
        [(conversations,)] = db.run(
            f"SELECT COUNT(DISTINCT conversation) FROM events WHERE sent > 0 AND {where}", values
        )
        [(missed,)] = db.run(f"SELECT COUNT(*) {missing}", values)
        listed = db.run(
            f"SELECT query, miss, led_to, COUNT(*) {missing} GROUP BY query, miss, led_to "
            "ORDER BY 4 DESC, MAX(event) DESC, query LIMIT ?",
            (*values, misses),
        )
    return Stats(
        *_uses(sums, bands),
        _days(quarters),
        conversations,
        missed,
        [Miss(*row) for row in listed],
    )


def _sum(column: str) -> str:
    return f"CAST(SUM({column}) AS BIGINT)"


def _count(outcomes: Sequence[str]) -> str:
    listed = ", ".join(f"'{outcome}'" for outcome in outcomes)
    return f"COUNT(*) FILTER (WHERE outcome IN ({listed}))"


def _uses(sums: Sequence[Any], bands: Sequence[Any]) -> tuple[list[Use], list[Use]]:
    """By tool, and by server. A band is the mean and the number of calls of about one duration."""
    times, by_server, by_tool = defaultdict(list), defaultdict(list), defaultdict(list)
    for server, tool, seconds, calls in bands:
        times[server, tool].append((seconds, calls))
    for row in sums:
        by_server[row[0]].append(row)
        by_tool[row[1]].append(row)  # A name has no server for the time when it was no tool's.

    def use(server: str, tool: str, rows: Sequence[Any]) -> Use:
        servers, tools, tokens, largest, searched, *counts = zip(*rows, strict=True)
        outcomes = {name: n for name, n in zip(OUTCOMES, map(sum, counts), strict=True) if n}
        by_time = sorted(band for key in zip(servers, tools, strict=True) for band in times[key])
        median, p95 = _percentiles(by_time, 0.5, 0.95)
        return Use(server, tool, outcomes, median, p95, sum(tokens), max(largest), sum(searched))

    def by_calls(uses: Iterable[Use]) -> list[Use]:
        return sorted(uses, key=lambda use: (-use.calls, use.server, use.tool))

    return (
        by_calls(use(max(row[0] for row in rows), tool, rows) for tool, rows in by_tool.items()),
        by_calls(use(server, "", rows) for server, rows in by_server.items() if server),
    )


def _percentiles(by_time: Sequence[tuple[float, int]], *shares: float) -> list[float | None]:
    ranks = list(itertools.accumulate(calls for _, calls in by_time))
    return [by_time[bisect_left(ranks, s * ranks[-1])][0] if ranks else None for s in shares]


def _days(quarters: Sequence[Any]) -> list[Day]:
    days = []
    for day, rows in itertools.groupby(
        quarters, lambda row: date.fromtimestamp(row[0] * _QUARTER_HOUR)
    ):
        _, events, searches, *rest = map(sum, zip(*rows, strict=True))
        days.append(Day(day, searches, events - searches, *rest))
    return days
