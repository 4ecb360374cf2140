"""Works out which of a client's recent queries a call was made for. It does no I/O.

A *gap* is how far a hit scored below the best hit of its query, in the ranker's units.
"""

import re
import secrets
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from time import monotonic
from typing import NamedTuple

from msgspec import Struct, field

from toolsearch.catalog.tool import Tool

_FOLLOW_SECONDS = 600
_PROMPT_SECONDS = 120
"""A call that the hits do not explain counts only this soon after the search, or the last call."""
_MAX_QUERIES = 16
_MISSED = 4.0
"""The gap of a tool that the answer did not show."""
_OUT_OF_ORDER = 1.0
"""Added to a gap. Steps are mostly called in the order in which they were searched for."""
_CLEARLY = 1.5
"""Two tools whose gaps differ by less fit a query about equally."""
_LOOK_UP = re.compile(r"((?<![a-z])(list|search|find)|List|Search|Find)(?![a-z])")


class Asked(Struct, eq=False):
    """One query of a search, and the tool that it is taken to have led to."""

    query: str
    gaps: Mapping[str, float]
    """By public name, for the hits that the answer showed."""
    search: int
    at: float
    """When it was asked, or when its tool was called."""
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    led_to: Tool | None = None
    left_behind: bool = False
    """The client called other tools instead, and then searched again."""

    def gap(self, tool: Tool) -> float:
        return self.gaps.get(tool.public, _MISSED)


class _Reading(NamedTuple):
    """One way to explain a call: the tools that queries would get. The cheapest is taken."""

    cost: float
    pairs: Mapping[Asked, Tool]


class Pairing:
    """One client's recent queries. Each query gets one tool at most, and each call one query."""

    def __init__(self, *, stateful: bool) -> None:
        """Without `stateful`, the searches and calls may be those of several conversations."""
        self._stateful = stateful
        self._asked: deque[Asked] = deque(maxlen=_MAX_QUERIES)
        self._called: set[str] = set()
        self._searches = 0

    def searched(self, queries: Sequence[tuple[str, Mapping[str, float]]]) -> None:
        """Takes each query with its hits' scores. The pairs that were made before are now final."""
        for asked in list(self._asked):
            if asked.led_to:
                self._asked.remove(asked)
            asked.left_behind |= self._stateful and bool(self._called)
        self._called.clear()
        self._searches += 1
        for query, scores in queries:
            best = max(scores.values(), default=0)
            gaps = {name: min(best - score, _MISSED) for name, score in scores.items()}
            self._asked.append(Asked(query, gaps, self._searches, monotonic()))

    def called(self, tool: Tool, *, deferred: bool) -> list[Asked]:
        """Returns the queries that have a new tool after this successful call."""
        now = monotonic()
        recent = [asked for asked in self._asked if now - asked.at < _FOLLOW_SECONDS]
        if not recent or tool.public in self._called:
            return []
        self._called.add(tool.public)
        waiting = [asked for asked in recent if not asked.led_to]
        if not self._stateful and (unclear := _fit_alike(tool, waiting)):
            for asked in unclear:
                self._asked.remove(asked)
            return []
        readings = list(_as_a_hit(tool, recent))
        if self._stateful:
            prompt = [asked for asked in recent if now - asked.at < _PROMPT_SECONDS]
            readings += _after_a_preparation(tool, prompt)
            # The model knew better than the search, which is the most useful thing to learn.
            unserved = [asked for asked in waiting if not asked.left_behind]
            if deferred and len({asked.query for asked in unserved}) == 1 and not readings:
                readings = [_Reading(0, {asked: tool}) for asked in unserved if asked in prompt]
        pairs = min(readings, key=lambda reading: reading.cost).pairs if readings else {}
        for asked, paired in pairs.items():
            asked.led_to, asked.at = paired, now
        return list(pairs)


def _as_a_hit(tool: Tool, recent: Sequence[Asked]) -> Iterator[_Reading]:
    """A waiting query gets the tool, or gets another query's tool in exchange for this one."""
    waiting = [asked for asked in recent if not asked.led_to]
    next_step = next((asked for asked in waiting if not asked.left_behind), None)
    for asked in waiting:
        if _may_take(asked, tool):
            yield _Reading(
                asked.gap(tool) + _OUT_OF_ORDER * (asked is not next_step), {asked: tool}
            )
        for other in recent:
            if (taken := other.led_to) and _may_take(other, tool) and _may_take(asked, taken):
                cost = other.gap(tool) - other.gap(taken) + asked.gap(taken) + _OUT_OF_ORDER
                if cost < asked.gap(tool):
                    yield _Reading(cost, {other: tool, asked: taken})


def _may_take(asked: Asked, tool: Tool) -> bool:
    return tool.public in asked.gaps and not (asked.left_behind and asked.gap(tool) > _CLEARLY)


def _after_a_preparation(tool: Tool, recent: Sequence[Asked]) -> Iterator[_Reading]:
    """An earlier call only prepared for this one, as `list_issues` does for `close_issue`."""
    for asked in recent:
        if earlier := asked.led_to:
            gain = asked.gap(earlier) - asked.gap(tool)
            looked_up = _LOOK_UP.search(earlier.name) and not _LOOK_UP.search(tool.name)
            if gain > _CLEARLY or (looked_up and asked.gap(tool) == 0):
                # No more queries are served than before, which costs as much as a miss.
                yield _Reading(_MISSED - gain, {asked: tool})


def _fit_alike(tool: Tool, waiting: Sequence[Asked]) -> list[Asked]:
    """The queries that the tool fits best, if they may be different conversations' questions."""
    found = [asked for asked in waiting if tool.public in asked.gaps]
    least = min((asked.gap(tool) for asked in found), default=0)
    close = [asked for asked in found if asked.gap(tool) - least <= _OUT_OF_ORDER]
    differ = len({asked.search for asked in close}) > 1 and len({a.query for a in close}) > 1
    return close if differ else []
