"""The half of a ranking that knows meaning: one embedder, and its index of one catalog."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from toolsearch.index.arrays import Floats
from toolsearch.index.documents import Document
from toolsearch.index.embedders import Embedder, EmbedderUnavailable
from toolsearch.index.segments.files import Arrays, SegmentFiles
from toolsearch.index.segments.sections import Documents, Section
from toolsearch.index.segments.stack import SegmentMerger, Stack, sizes_of
from toolsearch.index.vector.dense import DenseIndex, index_vectors, merge_vectors
from toolsearch.index.vector.embedding import (
    Progress,
    VectorCache,
    WeightedTexts,
    check_lengths,
    embed_tools,
    embedding_texts,
    vector_key,
)
from toolsearch.index.vector.probes import PROBES, measure_scale
from toolsearch.index.vector.vector_segment import FORMAT, VectorSegment
from toolsearch.index.weights import Scale, Weights, weights_for
from toolsearch.index.words import spell_out

# Its texts are part of a file's name, so that no file outlasts a change to what is embedded.
_SPECIMEN = Document("myServer", "get_page", "Get it. Now. " * 400, {}, "A wiki. " * 100, "Get")
logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class SemanticIndex:
    """`embedded` counts the tools that building it had to embed."""

    dense: DenseIndex
    embedded: int
    weights: Weights
    scale: Scale
    _embedder: Embedder

    @classmethod
    def build(
        cls,
        documents: Documents,
        embedder: Embedder,
        cache: VectorCache | None,
        folder: Path | None = None,
        progress: Progress | None = None,
        earlier: Self | None = None,
        *,
        on_top: bool = False,
    ) -> Self:
        """Index one or more documents.

        A vector comes from an earlier index of the same model, else a saved file, else the cache,
        else the model. With `on_top`, new ones get a segment of their own, and no file is written.
        """
        weights, embedded = weights_for(embedder.id), 0

        def index(sections: Sequence[Section]) -> Arrays:
            nonlocal embedded
            keys, tools = _texts_by_key(sections, weights)
            known = earlier._left_behind(documents, keys) if earlier else {}
            new = {key: tool for key, tool in tools.items() if key not in known}
            fresh, embedded = embed_tools(new, embedder, cache, progress)
            known |= fresh
            check_lengths(map(len, known.values()), embedder)
            return index_vectors(keys, [known[key] for key in keys])

        recipe = (FORMAT, embedder.id, embedding_texts(_SPECIMEN, weights))
        files = SegmentFiles(folder, recipe, ".faiss") if folder else None
        merger = SegmentMerger(VectorSegment, index, merge_vectors, files)
        stack = merger.build(documents.sections, earlier.dense.stack if earlier else None, on_top)
        check_lengths((segment.dimensions for segment in stack.segments), embedder)
        scale = earlier.scale if earlier else weights.scale or measure_scale(embedder, cache)
        return cls(DenseIndex(stack), embedded, weights, scale, embedder)

    def stretched_to(self, documents: Documents) -> Self | None:
        """Return these vectors as an index of a later catalog, if they cover half of it."""
        before, segments = self.dense.stack.sections, self.dense.stack.segments
        stack, now = Stack(documents.sections, segments), {s.key for s in documents.sections}
        changed = {section.server for section in before if section.key not in now}
        # Most tools of a section that has changed are as they were.
        if sections := [section for section in stack.missing if section.server in changed]:
            keys, _ = _texts_by_key(sections, self.weights)
            known, zero = self._left_behind(documents, keys), bytes(2 * self.dense.dimensions)
            arrays = index_vectors(
                [key if key in known else "" for key in keys],
                [known.get(key, zero) for key in keys],
            )
            stack = Stack(
                documents.sections, [*segments, VectorSegment(sizes_of(sections), arrays)]
            )
        if not stack.segments or 2 * (dense := DenseIndex(stack)).unembedded > len(documents):
            return None
        return replace(self, dense=dense, embedded=0)

    def keys(self) -> set[str]:
        """Return the keys of the cached vectors that it was made of."""
        return self.dense.keys() | PROBES.keys()

    def embed(self, queries: Sequence[str]) -> Floats | None:
        """Return the vectors of one or more queries, or None if the model fails."""
        # One word may be a guess at a name, which the model reads better as words.
        texts = [query if " " in query else spell_out(query) or query for query in queries]
        try:
            vectors = self._embedder.embed_queries(texts)
        except EmbedderUnavailable as error:
            logger.warning("Searching by keyword only. %s", error)
            return None
        if vectors.shape[1] != self.dense.dimensions:
            logger.warning(
                "Searching by keyword only. The model behind %s has changed since the tools were "
                "embedded. Give the new model's name in toolSearch.embedding.model.",
                self._embedder.id,
            )
            return None
        return vectors

    def closeness(self, cosine: float) -> float:
        """Put a cosine on a scale that all models share: 0 is unrelated and 1 is the same."""
        return (cosine - self.scale.unrelated) / (1 - self.scale.unrelated)

    def cosine(self, closeness: float) -> float:
        """Return this model's cosine for a closeness."""
        return self.scale.unrelated + closeness * (1 - self.scale.unrelated)

    def fit(self, closeness: float, keyword_score: float) -> float:
        """Return how well a tool fits a query, on the scale of `weights.chance`."""
        by_keyword = self.weights.closeness_per_keyword_point * keyword_score
        return closeness / self.scale.stretch + by_keyword

    def _left_behind(self, documents: Documents, keys: Sequence[str]) -> dict[str, bytes]:
        """Return those of the vectors that are in sections which a later catalog does not have."""
        now, wanted = {section.key for section in documents.sections}, np.array(keys, "S32")
        found: dict[str, bytes] = {}
        for segment in self.dense.stack.segments:
            gone = [
                (segment.first_rows[key], segment.sizes[key]) for key in segment.sizes.keys() - now
            ]
            rows = np.array([row + at for row, count in gone for at in range(count)], np.int64)
            rows = rows[np.isin(segment.keys[rows], wanted)]
            found.update(
                zip(segment.keys[rows].astype(str).tolist(), segment.stored(rows), strict=True)
            )
        return found


def _texts_by_key(
    sections: Sequence[Section], weights: Weights
) -> tuple[list[str], dict[str, WeightedTexts]]:
    """Return each tool's key, and the texts of each key."""
    tools = [embedding_texts(document, weights) for document in chain.from_iterable(sections)]
    keys = [vector_key(tool) for tool in tools]
    return keys, dict(zip(keys, tools, strict=True))
