"""The FAISS index of the tools' vectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import faiss
import numpy as np

from toolsearch.index import derived
from toolsearch.index.arrays import Floats, Mask, Positions, dot, unit
from toolsearch.index.vectors import from_bytes

# Enough tools to know the mean and spread of a query's similarities to within a few percent.
SAMPLE_SIZE = 512
# How much of what all tools share ("returns data through the API") is taken out of each. Not
# all of it, since in a small catalog that is the subject too.
CENTRING = 0.75
# Vectors are widened to 32 bits a slice at a time, which bounds the memory that a build needs.
_ADD_ROWS = 1024


class DenseIndex:
    """Exact inner-product search over unit vectors, held as 16-bit floats."""

    def __init__(self, index: faiss.Index) -> None:
        self._index = index
        self.dimensions: int = index.d
        count = min(index.ntotal, SAMPLE_SIZE)
        sample = self._vectors(np.arange(count) * index.ntotal // count)
        self._centre = CENTRING * sample.mean(axis=0)
        self._sample = unit(sample - self._centre)

    @classmethod
    def build(cls, stored: Sequence[bytes]) -> Self:
        """Index one or more stored vectors."""
        faiss.omp_set_num_threads(1)  # On macOS its threads would clash with PyTorch's.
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

    def nearest(self, query: Floats, count: int, among: Mask | None) -> Positions:
        """Return the positions of the tools that are nearest to a query."""
        faiss.omp_set_num_threads(1)  # It holds for this thread. Waking others costs more.
        parameters = None
        if among is not None:
            bitmap = np.packbits(among, bitorder="little")
            selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
            parameters = faiss.SearchParameters()
            parameters.sel = selector
        count = min(count, self._index.ntotal)
        _, positions = self._index.search(query[None], count, params=parameters)
        return np.asarray(positions[positions >= 0], dtype=np.int64)

    def compare(self, query: Floats, positions: Positions) -> tuple[Floats, Floats]:
        """Return a query's cosine with each given tool, and that as a z-score over the catalog.

        A z-score means the same for every model and query, so it can be added to other evidence.
        """
        vectors = self._vectors(positions)
        background = dot(self._sample, query)
        centred = dot(unit(vectors - self._centre), query)
        return dot(vectors, query), (centred - background.mean()) / (background.std() + 1e-4)

    def _vectors(self, positions: Positions) -> Floats:
        faiss.omp_set_num_threads(1)
        return np.asarray(self._index.reconstruct_batch(positions), dtype=np.float32)
