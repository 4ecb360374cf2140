"""The weights of the hub's int8 graph, and where each lies in its file."""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper


class Graph:
    """`linears` maps a layer such as `encoder.layer.0.output.dense` to its weights' name."""

    def __init__(self, path: Path) -> None:
        self.data = path.read_bytes()
        graph = onnx.load_from_string(self.data).graph
        self.tensors = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self.linears = {
            ".".join(node.name.split("/")[1:-1]): node.input[1].removesuffix("_quantized")
            for node in graph.node
            if node.op_type == "MatMulInteger"
        }

    def dequantized(self, name: str) -> NDArray[np.float32]:
        """Return the values that a quantized tensor stands for."""
        values = self.tensors[f"{name}_quantized"].astype(np.float32)
        return (values - self.tensors[f"{name}_zero_point"]) * self.tensors[f"{name}_scale"]

    def offset(self, name: str) -> int:
        """Return where a tensor's bytes start."""
        stored = self.tensors[name].tobytes()
        if self.data.count(stored) != 1:
            raise ValueError(f"The bytes of {name} are not in the graph's file exactly once.")
        return self.data.index(stored)
