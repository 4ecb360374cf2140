"""BM25F: keyword scores over a tool's name, server, description and parameters."""

import io
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from toolsearch.index import derived
from toolsearch.index.arrays import Floats, Positions
from toolsearch.index.documents import MAX_SERVER_CHARACTERS, Document, clean, parameter_text
from toolsearch.index.words import STEMMER_VERSION, terms

K1 = 1.2
B = 0.5
# Name, server, title and description, parameters, the server's description.
FIELD_WEIGHTS = (2.0, 2.0, 1.0, 0.5, 0.2)
# Added for a name that the query spells out in full, and as a square for a part of one: so
# "get issue" prefers `get_issue` to `get_issue_link`.
WHOLE_NAME_SCORE = 3.2

# Part of a saved index's name. Raise it when the terms of a text or the arrays change.
_FORMAT = 1
# Fewer tools are indexed about as fast as a file is read.
_WORTH_SAVING = 200

Fields = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class LexicalIndex:
    """For each term, a span of postings: a tool, the term's score there, its share of the name."""

    size: int
    _ids: dict[str, int]
    _starts: Positions
    _positions: NDArray[np.int32]
    _scores: Floats
    _name_shares: Floats

    @classmethod
    def build(cls, documents: Sequence[Document], folder: Path | None = None) -> Self:
        """Index the documents, or read their index from `folder` if it was saved there."""
        rows = [_fields(document) for document in documents]
        if folder is None or len(rows) < _WORTH_SAVING:
            return cls._from_fields(rows)
        recipe = repr((_FORMAT, STEMMER_VERSION, K1, B, FIELD_WEIGHTS))
        path = folder / f"{derived.digest([recipe, *map(chr(10).join, rows)])}.terms"
        if (saved := derived.read(path)) is not None:
            return cls._from_bytes(len(rows), saved)
        index = cls._from_fields(rows)
        derived.write(path, index._to_bytes())
        return index

    def scores(self, query_terms: Iterable[str]) -> Floats:
        """Return every tool's score, which is zero if it has none of the terms."""
        ids = [self._ids[term] for term in dict.fromkeys(query_terms) if term in self._ids]
        if not ids:
            return np.zeros(self.size, np.float32)
        spans = [slice(self._starts[i], self._starts[i + 1]) for i in ids]
        positions = np.concatenate([self._positions[span] for span in spans])
        scores, shares = (
            np.bincount(positions, np.concatenate([values[span] for span in spans]), self.size)
            for values in (self._scores, self._name_shares)
        )
        return np.asarray(scores + WHOLE_NAME_SCORE * shares**2, dtype=np.float32)

    def tools_with(self, term: str) -> int:
        """Return how many tools have a term."""
        i = self._ids.get(term)
        return 0 if i is None else int(self._starts[i + 1] - self._starts[i])

    def full_score(self, query_terms: Iterable[str]) -> float:
        """Return the score of an ordinary tool that had each of the terms once."""
        counts = [self.tools_with(term) or 1 for term in set(query_terms)]
        return float(_idf(np.array(counts), self.size).sum())

    @classmethod
    def _from_fields(cls, rows: Sequence[Fields]) -> Self:
        size = max(len(rows), 1)
        ids: dict[str, int] = {}
        fields = [_count([row[i] for row in rows], ids) for i in range(len(FIELD_WEIGHTS))]
        # A key is term * size + position, so sorted keys are the postings, term by term.
        keys = np.unique(np.concatenate([field_keys for field_keys, _ in fields]))
        frequency = np.zeros(len(keys), np.float32)
        for weight, (field_keys, counts) in zip(FIELD_WEIGHTS, fields, strict=True):
            frequency[np.searchsorted(keys, field_keys)] += weight * counts
        term_ids, positions = np.divmod(keys, size)
        tools_with_term = np.bincount(term_ids, minlength=len(ids))
        idf = _idf(tools_with_term, size)[term_ids]

        in_name = np.searchsorted(keys, fields[0][0])
        name_totals = np.bincount(positions[in_name], idf[in_name], size)
        shares = np.zeros(len(keys), np.float32)
        shares[in_name] = idf[in_name] / name_totals[positions[in_name]]

        starts = np.concatenate([[0], np.cumsum(tools_with_term)])
        scores = (idf * frequency * (K1 + 1) / (frequency + K1)).astype(np.float32)
        return cls(len(rows), ids, starts, positions.astype(np.int32), scores, shares)

    def _to_bytes(self) -> memoryview:
        file = io.BytesIO()
        vocabulary = np.frombuffer("\n".join(self._ids).encode(), np.uint8)
        for values in (vocabulary, self._starts, self._positions, self._scores, self._name_shares):
            np.save(file, values, allow_pickle=False)
        return file.getbuffer()

    @classmethod
    def _from_bytes(cls, size: int, saved: memoryview) -> Self:
        file = io.BytesIO(saved)
        vocabulary, *arrays = (np.load(file, allow_pickle=False) for _ in range(5))
        words = vocabulary.tobytes().decode().splitlines()
        return cls(size, {word: i for i, word in enumerate(words)}, *arrays)


def _fields(document: Document) -> Fields:
    return (
        clean(document.name),
        clean(document.server),
        f"{clean(document.title)} {clean(document.description)}",
        parameter_text(document.schema),
        clean(document.server_description, MAX_SERVER_CHARACTERS),
    )


def _count(texts: Sequence[str], ids: dict[str, int]) -> tuple[Positions, Floats]:
    """Return one field's keys, and how often each occurs relative to the field's length."""
    found, lengths = array("q"), np.zeros(len(texts), np.int64)
    for position, text in enumerate(texts):
        row = [ids.setdefault(term, len(ids)) for term in terms(text)]
        found.extend(row)
        lengths[position] = len(row)
    size = max(len(texts), 1)
    owners = np.repeat(np.arange(len(texts)), lengths)
    keys, counts = np.unique(np.array(found, np.int64) * size + owners, return_counts=True)
    usual = max(len(found) / max(int(np.count_nonzero(lengths)), 1), 1.0)
    return keys, (counts / (1 - B + B * lengths[keys % size] / usual)).astype(np.float32)


def _idf(tools_with_term: Positions, size: int) -> Floats:
    return np.log1p((size - tools_with_term + 0.5) / (tools_with_term + 0.5)).astype(np.float32)
