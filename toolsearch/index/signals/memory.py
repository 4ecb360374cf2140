"""Learning from use: earlier queries lift the tools that they led to."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from toolsearch.index.arrays import Floats, Positions, dot
from toolsearch.index.vector.embedding import from_bytes

# Chosen on the validation split. The *floor* is the closeness to a query that an example needs.
_MIN_FLOOR, _MAX_FLOOR = 0.345, 0.9
_PIVOT, _STEEPNESS = 0.46, 0.5
_UNPAIRED_LEAD = 0.25
"""The floor rises this much of the way to 1 if the leading tool has no example."""
_LEANING = 0.2
"""Against an example, as far as the new query fits the leading tool better than the old one did."""


@dataclass(frozen=True)
class Example:
    """A query, the tool that was then called with success, and the query's stored vector."""

    query: str
    server: str
    name: str
    vector: bytes
    tentative: bool = False
    """It rests on one call, which may have been a stray one."""


class Support(NamedTuple):
    """How much the examples speak for a tool, from 0 to 1, and whether that is still one call."""

    strength: float
    tentative: bool


def floor_above(nearest: float, lead: float) -> float:
    """Return the floor for a query, given the closeness of its nearest tool.

    The better a tool's own text fits, the more an example must outdo it. So learning fills gaps.
    """
    floor = max(nearest + _STEEPNESS * (nearest - _PIVOT), _MIN_FLOOR)
    return min(floor + lead * (1 - floor), _MAX_FLOOR)


@dataclass(frozen=True)
class Recalled:
    """The examples that are close to one query, with the position of each one's tool."""

    positions: list[int]
    _tentative: list[bool]
    _vectors: Floats
    _query: Floats
    _floor: float
    _paired: set[tuple[str, str]]

    def support(
        self, leader: int, name: tuple[str, str], vectors_at: Callable[[Positions], Floats]
    ) -> dict[int, Support]:
        """Return, by position, the support for each tool against the one that leads without it.

        An example counts by how far its cosine is on the way from the floor to 1. Several add up
        as a root of squares, so that many faint ones do not outweigh a close one. Two tentative
        examples for one tool confirm each other.
        """
        floor = self._floor
        if name not in self._paired:  # The leader has no example to speak for it.
            floor += _UNPAIRED_LEAD * (1 - floor)
        # After "open an issue", "close an issue" is near, but it differs in the leader's direction.
        tools = vectors_at(np.array([leader, *self.positions], np.int64))
        leaning = dot(tools[0] - tools[1:], self._query - self._vectors)
        excess = (dot(self._vectors, self._query) - _LEANING * leaning - floor) / (1 - floor)
        rows: defaultdict[int, list[tuple[float, bool]]] = defaultdict(list)
        for position, each, tentative in zip(
            self.positions, excess.tolist(), self._tentative, strict=True
        ):
            if each > 0:
                rows[position].append((each, tentative))
        return {
            position: Support(
                min(math.hypot(*(each for each, _ in own)), 1.0), len(own) == 1 and own[0][1]
            )
            for position, own in rows.items()
        }


class QueryMemory:
    """Examples made with one model, for any ranker of that model. Immutable."""

    def __init__(self, examples: Sequence[Example]) -> None:
        # A damaged record must not cost the others, so the commonest length is the right one.
        lengths = Counter(len(e.vector) for e in examples if e.vector and len(e.vector) % 2 == 0)
        length = max(lengths, key=lengths.__getitem__, default=None)
        distinct: dict[tuple[str, str, str], Example] = {}
        for example in (e for e in examples if len(e.vector) == length):
            key = (example.query, example.server, example.name)
            distinct[key] = replace(example, tentative=False) if key in distinct else example
        self._examples = list(distinct.values())
        stored = [example.vector for example in self._examples]
        self._tools = {(example.server, example.name) for example in self._examples}
        self._vectors = from_bytes(stored) if stored else np.empty((0, 0), np.float32)

    def __len__(self) -> int:
        return len(self._examples)

    def recall(
        self, query: Floats, floor: float, position_of: Callable[[str, str], int | None]
    ) -> Recalled | None:
        """Return the examples whose cosine is above `floor`, and whose tools have a position."""
        if self._vectors.shape[1] != len(query) or floor >= 1:
            return None
        found = {}
        for row in np.flatnonzero(dot(self._vectors, query) > floor).tolist():
            example = self._examples[row]
            if (position := position_of(example.server, example.name)) is not None:
                found[row] = position
        if not found:
            return None
        tentative = [self._examples[row].tentative for row in found]
        vectors = self._vectors[list(found)]
        return Recalled(list(found.values()), tentative, vectors, query, floor, self._tools)
