"""Learning from use: earlier queries lift the tools that they led to."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from toolsearch.index.arrays import Floats, dot
from toolsearch.index.vectors import from_bytes


@dataclass(frozen=True)
class Example:
    """A query, the tool that was then called with success, and the query's stored vector."""

    query: str
    server: str
    name: str
    vector: bytes


class QueryMemory:
    """Examples made with one model, for any ranker of that model. Immutable."""

    def __init__(self, examples: Sequence[Example]) -> None:
        # A damaged record must not cost the others, so the commonest length is the right one.
        lengths = Counter(len(e.vector) for e in examples if e.vector and len(e.vector) % 2 == 0)
        length = max(lengths, key=lengths.__getitem__, default=None)
        distinct = {(e.query, e.server, e.name): e for e in examples if len(e.vector) == length}
        self._examples = list(distinct.values())
        stored = [example.vector for example in self._examples]
        self._vectors = from_bytes(stored) if stored else np.empty((0, 0), np.float32)

    def __len__(self) -> int:
        return len(self._examples)

    def support(self, query: Floats, floor: float) -> dict[tuple[str, str], float]:
        """Return, by server and name, how much the examples speak for a tool, from 0 to 1.

        An example counts by how far its cosine is on the way from `floor` to 1. Several add up
        as a root of squares, so that many faint ones do not outweigh a close one.
        """
        if self._vectors.shape[1] != len(query) or floor >= 1:
            return {}
        excess = (dot(self._vectors, query) - floor) / (1 - floor)
        squares: defaultdict[tuple[str, str], float] = defaultdict(float)
        for row in np.flatnonzero(excess > 0):
            example = self._examples[row]
            squares[example.server, example.name] += float(excess[row]) ** 2
        return {tool: min(total, 1.0) ** 0.5 for tool, total in squares.items()}
