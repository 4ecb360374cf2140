"""A segment of the tools' vectors, in FAISS."""

from collections.abc import Mapping, Sequence
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from toolsearch.index.arrays import Floats, Mask, Positions
from toolsearch.index.segments.files import Arrays
from toolsearch.index.segments.stack import Segment
from toolsearch.index.vector.embedding import from_bytes

# Raise it when the arrays change.
FORMAT = 3
# The approximate index puts forward this many for each that is wanted.
_SURPLUS = 5
# A filter that leaves no more than this is searched exactly, which is then as quick.
_SMALL_SHARE = 1 / 8
# Product quantization: four dimensions to a code of four bits, trained on a sample.
_CODE_DIMENSIONS, _CODE_BITS, _TRAINING_ROWS, _TRAINING_ROUNDS = 4, 4, 4096, 10
# Vectors are widened to 32 bits a slice at a time, which bounds the memory that a build needs.
_ADD_ROWS = 4096


class VectorSegment(Segment):
    """Unit vectors as 16-bit floats. A large segment also has short codes, searched first."""

    def __init__(self, sizes: Mapping[str, int], arrays: Arrays) -> None:
        super().__init__(sizes, arrays)
        self.keys = arrays["keys"]
        """Each row's `vector_key`. For a tool that is not embedded yet it is empty."""
        self._exact = _opened(arrays["exact"])
        self._codes = _opened(arrays["codes"]) if "codes" in arrays else None
        self.dimensions: int = self._exact.d
        # A saved index ends in its rows. Decoding those takes a third of the time of
        # `reconstruct`.
        size = self._exact.sa_code_size()
        self._rows = arrays["exact"][-self.size * size :].reshape(self.size, size)

    def candidates(self, query: Floats, count: int, among: Mask | None) -> Positions:
        """Return rows among which are the `count` nearest; in a large segment, nearly always."""
        faiss.omp_set_num_threads(1)  # It holds for this thread. Waking others costs more.
        share = 1 if among is None else np.count_nonzero(among) / self.size
        if self._codes is not None and share > _SMALL_SHARE:
            # Before FAISS 1.16 these take no filter, so more are fetched and then filtered.
            wanted = count * _SURPLUS
            rows = self._search(self._codes, query, round(wanted / share))
            if len(rows := rows if among is None else rows[among[rows]]) >= wanted / 2:
                return rows[:wanted]
        if among is None:
            return self._search(self._exact, query, count)
        bitmap, parameters = np.packbits(among, bitorder="little"), faiss.SearchParameters()
        selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
        parameters.sel = selector
        return self._search(self._exact, query, count, parameters)

    def vectors(self, rows: NDArray[Any]) -> Floats:
        faiss.omp_set_num_threads(1)
        return np.asarray(self._exact.sa_decode(self._rows.take(rows, axis=0)), dtype=np.float32)

    def stored(self, rows: NDArray[Any]) -> list[bytes]:
        return [self._rows[row].tobytes() for row in rows.tolist()]

    def _search(
        self, index: faiss.Index, query: Floats, count: int, parameters: Any = None
    ) -> Positions:
        _, rows = index.search(query[None], min(count, self.size), params=parameters)
        return np.asarray(rows[rows >= 0], dtype=np.int64)


def vector_arrays(keys: Sequence[Any], stored: Sequence[bytes], *, approximate: bool) -> Arrays:
    """Index one or more stored vectors. The first array is what `faiss.read_index` reads."""
    faiss.omp_set_num_threads(1)  # On macOS its threads would clash with PyTorch's.
    dimensions, metric = from_bytes(stored[:1]).shape[1], faiss.METRIC_INNER_PRODUCT
    indexes: dict[str, faiss.Index] = {
        "exact": faiss.IndexScalarQuantizer(dimensions, faiss.ScalarQuantizer.QT_fp16, metric)
    }
    if approximate and dimensions % _CODE_DIMENSIONS == 0:
        codes = faiss.IndexPQFastScan(
            dimensions, dimensions // _CODE_DIMENSIONS, _CODE_BITS, metric
        )
        codes.pq.cp.niter = _TRAINING_ROUNDS
        codes.train(from_bytes(stored[:: max(len(stored) // _TRAINING_ROWS, 1)]))
        indexes["codes"] = codes
    for start in range(0, len(stored), _ADD_ROWS):
        some = from_bytes(stored[start : start + _ADD_ROWS])
        for index in indexes.values():
            index.add(some)
    arrays = {name: faiss.serialize_index(index) for name, index in indexes.items()}
    return arrays | {"keys": np.array(keys, "S32")}


def _opened(saved: NDArray[np.uint8]) -> faiss.Index:
    """The index reads its vectors where they are, so `saved` must outlive it."""
    reader = faiss.ZeroCopyIOReader(faiss.swig_ptr(saved), saved.size)  # type: ignore[attr-defined]
    return faiss.read_index(reader)
