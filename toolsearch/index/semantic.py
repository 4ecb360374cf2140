"""The half of a ranking that knows meaning: one embedder, and its index of one catalog."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from toolsearch.index.arrays import Floats
from toolsearch.index.dense import DenseIndex
from toolsearch.index.derived import digest
from toolsearch.index.documents import Document
from toolsearch.index.embedders import Embedder, EmbedderUnavailable
from toolsearch.index.vectors import (
    Progress,
    VectorCache,
    embed_tools,
    unrelated_cosine,
    vector_key,
    views,
)
from toolsearch.index.weights import Weights, weights_for
from toolsearch.index.words import spell_out

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class SemanticIndex:
    """`embedded` counts the tools that building it had to embed."""

    dense: DenseIndex
    embedded: int
    weights: Weights
    _embedder: Embedder
    _unrelated: float

    @classmethod
    def build(
        cls,
        documents: Sequence[Document],
        embedder: Embedder,
        cache: VectorCache | None,
        folder: Path | None,
        progress: Progress | None,
    ) -> Self:
        """Index one or more documents: from the saved file, else the cache, else the model."""
        weights = weights_for(embedder.id)
        tools = [views(document, weights) for document in documents]
        path = folder and folder / f"{digest([embedder.id, *map(vector_key, tools)])}.faiss"
        dense, embedded = DenseIndex.load(path) if path else None, 0
        if dense is None:
            stored, embedded = embed_tools(tools, embedder, cache, progress)
            dense = DenseIndex.build(stored)
            if path:
                dense.save(path)
        return cls(dense, embedded, weights, embedder, unrelated_cosine(embedder, cache))

    def embed(self, query: str) -> Floats | None:
        """Return a query's vector, or None if the model fails."""
        # One word may be a guess at a name, which the model reads better as words.
        text = query if " " in query else spell_out(query) or query
        try:
            vector: Floats = self._embedder.embed_queries([text])[0]
        except EmbedderUnavailable as error:
            logger.warning("Searching by keyword only. %s", error)
            return None
        if len(vector) != self.dense.dimensions:
            logger.warning(
                "Searching by keyword only. The model behind %s has changed since the tools were "
                "embedded. Give the new model's name in toolSearch.embedding.model.",
                self._embedder.id,
            )
            return None
        return vector

    def closeness(self, cosine: float) -> float:
        """Put a cosine on a scale that all models share: 0 is unrelated and 1 is the same."""
        return (cosine - self._unrelated) / (1 - self._unrelated)

    def cosine(self, closeness: float) -> float:
        """Return this model's cosine for a closeness."""
        return self._unrelated + closeness * (1 - self._unrelated)
