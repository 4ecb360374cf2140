"""Learning from use: earlier queries lift the tools that they led to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from toolsearch.index.arrays import Floats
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
        self._examples = [example for example in examples if len(example.vector) == length]
        stored = [example.vector for example in self._examples]
        self._vectors = from_bytes(stored) if stored else np.empty((0, 0), np.float32)

    def __len__(self) -> int:
        return len(self._examples)

    def recall(self, vector: Floats, floor: float) -> dict[tuple[str, str], float]:
        """Return, by server and name, the cosine of each tool's nearest example over `floor`."""
        if self._vectors.shape[1] != len(vector):
            return {}
        cosines = np.einsum("nd,d->n", self._vectors, vector)
        nearest: dict[tuple[str, str], float] = {}
        for row in np.flatnonzero(cosines > floor):
            tool = (self._examples[row].server, self._examples[row].name)
            nearest[tool] = max(nearest.get(tool, floor), float(cosines[row]))
        return nearest
