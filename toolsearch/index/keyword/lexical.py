"""BM25F: keyword scores over a tool's name, server, description and parameters.

A term's scores are worked out when a query first has it, from the counts of the whole catalog.
So they are the same whichever segments those counts are in.
"""

import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from toolsearch.index.arrays import Floats
from toolsearch.index.keyword.term_segment import (
    RECIPE,
    TermSegment,
    hashes_of,
    index_terms,
    merge_terms,
)
from toolsearch.index.segments.files import SegmentFiles
from toolsearch.index.segments.sections import Documents
from toolsearch.index.segments.stack import SegmentMerger, Stack

K1 = 1.2
B = 0.5
# Name, server, title and description, parameters, the server's description.
FIELD_WEIGHTS = (2.0, 2.0, 1.0, 0.5, 0.2)
# Added for a name that the query spells out in full, and as a square for a part of one: so
# "get issue" prefers `get_issue` to `get_issue_link`.
WHOLE_NAME_SCORE = 3.2

# Scored postings that are kept, for each tool of the catalog. It has about twice as many.
_KEPT_A_TOOL, _KEPT_AT_LEAST = 12, 500_000
_TERM_OVERHEAD = 64
# Fewer tools are indexed about as fast as a file is read.
_WORTH_SAVING = 200


class _Term(NamedTuple):
    """The tools with a term and its score in each; those with it in their name, and its share."""

    positions: NDArray[np.int32]
    scores: Floats
    named: NDArray[np.int32]
    shares: Floats


class LexicalIndex:
    """Scores the tools of one catalog. Safe to share between threads."""

    def __init__(self, stack: Stack[TermSegment]) -> None:
        self.stack, self.size = stack, stack.size
        room = max(self.size * _KEPT_A_TOOL, _KEPT_AT_LEAST)
        self._terms: LRUCache[str, _Term] = LRUCache(room, lambda t: len(t[0]) + _TERM_OVERHEAD)
        self._lock = threading.Lock()
        self._field_weights, self._name_totals = self._weigh_fields(), self._sum_names()

    @classmethod
    def build(
        cls,
        documents: Documents,
        folder: Path | None = None,
        earlier: Self | None = None,
        *,
        on_top: bool = False,
    ) -> Self:
        """Index what an earlier index, or else a file in `folder`, does not have.

        With `on_top`, that goes in a segment of its own, and nothing is merged or saved.
        """
        worth_saving = folder is not None and len(documents) >= _WORTH_SAVING
        files = SegmentFiles(folder, RECIPE, ".terms") if folder and worth_saving else None
        merger = SegmentMerger(TermSegment, index_terms, merge_terms, files)
        return cls(merger.build(documents.sections, earlier.stack if earlier else None, on_top))

    def scores(self, query_terms: Iterable[str]) -> Floats:
        """Return every tool's score, which is zero if it has none of the terms."""
        scores = np.zeros(self.size, np.float32)
        if found := self._scored(query_terms):
            positions, values, named, parts = map(np.concatenate, zip(*found, strict=True))
            np.add.at(scores, positions, values)
            shares = np.zeros(self.size, np.float32)
            np.add.at(shares, named, parts)
            scores[named] += np.square(shares[named]) * np.float32(WHOLE_NAME_SCORE)
        return scores

    def tools_with(self, term: str) -> int:
        """Return how many tools have a term."""
        return sum(len(found.positions) for found in self._scored([term]))

    def full_score(self, query_terms: Iterable[str]) -> float:
        """Return the score of an ordinary tool that had each of the terms once."""
        counts = [len(found.positions) or 1 for found in self._scored(query_terms)]
        return float(_idf(np.array(counts), self.size).sum())

    def _scored(self, query_terms: Iterable[str]) -> list[_Term]:
        with self._lock:
            known = {term: self._terms.get(term) for term in query_terms if self.size}
        if new := [term for term, found in known.items() if found is None]:
            scored = dict(zip(new, self._score(new), strict=True))
            known |= scored
            with self._lock:
                self._terms.update(scored)
        return [found for found in known.values() if found]

    def _score(self, words: Sequence[str]) -> Iterable[_Term]:
        hashes, segments = hashes_of(words), self.stack.segments
        for places in zip(*(each.places(hashes).tolist() for each in segments), strict=True):
            parts = [self._postings(segment, place) for segment, place in enumerate(places)]
            positions, counts = map(np.concatenate, zip(*parts, strict=True))
            idf = _idf(len(positions), self.size)
            frequency = np.einsum("nf,nf->n", counts, self._field_weights.take(positions, axis=0))
            named = positions[counts[:, 0] > 0]
            scores = frequency / (frequency + np.float32(K1)) * np.float32(idf * (K1 + 1))
            yield _Term(positions, scores, named, idf / self._name_totals.take(named))

    def _postings(self, number: int, place: int) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
        segment = self.stack.segments[number]
        span = slice(*segment.starts[place : place + 2].tolist()) if place >= 0 else slice(0)
        positions = self.stack.positions[number].take(segment.rows[span])
        counts = segment.counts(span)
        if self.stack.live[number] == segment.size:
            return positions, counts
        return positions[positions >= 0], counts.compress(positions >= 0, axis=0)

    def _weigh_fields(self) -> Floats:
        """What one occurrence counts in each field of each tool: less where that is long."""
        lengths = np.zeros((self.size, len(FIELD_WEIGHTS)), np.int32)
        for number, segment in enumerate(self.stack.segments):
            rows, positions = self.stack.live_rows(number)
            lengths[positions] = segment.lengths[rows]
        usual = lengths.sum(axis=0) / np.maximum(np.count_nonzero(lengths, axis=0), 1)
        return np.asarray(FIELD_WEIGHTS / (1 - B + B * lengths / np.maximum(usual, 1)), np.float32)

    def _sum_names(self) -> Floats:
        """For each tool, the sum of the IDFs of its name's terms."""
        stack, totals = self.stack, np.zeros(self.size, np.float32)
        counts = [self._tools_by_term(number) for number in range(len(stack.segments))]
        for number, segment in enumerate(stack.segments):
            tools = counts[number].copy()
            for other, own in zip(stack.segments, counts, strict=True):
                if other is not segment:
                    places = other.places(segment.terms)
                    tools[places >= 0] += own[places[places >= 0]]
            idf = _idf(tools, self.size)[segment.name_terms]
            rows, positions = stack.live_rows(number)
            totals[positions] = np.bincount(segment.name_rows, idf, segment.size)[rows]
        return totals

    def _tools_by_term(self, number: int) -> NDArray[np.int64]:
        segment, positions = self.stack.segments[number], self.stack.positions[number]
        counts = np.diff(segment.starts)
        if self.stack.live[number] < segment.size:
            tombstones = np.flatnonzero((positions < 0).take(segment.rows))
            counts -= np.bincount(
                segment.starts.searchsorted(tombstones, "right") - 1, minlength=len(counts)
            )
        return counts


def _idf(tools_with_term: Any, size: int) -> Any:
    """For one count or an array of them."""
    return np.float32(np.log1p((size - tools_with_term + 0.5) / (tools_with_term + 0.5)))
