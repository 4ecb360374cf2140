"""The array types of the index, and the few operations that every part needs."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float32]
Positions = NDArray[np.int64]
Mask = NDArray[np.bool_]


def unit(vectors: ArrayLike) -> Floats:
    """Scale each vector to length one. A zero vector stays zero."""
    array = np.asarray(vectors, dtype=np.float32)
    lengths = np.linalg.norm(array, axis=-1, keepdims=True)
    return np.asarray(array / np.maximum(lengths, 1e-12), dtype=np.float32)


def dot(rows: Floats, vector: Floats) -> Floats:
    """Return each row's inner product with a vector, without waking BLAS and its threads."""
    return np.asarray(np.einsum("nd,d->n", rows, vector), dtype=np.float32)


def best_positions(scores: Floats, count: int) -> Positions:
    """Return the positions of the highest positive scores, in no order."""
    positive = np.flatnonzero(scores > 0)
    if len(positive) <= count:
        return positive
    return positive[np.argpartition(scores[positive], -count)[-count:]]
