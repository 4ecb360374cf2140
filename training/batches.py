"""Batches in which tools are hard to tell apart, and the pairs that must not be told apart."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from toolsearch.index.arrays import Floats, unit
from toolsearch.index.words import terms
from training.data import Lesson

BATCH_TOOLS = 48
# A batch is made of groups, each of one server's tools that have the most words in common.
GROUP_TOOLS = 12
# How often the next group starts from a look-alike on another server, and not at random.
_LOOK_ALIKE_SHARE = 0.4
# Tools of two servers that are this alike may both be right for a query.
_SAME_JOB = 0.55


class Batcher:
    """Judges likeness by the words of tools' names and descriptions."""

    def __init__(self, lessons: Sequence[Lesson]) -> None:
        tools = [lesson.tool for lesson in lessons]
        self._servers = np.unique([tool.server for tool in tools], return_inverse=True)[1]
        self._products = [set(terms(tool.server)) for tool in tools]
        self._words = [set(terms(f"{t.server} {t.name} {t.description[:200]}")) for t in tools]
        names = [set(terms(t.name)) - own for t, own in zip(tools, self._products, strict=True)]
        self._likeness = (_cosines(names) + _cosines(self._words)) / 2

    def epoch(self, chance: random.Random) -> Iterator[list[int]]:
        """Yield every lesson's position once."""
        left = np.ones(len(self._servers), bool)
        while left.any():
            batch: list[int] = []
            while left.any() and len(batch) < BATCH_TOOLS:
                first = chance.choice(np.flatnonzero(left))
                if batch and chance.random() < _LOOK_ALIKE_SHARE:
                    first = int((self._likeness[chance.choice(batch)] * left + left).argmax())
                siblings = np.flatnonzero(left & (self._servers == self._servers[first]))
                noise = [0.3 * chance.random() for _ in siblings]
                group = siblings[np.argsort(-self._likeness[first, siblings] - noise)]
                batch.extend(group[:GROUP_TOOLS].tolist())
                left[batch] = False
            yield batch

    def also_right(self, query: str, own: int, batch: Sequence[int]) -> NDArray[np.bool_]:
        """Return which other tools of the batch may serve a query too."""
        alike = self._likeness[own, batch] > _SAME_JOB
        named = self._products[own].intersection(terms(query))
        fits = [named <= self._words[other] for other in batch]
        return alike & fits & (self._servers[batch] != self._servers[own])


def _cosines(texts: Sequence[set[str]]) -> Floats:
    """Return the TF-IDF cosine of each two sets of words."""
    counts = Counter(word for text in texts for word in text)
    columns = {word: i for i, word in enumerate(sorted(w for w in counts if counts[w] > 1))}
    rows = np.zeros((len(texts), len(columns)), np.float32)
    for row, text in zip(rows, texts, strict=True):
        for word in text & columns.keys():
            row[columns[word]] = np.log(len(texts) / counts[word])
    rows = unit(rows)
    return rows @ rows.T
