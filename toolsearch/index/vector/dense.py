"""Search by vector, over the segments of one catalog."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from toolsearch.index.arrays import Floats, Mask, Positions, dot, highest, unit
from toolsearch.index.segments.files import Arrays
from toolsearch.index.segments.stack import Stack
from toolsearch.index.vector.vector_segment import VectorSegment, vector_arrays

# From so many vectors on, searching short codes first saves a quarter of a millisecond or more.
APPROXIMATE_FROM = 5_000
# Enough tools to know the mean and spread of a query's similarities to within a few percent.
SAMPLE_SIZE = 512
# How much of what all tools share ("returns data through the API") is taken out of each. Not
# all of it, since in a small catalog that is the subject too.
CENTRING = 0.75


class DenseIndex:
    """Inner-product search over unit vectors. Some tools may have none yet, but not all."""

    def __init__(self, stack: Stack[VectorSegment]) -> None:
        self.stack = stack
        self.dimensions = stack.segments[0].dimensions
        self._segment_of = np.full(stack.size, -1, np.int8)
        self._row_of = np.zeros(stack.size, np.int32)
        self._usable: list[Mask | None] = []
        """For each segment, the rows to search, unless that is all."""
        for number, segment in enumerate(stack.segments):
            positions = stack.positions[number]
            usable = positions >= 0
            if not segment.is_saved:
                usable &= segment.keys != b""
            self._usable.append(None if usable.all() else usable)
            rows = np.flatnonzero(usable)
            self._segment_of[positions[rows]], self._row_of[positions[rows]] = number, rows
        self.unembedded = int(np.count_nonzero(self._segment_of < 0))

    def nearest(self, query: Floats, count: int, among: Mask | None) -> Positions:
        """Return the positions of the tools that are nearest to a query, the nearest first."""
        found = []
        for segment, positions, usable in zip(
            self.stack.segments, self.stack.positions, self._usable, strict=True
        ):
            if among is not None:
                usable = among.take(positions) & (True if usable is None else usable)
            found.append(positions[segment.candidates(query, count, usable)])
        if len(found) == 1 and len(found[0]) <= count:  # An exact search, which has ordered them.
            return found[0].astype(np.int64)
        pool = np.sort(np.concatenate(found)).astype(np.int64)
        return pool[highest(dot(self.vectors(pool), query), count)]

    def compare(self, query: Floats, positions: Positions) -> tuple[Floats, Floats]:
        """Return a query's cosine with each given tool, and that as a z-score over the catalog.

        A z-score means the same for every model and query, so it can be added to other evidence.
        """
        vectors, (centre, sample) = self.vectors(positions), self._background
        cosines, usual = dot(vectors, query), dot(sample, query)
        vectors -= centre
        lengths = np.sqrt(dot(vectors, vectors)) + np.float32(1e-12)
        mean = usual.sum() / len(usual)
        usual -= mean
        spread = math.sqrt(dot(usual, usual) / len(usual)) + 1e-4
        return cosines, (dot(vectors, query) / lengths - mean) / np.float32(spread)

    def lacks(self, positions: Positions) -> Mask:
        """Tell which of these tools have no vector yet."""
        return np.asarray(self._segment_of[positions] < 0)

    def keys(self) -> set[str]:
        """Return the keys of the catalog's vectors."""
        segments = enumerate(self.stack.segments)
        keys = (each.keys[self.stack.live_rows(number)[0]].tolist() for number, each in segments)
        return {key.decode() for own in keys for key in own}

    @cached_property
    def _background(self) -> tuple[Floats, Floats]:
        embedded = np.flatnonzero(self._segment_of >= 0)
        count = min(len(embedded), SAMPLE_SIZE)
        sample = self.vectors(embedded[np.arange(count) * len(embedded) // count])
        centre = CENTRING * sample.mean(axis=0)
        return centre, unit(sample - centre)

    def vectors(self, positions: Positions) -> Floats:
        segments, rows = self.stack.segments, self._row_of[positions]
        if len(segments) == 1 and not self.unembedded:
            return segments[0].vectors(rows)
        vectors = np.zeros((len(rows), self.dimensions), np.float32)
        segment_of = self._segment_of[positions]
        for number, segment in enumerate(segments):
            if len(own := np.flatnonzero(segment_of == number)):
                vectors[own] = segment.vectors(rows[own])
        return vectors


def index_vectors(keys: Sequence[str | bytes], stored: Sequence[bytes]) -> Arrays:
    return vector_arrays(keys, stored, approximate=len(stored) >= APPROXIMATE_FROM)


def merge_vectors(stack: Stack[VectorSegment]) -> Arrays:
    keys, stored = [b""] * stack.size, [b""] * stack.size
    for number, segment in enumerate(stack.segments):
        rows, positions = stack.live_rows(number)
        for position, key, vector in zip(
            positions.tolist(), segment.keys[rows].tolist(), segment.stored(rows), strict=True
        ):
            keys[position], stored[position] = key, vector
    return index_vectors(keys, stored)
