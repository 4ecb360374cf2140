"""Trains the adapter of the default model: `python -m training.train`."""

import argparse
import random
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from torch import Tensor
from torch.nn import functional

from toolsearch.index.documents import Document, clean
from toolsearch.index.embedders import DEFAULT_COMMIT, DEFAULT_ONNX_MODEL
from toolsearch.index.embedders.adapter import ADAPTER
from toolsearch.index.embedders.onnx import load_tokenizer
from toolsearch.index.vector.embedding import first_sentence
from toolsearch.index.words import spell_out
from training.batches import Batcher
from training.data import Lesson, load_own_lessons, load_public_lessons
from training.encoder import Encoder
from training.export import export
from training.graph import Graph


class Round(NamedTuple):
    """In each round the learning rate falls from its highest to zero."""

    epochs: int
    learning_rate: float
    stride: int = 1
    """Every so many of our own lessons are used, with all the public ones."""


# Our own queries are short and far outnumber the public ones. The last round makes up for that.
ROUNDS = (Round(9, 8e-4), Round(2, 3e-4, stride=6))
WARM_UP_STEPS = 20
QUERIES_PER_TOOL = 6
TOOL_TOKENS = 56
QUERY_TOKENS = 40
COSINE_SCALE = 20
# Also asking each tool to pick its own queries keeps a vague tool from being near to everything.
REVERSE_WEIGHT = 0.25
_EXCLUDED = -1e4
# It nearly halves the time, where the processor need not emulate it.
_HAS_BFLOAT16 = torch.cpu.get_capabilities().get("avx512_bf16", False)


class Trainer:
    """Teaches an encoder to put each query nearest to its own tool, of those in a batch."""

    def __init__(
        self, encoder: Encoder, tokenizer: Any, lessons: Sequence[Lesson], chance: random.Random
    ) -> None:
        self._encoder, self._tokenizer, self._lessons = encoder, tokenizer, lessons
        self._batcher = Batcher(lessons)
        self._chance = chance

    def run(self, epochs: int, learning_rate: float) -> None:
        """Train, and print each epoch's mean loss."""
        plan = [list(self._batcher.epoch(self._chance)) for _ in range(epochs)]
        steps, encoder = sum(map(len, plan)), self._encoder
        parameters = [*encoder.down.values(), *encoder.up.values(), *encoder.vectors.values()]
        optimizer = torch.optim.Adam(parameters, learning_rate, betas=(0.9, 0.98), fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / WARM_UP_STEPS, 1 - step / steps)
        )
        for number, batches in enumerate(plan, 1):
            losses = []
            for batch in batches:
                loss = self._loss(batch)
                loss.backward()
                torch.nn.utils.clip_grad_norm_(parameters, 1.0)
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
                losses.append(loss.item())
            minutes = time.process_time() / 60
            print(f"epoch {number}: loss {fmean(losses):.3f}, {minutes:.1f} CPU min", flush=True)

    def _loss(self, batch: Sequence[int]) -> Tensor:
        lessons = [self._lessons[position] for position in batch]
        pairs = [
            (query, column)
            for column, lesson in enumerate(lessons)
            for query in self._chance.sample(lesson.queries, len(lesson.queries))[:QUERIES_PER_TOOL]
        ]
        texts = [self._tokens(self._tool_text(lesson.tool), TOOL_TOKENS) for lesson in lessons]
        texts += [self._tokens(self._query_text(query), QUERY_TOKENS) for query, _ in pairs]
        with torch.autocast("cpu", enabled=_HAS_BFLOAT16):
            vectors = self._encoder(texts)
        tools, queries = vectors.float().split([len(batch), len(pairs)])
        also_right = np.array([self._batcher.also_right(q, batch[c], batch) for q, c in pairs])
        scores = (COSINE_SCALE * queries @ tools.T).masked_fill(torch.tensor(also_right), _EXCLUDED)
        columns = torch.tensor([column for _, column in pairs])
        own = functional.one_hot(columns, len(batch)).bool()
        rivals = scores.masked_fill(own, _EXCLUDED).logsumexp(0)[columns]
        reverse = functional.softplus(rivals - scores[own]).mean()
        return functional.cross_entropy(scores, columns) + REVERSE_WEIGHT * reverse

    def _tool_text(self, tool: Document) -> str:
        """Return a tool as the index words it, now and then with a part left out."""
        description, draw = clean(tool.description), self._chance.random()
        if draw < 0.08:
            description = ""
        elif draw < 0.4:
            description = first_sentence(description)
        server = "" if self._chance.random() < 0.1 else tool.server
        return f"{spell_out(server)}: {spell_out(tool.name)}. {description}"

    def _query_text(self, query: str) -> str:
        """Return a query, now and then without one of its words."""
        words = query.split()
        if len(words) > 5 and self._chance.random() < 0.4:
            del words[self._chance.randrange(len(words))]
        return " ".join(words)

    def _tokens(self, text: str, limit: int) -> list[int]:
        *start, end = self._tokenizer.encode(text).ids
        return [*start[: limit - 1], end]


def train(
    own: Sequence[Lesson], public: Sequence[Lesson], rounds: Sequence[Round], output: Path
) -> None:
    """Train an adapter for the default model, and save it."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    graph_file, tokenizer_file = (
        Path(hf_hub_download(DEFAULT_ONNX_MODEL, name, revision=DEFAULT_COMMIT))
        for name in ("onnx/model_quantized.onnx", "tokenizer.json")
    )
    graph = Graph(graph_file)
    encoder = Encoder(graph)
    tokenizer = load_tokenizer(tokenizer_file)
    chance = random.Random(0)
    for epochs, learning_rate, stride in rounds:
        Trainer(encoder, tokenizer, [*own[::stride], *public], chance).run(epochs, learning_rate)
    export(encoder, graph, output)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.train", description=__doc__)
    parser.add_argument("--output", type=Path, default=ADAPTER)
    output = parser.parse_args().output
    train(load_own_lessons(), load_public_lessons(), ROUNDS, output)


if __name__ == "__main__":
    main()
