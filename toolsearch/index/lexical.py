"""BM25F: keyword scores over a tool's name, server, description and parameters."""

from collections.abc import Iterable, Sequence

import numpy as np

from toolsearch.index.arrays import Floats, Positions
from toolsearch.index.documents import Document, clean, parameter_text
from toolsearch.index.words import terms

K1 = 1.2
B = 0.75
FIELD_WEIGHTS = (2.0, 2.0, 1.0, 0.3)


def _fields(document: Document) -> tuple[str, ...]:
    return (
        f"{clean(document.name)} {clean(document.title)}",
        clean(document.server),
        clean(document.description),
        parameter_text(document.schema),
    )


class LexicalIndex:
    """For each term, the documents that hold it and what it scores in each."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self.size = len(documents)
        ids: dict[str, int] = {}
        keys, weights = [np.empty(0, np.int64)], [np.empty(0)]
        for weight, texts in zip(
            FIELD_WEIGHTS, zip(*map(_fields, documents), strict=True), strict=False
        ):
            rows = [[ids.setdefault(term, len(ids)) for term in terms(text)] for text in texts]
            lengths = np.array([len(row) for row in rows])
            owners = np.repeat(np.arange(self.size), lengths)
            keys.append(np.array([i for row in rows for i in row], np.int64) * self.size + owners)
            weights.append(weight / (1 - B + B * lengths[owners] / max(lengths.mean(), 1)))
        pairs, inverse = np.unique(np.concatenate(keys), return_inverse=True)
        frequency = np.bincount(inverse, np.concatenate(weights))
        term_ids, positions = np.divmod(pairs, max(self.size, 1))
        counts = np.bincount(term_ids, minlength=len(ids))
        idf = np.log1p((self.size - counts + 0.5) / (counts + 0.5))
        self._ids = ids
        self._positions: Positions = positions
        self._starts = np.concatenate([[0], np.cumsum(counts)])
        self._scores = (idf[term_ids] * frequency * (K1 + 1) / (frequency + K1)).astype(np.float32)

    def scores(self, query_terms: Iterable[str]) -> Floats:
        """Return every document's score."""
        scores = np.zeros(self.size, np.float32)
        for term in dict.fromkeys(query_terms):
            if (i := self._ids.get(term)) is not None:
                span = slice(self._starts[i], self._starts[i + 1])
                scores[self._positions[span]] += self._scores[span]
        return scores
