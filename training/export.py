"""Writes what an encoder has learned, as `toolsearch.index.embedders.adapter` reads it."""

import hashlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from toolsearch.index.arrays import Floats
from training.encoder import Encoder
from training.graph import Graph

# The rest of what was learned fits the training servers alone. Chosen on the validation split.
KEPT_SHARE = 0.85


def export(encoder: Encoder, graph: Graph, path: Path) -> None:
    """Save the factors as 8-bit integers, with a scale for each input and each output."""
    arrays = {
        "base_sha256": np.frombuffer(hashlib.sha256(graph.data).digest(), np.uint8),
        "linear_offsets": [
            (graph.offset(f"{name}_quantized"), graph.offset(f"{name}_scale"))
            for name in graph.linears.values()
        ],
        "vector_offsets": [graph.offset(name) for name in encoder.vectors],
    }
    for i, layer in enumerate(graph.linears):
        down, up = encoder.down[layer], KEPT_SHARE * encoder.up[layer]
        for name, factor, axis in (("down", down, 1), ("up", up, 0)):
            integers, scales = _quantize(factor.detach().numpy(), axis)
            arrays |= {f"{name}{i}": integers, f"{name}_scales{i}": scales}
    for i, (name, vector) in enumerate(encoder.vectors.items()):
        change = vector.detach().numpy() - graph.tensors[name]
        arrays[f"vector{i}"] = (KEPT_SHARE * change).astype(np.float16)
    np.savez_compressed(path, **arrays)


def _quantize(factor: Floats, axis: int) -> tuple[NDArray[np.int8], Floats]:
    scales = np.abs(factor).max(axis=axis, keepdims=True) / 127 + 1e-12
    return np.rint(factor / scales).astype(np.int8), scales.ravel()
