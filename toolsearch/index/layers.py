"""An index in layers, so that an update costs what the change does.

A *layer* holds the rows of some sections, and never changes. The first one is large, and has a
file that proxies share. Sections that it lacks are in small layers above it. A row whose
section has left the catalog is *dead*: it stays in its layer, and searches pass over it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from toolsearch.index.layer_files import Arrays, LayerFiles
from toolsearch.index.sections import Section

FEW_ROWS = 256
"""So many are indexed about as fast as a file is read."""
_DRIFT_SHARE = 1 / 8
"""Of a catalog, in rows above the first layer and dead rows in it, before all is merged."""


class Layer:
    """`sizes` has the number of rows of each section, by key, in the order of the rows."""

    def __init__(self, sizes: Mapping[str, int], arrays: Arrays) -> None:
        self.sizes, self.arrays = sizes, arrays
        *starts, self.size = [0, *accumulate(sizes.values())]
        self.first_rows = dict(zip(sizes, starts, strict=True))
        self.is_saved = False


_L = TypeVar("_L", bound=Layer)


class Stack(Generic[_L]):
    """Where each tool of a catalog is in some layers. It keeps only those that have any."""

    def __init__(self, sections: Sequence[Section], layers: Sequence[_L]) -> None:
        self.sections = sections
        self.missing: list[Section] = []
        """Those that no layer has."""
        runs: dict[_L, list[list[int]]] = {layer: [] for layer in layers}
        self.size = 0
        for section in sections:
            count = len(section.names)
            for layer, own in runs.items():
                if (row := layer.first_rows.get(section.key)) is not None:
                    if own and (own[-1][0] + own[-1][2], own[-1][1] + own[-1][2]) == (
                        row,
                        self.size,
                    ):
                        own[-1][2] += count
                    else:
                        own.append([row, self.size, count])
                    break
            else:
                self.missing.append(section)
            self.size += count
        self.layers = [layer for layer, own in runs.items() if own]
        self.live = [sum(count for _, _, count in runs[layer]) for layer in self.layers]
        """How many rows of each layer are not dead."""
        self.positions = [np.full(layer.size, -1, np.int32) for layer in self.layers]
        """For each layer, each row's position in the catalog; -1 if it is dead."""
        for layer, positions in zip(self.layers, self.positions, strict=True):
            for row, position, count in runs[layer]:
                positions[row : row + count] = np.arange(position, position + count)

    def live_rows(self, layer: int) -> tuple[NDArray[Any], NDArray[np.int32]]:
        """Return the rows of one layer that are not dead, and their positions."""
        rows = np.flatnonzero(self.positions[layer] >= 0)
        return rows, self.positions[layer][rows]


@dataclass(frozen=True)
class Stacker(Generic[_L]):
    """Brings one kind of index up to date."""

    kind: Callable[[Mapping[str, int], Arrays], _L]
    index: Callable[[Sequence[Section]], Arrays]
    """Makes the arrays for some sections, from their documents."""
    merge: Callable[[Stack[_L]], Arrays]
    """Makes the arrays for all of a stack's sections, from its layers."""
    files: LayerFiles | None = None

    def build(
        self, sections: Sequence[Section], earlier: Stack[_L] | None, on_top: bool
    ) -> Stack[_L]:
        """Index what an earlier stack, or else the nearest file, lacks.

        With `on_top`, the earlier layers stay as they are and nothing is saved.
        """
        if on_top:
            return self._over(sections, earlier.layers if earlier else [])
        return self._update(sections, earlier)

    def _over(self, sections: Sequence[Section], layers: Sequence[_L]) -> Stack[_L]:
        stack = Stack(sections, layers)
        if not stack.missing:
            return stack
        layer = self.kind(sizes_of(stack.missing), self.index(stack.missing))
        return Stack(sections, [*stack.layers, layer])

    def _update(self, sections: Sequence[Section], earlier: Stack[_L] | None) -> Stack[_L]:
        layers = earlier.layers if earlier else []
        if not any(section.key in layer.sizes for layer in layers for section in sections):
            layers = [*layers, *self._saved(sections)]
        stack = self._over(sections, layers)
        if not stack.layers:
            return stack
        # Each start indexes anew what its file lacks, so it accepts less of that.
        allowed = max(FEW_ROWS, stack.size * _DRIFT_SHARE if earlier else 0)
        if stack.size + stack.layers[0].size - 2 * stack.live[0] > allowed:
            stack = self._merged(stack, 0)
        elif (first := _first_to_merge(stack.live)) < len(stack.layers) - 1:
            stack = self._merged(stack, first)
        base = stack.layers[0]
        is_new = base.size == stack.size == stack.live[0] and not base.is_saved
        is_due = is_new and (earlier is None or stack.size > FEW_ROWS)
        if self.files and is_due:
            self.files.save(base.sizes, base.arrays)
            base.is_saved = True
        return stack

    def _saved(self, sections: Sequence[Section]) -> list[_L]:
        found = self.files.nearest(sizes_of(sections)) if self.files else None
        if found is None:
            return []
        try:
            layer = self.kind(*found)
        except RuntimeError:  # Written by a version of FAISS with another format.
            return []
        layer.is_saved = True
        return [layer]

    def _merged(self, stack: Stack[_L], first: int) -> Stack[_L]:
        kept = stack.layers[:first]
        sections = Stack(stack.sections, kept).missing
        layer = self.kind(sizes_of(sections), self.merge(Stack(sections, stack.layers[first:])))
        return Stack(stack.sections, [*kept, layer])


def _first_to_merge(live: Sequence[int]) -> int:
    """Each upper layer stays twice as large as all above it, so there are only a few."""
    first = len(live) - 1
    while first > 1 and live[first - 1] <= 2 * sum(live[first:]):
        first -= 1
    return first


def sizes_of(sections: Sequence[Section]) -> dict[str, int]:
    return {section.key: len(section.names) for section in sections}
