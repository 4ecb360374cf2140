"""MiniLM in PyTorch, with a low-rank adapter (LoRA) on each linear layer.

It starts from the int8 graph's own weights, so the adapter learns around their rounding. Texts
are packed end to end and only attention sees them apart, so no time goes on padding.
"""

from collections.abc import Sequence
from itertools import groupby

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.graph import Graph

RANK = 48
_LAYERS = 6
_HEADS = 12
_WIDTH = 384


class Encoder:
    """`down` and `up` are the adapter's factors; `vectors` are the biases and layer norms."""

    def __init__(self, graph: Graph) -> None:
        def frozen(name: str) -> Tensor:
            return torch.tensor(graph.dequantized(name))

        self._words = frozen("embeddings.word_embeddings.weight")
        self._positions = frozen("embeddings.position_embeddings.weight")
        self._positions += frozen("embeddings.token_type_embeddings.weight")[0]
        self._weights = {layer: frozen(name) for layer, name in graph.linears.items()}
        self.down = {
            layer: nn.Parameter(torch.randn(len(weight), RANK) / len(weight) ** 0.5)
            for layer, weight in self._weights.items()
        }
        self.up = {
            layer: nn.Parameter(torch.zeros(RANK, weight.shape[1]))
            for layer, weight in self._weights.items()
        }
        self.vectors = {
            name: nn.Parameter(torch.tensor(values))
            for name, values in graph.tensors.items()
            if name.endswith((".bias", "LayerNorm.weight"))
        }

    def __call__(self, texts: Sequence[Sequence[int]]) -> Tensor:
        """Return a unit vector for each list of token ids."""
        order = sorted(range(len(texts)), key=lambda i: len(texts[i]))
        lengths = [len(texts[i]) for i in order]
        shapes = [(len(list(group)), length) for length, group in groupby(lengths)]
        x = self._words[[token for i in order for token in texts[i]]]
        x = x + self._positions[[position for length in lengths for position in range(length)]]
        x = self._norm("embeddings", x)
        for number in range(_LAYERS):
            x = self._layer(f"encoder.layer.{number}", x, shapes)
        means = torch.cat([group.mean(1) for group in _unpack(x, shapes)])
        return functional.normalize(means)[torch.tensor(order).argsort()]

    def _layer(self, name: str, x: Tensor, shapes: Sequence[tuple[int, int]]) -> Tensor:
        parts = (self._linear(f"{name}.attention.self.{p}", x) for p in ("query", "key", "value"))
        groups = zip(*(_unpack(part, shapes) for part in parts), strict=True)
        attended = torch.cat([_attend(*group) for group in groups])
        for block, inner in (("attention.output", attended), ("output", None)):
            if inner is None:
                inner = functional.gelu(self._linear(f"{name}.intermediate.dense", x))
            x = self._norm(f"{name}.{block}", x + self._linear(f"{name}.{block}.dense", inner))
        return x

    def _linear(self, name: str, x: Tensor) -> Tensor:
        base = torch.addmm(self.vectors[f"{name}.bias"], x, self._weights[name])
        return torch.addmm(base, x @ self.down[name], self.up[name])

    def _norm(self, name: str, x: Tensor) -> Tensor:
        weight, bias = (self.vectors[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return functional.layer_norm(x, (_WIDTH,), weight, bias, 1e-12)


def _unpack(x: Tensor, shapes: Sequence[tuple[int, int]]) -> list[Tensor]:
    """Return the packed tokens as one array for each length of text."""
    groups = x.split([count * length for count, length in shapes])
    return [group.unflatten(0, shape) for group, shape in zip(groups, shapes, strict=True)]


def _attend(*parts: Tensor) -> Tensor:
    heads = (part.unflatten(2, (_HEADS, -1)).transpose(1, 2) for part in parts)
    return functional.scaled_dot_product_attention(*heads).transpose(1, 2).reshape(-1, _WIDTH)
