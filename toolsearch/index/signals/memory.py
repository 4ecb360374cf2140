"""Learning from use: earlier queries lift the tools that they led to."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from toolsearch.index.arrays import Floats, dot
from toolsearch.index.vector.embedding import from_bytes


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
        self._vectors = from_bytes(stored) if stored else np.empty((0, 0), np.float32)

    def __len__(self) -> int:
        return len(self._examples)

    def support(self, query: Floats, floor: float) -> dict[tuple[str, str], Support]:
        """Return, by server and name, the support of the examples that are close to a query.

        An example counts by how far its cosine is on the way from `floor` to 1. Several add up
        as a root of squares, so that many faint ones do not outweigh a close one. Two tentative
        examples for one tool confirm each other.
        """
        if self._vectors.shape[1] != len(query) or floor >= 1:
            return {}
        excess = (dot(self._vectors, query) - floor) / (1 - floor)
        rows: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for row in np.flatnonzero(excess > 0).tolist():
            rows[self._examples[row].server, self._examples[row].name].append(row)
        return {
            tool: Support(
                min(float(np.linalg.norm(excess[own])), 1.0),
                len(own) == 1 and self._examples[own[0]].tentative,
            )
            for tool, own in rows.items()
        }
