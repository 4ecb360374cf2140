"""Tunes the default model for tools, by adding a low-rank adapter to the weights in its file.

`training/` makes the adapter. It holds the place of each weight in one exact file, so merging
needs neither PyTorch nor a parser for ONNX.
"""

import hashlib
from pathlib import Path

import numpy as np

from toolsearch.index.segments import derived

ADAPTER = Path(__file__).with_name("adapter.npz")
# As in the hub's graph. With all 8 bits, sums overflow on x86 CPUs that lack VNNI.
_LARGEST_WEIGHT = 64
# The tag of a 4-byte protobuf field that ONNX does not define, so that readers skip the checksum.
_CHECKSUM_TAG = b"\xfd\x7f"


def version() -> str:
    """Return a name that changes when the adapter does."""
    return hashlib.sha256(ADAPTER.read_bytes()).hexdigest()[:12]


def tuned_graph(base: Path, saved: Path) -> Path | bytes:
    """Return the tuned graph: the file `saved`, or its content if that cannot be written."""
    if derived.is_intact(saved):
        return saved
    graph = _merge(bytearray(base.read_bytes()))
    derived.write(saved, memoryview(graph + _CHECKSUM_TAG))
    return saved if derived.is_intact(saved) else bytes(graph)


def _merge(graph: bytearray) -> bytearray:
    with np.load(ADAPTER, allow_pickle=False) as adapter:
        if hashlib.sha256(graph).digest() != adapter["base_sha256"].tobytes():
            raise ValueError("its graph is not the file that was published")
        for i, (weights_at, scales_at) in enumerate(adapter["linear_offsets"].tolist()):
            # The factors are small integers, so their product is the same on every machine.
            down, up = (adapter[f"{factor}{i}"].astype(np.float32) for factor in ("down", "up"))
            change = np.einsum("ir,ro->io", down, up)
            change *= np.outer(adapter[f"down_scales{i}"], adapter[f"up_scales{i}"])
            weights = np.frombuffer(graph, np.int8, change.size, weights_at).reshape(change.shape)
            scales = np.frombuffer(graph, "<f4", change.shape[1], scales_at)
            tuned = weights * scales + change
            scales[:] = np.abs(tuned).max(axis=0) / _LARGEST_WEIGHT
            weights[:] = np.rint(tuned / scales)
        for i, offset in enumerate(adapter["vector_offsets"].tolist()):
            change = adapter[f"vector{i}"]
            np.frombuffer(graph, "<f4", change.size, offset)[:] += change
    return graph
