"""Vectors for a catalog that is too large to embed: real ones, and noisy copies of them."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from statistics import mean
from unittest.mock import patch

import numpy as np

from bench.harness.stage import Stage
from toolsearch.config.settings import EmbeddingSettings
from toolsearch.index.arrays import Floats, unit
from toolsearch.index.documents import Document
from toolsearch.index.embedders import load_embedder
from toolsearch.index.ranker import Ranker
from toolsearch.index.vector import dense
from toolsearch.index.vector.embedding import embedding_texts, from_bytes, to_bytes, vector_key
from toolsearch.index.weights import TUNED
from toolsearch.store.opening import open_store
from toolsearch.store.store import Store

# A copy then has a cosine of 0.9 with its original.
NOISE = 0.5
FIRST = 5


@dataclass(frozen=True)
class _Cache:
    """A store as a `VectorCache`."""

    store: Store

    def get_vectors(self, model: str, keys: Sequence[str]) -> dict[str, bytes]:
        return self.store.vectors(model, keys)

    def put_vectors(self, model: str, vectors: Mapping[str, bytes]) -> None:
        self.store.save_vectors(model, vectors)

    def embedding_lock(self) -> AbstractContextManager[None]:
        return nullcontext()


def noisy(real: Floats, chance: np.random.Generator) -> Floats:
    """Move each vector along the difference of two others, so that copies vary as tools do."""
    return unit(real + NOISE * unit(chance.permutation(real) - chance.permutation(real)))


def plant_vectors(stage: Stage) -> None:
    """Embed the first server's tools, and save noisy copies as the vectors of the other servers.

    All servers have the same tools.
    """
    first, *others = _documents(stage)
    embedder, chance = load_embedder(EmbeddingSettings()), np.random.default_rng(0)
    with closing(open_store(stage.index)) as store:
        Ranker.build(first).with_vectors(embedder, _Cache(store))
        keys = _keys(first)
        saved = store.vectors(embedder.id, keys)
        real = from_bytes([saved[key] for key in keys])
        for documents in others:
            copies = map(to_bytes, noisy(real, chance))
            store.save_vectors(embedder.id, dict(zip(_keys(documents), copies, strict=True)))


def share_kept(stage: Stage, queries: Sequence[str]) -> float:
    """Return the share of exact search's first five hits that are in the default's first five."""
    ranker = Ranker.build([document for server in _documents(stage) for document in server])
    embedder = load_embedder(EmbeddingSettings())

    def first_hits(cache: _Cache) -> list[set[int]]:
        whole = ranker.with_vectors(embedder, cache)
        return [{position for position, _ in whole.search(q, FIRST).hits} for q in queries]

    with closing(open_store(stage.index)) as store:
        found = first_hits(_Cache(store))
        with patch.object(dense, "APPROXIMATE_FROM", 2**62):
            exact = first_hits(_Cache(store))
    return mean(len(some & right) / len(right) for some, right in zip(found, exact, strict=True))


def _documents(stage: Stage) -> list[list[Document]]:
    return [
        [Document.from_tool(server, tool) for tool in stage.recorded_tools(server)]
        for server in stage.servers
    ]


def _keys(documents: Sequence[Document]) -> list[str]:
    return [vector_key(embedding_texts(document, TUNED)) for document in documents]
