"""The array types of the index, and the few operations that every part needs."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float32]
Positions = NDArray[np.int64]
Mask = NDArray[np.bool_]

_STRIPES = 512


def unit(vectors: ArrayLike) -> Floats:
    """Scale each vector to length one. A zero vector stays zero."""
    array = np.asarray(vectors, dtype=np.float32)
    lengths = np.linalg.norm(array, axis=-1, keepdims=True)
    return np.asarray(array / np.maximum(lengths, 1e-12), dtype=np.float32)


def dot(rows: Floats, vector: Floats) -> Floats:
    """Return each row's inner product with a vector. A matrix product would wake BLAS threads."""
    return np.asarray(np.vecdot(rows, vector), dtype=np.float32)


def best_positions(scores: Floats, count: int) -> Positions:
    """Return the positions of the highest positive scores, best first."""
    floor = np.float32(0)
    if len(scores) >= _STRIPES >= 4 * count:
        # Each stripe's best is some tool's score, so the best of all are no lower than these.
        bests = scores[: len(scores) // _STRIPES * _STRIPES].reshape(-1, _STRIPES).max(axis=0)
        floor = np.partition(bests, -count)[-count]
    found = np.flatnonzero(scores >= floor if floor > 0 else scores > 0)
    return found[highest(scores[found], count)]


def highest(scores: Floats, count: int) -> Positions:
    """Return the places of the highest scores, best first, and the earlier of equals."""
    return np.argsort(-scores, kind="stable")[:count]
