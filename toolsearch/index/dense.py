"""The FAISS index of the tools' vectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import faiss
import numpy as np

from toolsearch.index import derived
from toolsearch.index.arrays import Floats, Mask, Positions
from toolsearch.index.vectors import from_bytes

# Enough tools to know the mean and spread of a query's similarities to within a few percent.
SAMPLE_SIZE = 512
# Vectors are widened to 32 bits a slice at a time, which bounds the memory that a build needs.
_ADD_ROWS = 1024


class DenseIndex:
    """Exact inner-product search over unit vectors, held as 16-bit floats."""

    def __init__(self, index: faiss.Index) -> None:
        self._index = index
        self.dimensions: int = index.d
        count = min(index.ntotal, SAMPLE_SIZE)
        self._sample = self._vectors(np.arange(count) * index.ntotal // count)

    @classmethod
    def build(cls, stored: Sequence[bytes]) -> Self:
        """Index one or more stored vectors."""
        index = faiss.IndexScalarQuantizer(
            from_bytes(stored[:1]).shape[1],
            faiss.ScalarQuantizer.QT_fp16,
            faiss.METRIC_INNER_PRODUCT,
        )
        for start in range(0, len(stored), _ADD_ROWS):
            index.add(from_bytes(stored[start : start + _ADD_ROWS]))
        return cls(index)

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """Return a saved index, or None if it is missing or cannot be read."""
        if (payload := derived.read(path)) is None:
            return None
        try:
            return cls(faiss.deserialize_index(np.frombuffer(payload, np.uint8)))
        except RuntimeError:  # Written by a version of FAISS with another format.
            return None

    def save(self, path: Path) -> None:
        """Save the index where `faiss.read_index` can read it too."""
        derived.write(path, faiss.serialize_index(self._index).data)

    def nearest(self, queries: Floats, count: int, among: Mask | None) -> Positions:
        """Return the positions nearest to any of the queries, with repeats."""
        faiss.omp_set_num_threads(1)  # It holds for this thread. Waking others costs more.
        parameters = None
        if among is not None:
            bitmap = np.packbits(among, bitorder="little")
            selector = faiss.IDSelectorBitmap(bitmap)
            parameters = faiss.SearchParameters()
            parameters.sel = selector
        _, positions = self._index.search(
            queries, min(count, self._index.ntotal), params=parameters
        )
        return np.asarray(positions[positions >= 0], dtype=np.int64)

    def similarities(self, queries: Floats, positions: Positions) -> Floats:
        """Return the cosine of each query (a row) with each given tool (a column)."""
        return np.asarray(np.einsum("qd,nd->qn", queries, self._vectors(positions)), np.float32)

    def background(self, queries: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the deviation of each query's cosine with the whole catalog."""
        cosines = np.einsum("qd,nd->qn", queries, self._sample)
        return cosines.mean(axis=1, keepdims=True), cosines.std(axis=1, keepdims=True)

    def _vectors(self, positions: Positions) -> Floats:
        faiss.omp_set_num_threads(1)
        return np.asarray(self._index.reconstruct_batch(positions), dtype=np.float32)
