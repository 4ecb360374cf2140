"""An index in segments, so that an update costs what the change does.

A *segment* holds the rows of some sections, and never changes. The first one is large, and has a
file that proxies share. Sections that it lacks are in small segments above it. A row whose
section has left the catalog is a *tombstone*: it stays in its segment, and searches pass over it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from toolsearch.index.segments.files import Arrays, SegmentFiles
from toolsearch.index.segments.sections import Section

FEW_ROWS = 256
"""So many are indexed about as fast as a file is read."""
_DRIFT_SHARE = 1 / 8
"""Of a catalog, in rows above the first segment and tombstones in it, before all is merged."""


class Segment:
    """`sizes` has the number of rows of each section, by key, in the order of the rows."""

    def __init__(self, sizes: Mapping[str, int], arrays: Arrays) -> None:
        self.sizes, self.arrays = sizes, arrays
        *starts, self.size = [0, *accumulate(sizes.values())]
        self.first_rows = dict(zip(sizes, starts, strict=True))
        self.is_saved = False


_S = TypeVar("_S", bound=Segment)


class Stack(Generic[_S]):
    """Where each tool of a catalog is in some segments. It keeps only those that have any."""

    def __init__(self, sections: Sequence[Section], segments: Sequence[_S]) -> None:
        self.sections = sections
        self.missing: list[Section] = []
        """Those that no segment has."""
        runs: dict[_S, list[list[int]]] = {segment: [] for segment in segments}
        self.size = 0
        for section in sections:
            count = len(section.names)
            for segment, own in runs.items():
                if (row := segment.first_rows.get(section.key)) is not None:
                    last_row, last_position, length = own[-1] if own else (-1, -1, 0)
                    if (last_row + length, last_position + length) == (row, self.size):
                        own[-1][2] += count
                    else:
                        own.append([row, self.size, count])
                    break
            else:
                self.missing.append(section)
            self.size += count
        self.segments = [segment for segment, own in runs.items() if own]
        self.live = [sum(count for _, _, count in runs[segment]) for segment in self.segments]
        """How many rows of each segment are not tombstones."""
        self.positions = [np.full(segment.size, -1, np.int32) for segment in self.segments]
        """For each segment, each row's position in the catalog; -1 for a tombstone."""
        for segment, positions in zip(self.segments, self.positions, strict=True):
            for row, position, count in runs[segment]:
                positions[row : row + count] = np.arange(position, position + count)

    def live_rows(self, segment: int) -> tuple[NDArray[Any], NDArray[np.int32]]:
        """Return the rows of one segment that are not tombstones, and their positions."""
        rows = np.flatnonzero(self.positions[segment] >= 0)
        return rows, self.positions[segment][rows]


@dataclass(frozen=True)
class SegmentMerger(Generic[_S]):
    """Brings one kind of index up to date."""

    kind: Callable[[Mapping[str, int], Arrays], _S]
    index: Callable[[Sequence[Section]], Arrays]
    """Makes the arrays for some sections, from their documents."""
    merge: Callable[[Stack[_S]], Arrays]
    """Makes the arrays for all of a stack's sections, from its segments."""
    files: SegmentFiles | None = None

    def build(
        self, sections: Sequence[Section], earlier: Stack[_S] | None, on_top: bool
    ) -> Stack[_S]:
        """Index what an earlier stack, or else the nearest file, lacks.

        With `on_top`, the earlier segments stay as they are and nothing is saved.
        """
        if on_top:
            return self._over(sections, earlier.segments if earlier else [])
        return self._update(sections, earlier)

    def _over(self, sections: Sequence[Section], segments: Sequence[_S]) -> Stack[_S]:
        stack = Stack(sections, segments)
        if not stack.missing:
            return stack
        segment = self.kind(sizes_of(stack.missing), self.index(stack.missing))
        return Stack(sections, [*stack.segments, segment])

    def _update(self, sections: Sequence[Section], earlier: Stack[_S] | None) -> Stack[_S]:
        segments = earlier.segments if earlier else []
        if not any(section.key in segment.sizes for segment in segments for section in sections):
            segments = [*segments, *self._saved(sections)]
        stack = self._over(sections, segments)
        if not stack.segments:
            return stack
        # Each start indexes anew what its file lacks, so it accepts less of that.
        allowed = max(FEW_ROWS, stack.size * _DRIFT_SHARE if earlier else 0)
        if stack.size + stack.segments[0].size - 2 * stack.live[0] > allowed:
            stack = self._merged(stack, 0)
        elif (first := _first_to_merge(stack.live)) < len(stack.segments) - 1:
            stack = self._merged(stack, first)
        base = stack.segments[0]
        is_new = base.size == stack.size == stack.live[0] and not base.is_saved
        is_due = is_new and (earlier is None or stack.size > FEW_ROWS)
        if self.files and is_due:
            self.files.save(base.sizes, base.arrays)
            base.is_saved = True
        return stack

    def _saved(self, sections: Sequence[Section]) -> list[_S]:
        found = self.files.nearest(sizes_of(sections)) if self.files else None
        if found is None:
            return []
        try:
            segment = self.kind(*found)
        except RuntimeError:  # Written by a version of FAISS with another format.
            return []
        segment.is_saved = True
        return [segment]

    def _merged(self, stack: Stack[_S], first: int) -> Stack[_S]:
        kept = stack.segments[:first]
        sections = Stack(stack.sections, kept).missing
        segment = self.kind(sizes_of(sections), self.merge(Stack(sections, stack.segments[first:])))
        return Stack(stack.sections, [*kept, segment])


def _first_to_merge(live: Sequence[int]) -> int:
    """Each upper segment stays twice as large as all above it, so there are only a few."""
    first = len(live) - 1
    while first > 1 and live[first - 1] <= 2 * sum(live[first:]):
        first -= 1
    return first


def sizes_of(sections: Sequence[Section]) -> dict[str, int]:
    return {section.key: len(section.names) for section in sections}
