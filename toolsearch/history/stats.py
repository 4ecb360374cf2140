"""Sums the record. The database does the adding, so no event is read one by one."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

from toolsearch.catalog.names import SEARCH_TOOLS
from toolsearch.history.events import EVERY_EVENT, PROBLEMS, Filter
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
    """Those with an event, in order."""
    conversations: int
    """Those that a model took part in."""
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


class _Band(NamedTuple):
    """The calls of one tool that had one outcome and took about the same time."""

    server: str
    tool: str
    outcome: str
    calls: int
    seconds: float
    tokens: int
    largest: int
    searched: int


def read_stats(store: Store, wanted: Filter = EVERY_EVENT, *, misses: int = MAX_EVENTS) -> Stats:
    """It lists up to `misses` queries that missed."""
    where, values = condition(wanted)
    missing = f"FROM queries JOIN events ON id = event WHERE miss <> '' AND {where}"
    problems = ", ".join(f"'{outcome}'" for outcome in PROBLEMS)
    with store.database.transaction(write=False) as db:
        bands = db.run(
            f"SELECT server, tool, outcome, COUNT(*), AVG(seconds), {_sum('tokens')}, "
            f"MAX(tokens - withheld), {_sum('searched')} FROM events WHERE {where} "
            "GROUP BY band, tool, outcome, server",
            values,
        )
        quarters = db.run(
            f"SELECT at / {_QUARTER_HOUR * 1000}, COUNT(*), "
            f"COUNT(*) FILTER (WHERE tool = '{SEARCH_TOOLS}'), "
            f"COUNT(*) FILTER (WHERE outcome IN ({problems})), {_sum('upfront')}, {_sum('sent')}, "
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
    by_time = sorted(map(_Band._make, bands), key=lambda band: band.seconds)
    return Stats(
        _uses(by_time, lambda band: (band.server, band.tool)),
        _uses([band for band in by_time if band.server], lambda band: (band.server, "")),
        _days(quarters),
        conversations,
        missed,
        [Miss(*row) for row in listed],
    )


def _sum(column: str) -> str:
    return f"CAST(SUM({column}) AS BIGINT)"


def _uses(by_time: Sequence[_Band], key: Callable[[_Band], tuple[str, str]]) -> list[Use]:
    groups = defaultdict(list)
    for band in by_time:
        groups[key(band)].append(band)
    uses = []
    for (server, tool), bands in groups.items():
        outcomes: Counter[str] = Counter()
        for band in bands:
            outcomes[band.outcome] += band.calls
        answered = [band for band in bands if band.outcome in ("ok", "error")]
        uses.append(
            Use(
                server,
                tool,
                dict(outcomes),
                _percentile(answered, 0.5),
                _percentile(answered, 0.95),
                tokens=sum(band.tokens for band in bands),
                largest=max(band.largest for band in bands),
                searched=sum(band.searched for band in bands),
            )
        )
    return sorted(uses, key=lambda use: (-use.calls, use.server, use.tool))


def _percentile(by_time: Sequence[_Band], share: float) -> float | None:
    rank = math.ceil(share * sum(band.calls for band in by_time))
    for band in by_time:
        if (rank := rank - band.calls) <= 0:
            return band.seconds
    return None


def _days(quarters: Sequence[Any]) -> list[Day]:
    days = []
    for day, rows in itertools.groupby(
        quarters, lambda row: date.fromtimestamp(row[0] * _QUARTER_HOUR)
    ):
        _, events, searches, *rest = map(sum, zip(*rows, strict=True))
        days.append(Day(day, searches, events - searches, *rest))
    return days
