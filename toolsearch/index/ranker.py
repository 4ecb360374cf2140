"""The ranker: names first, then keyword and vector scores fused."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from toolsearch.index.arrays import Mask, best_positions
from toolsearch.index.derived import digest
from toolsearch.index.documents import Document, clean
from toolsearch.index.embedders import Embedder, EmbedderUnavailable
from toolsearch.index.lexical import LexicalIndex
from toolsearch.index.memory import Example, QueryMemory
from toolsearch.index.names import NameTable
from toolsearch.index.vectors import Progress, VectorCache, embed_tools, to_bytes, views
from toolsearch.index.words import terms

if TYPE_CHECKING:
    from toolsearch.index.dense import DenseIndex

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ranking:
    """Positions and scores, best first."""

    hits: list[tuple[int, float]]
    weak: bool
    exact: bool


@dataclass(frozen=True, eq=False, repr=False)
class Ranker:
    """Ranks one catalog. Immutable, and safe to share between threads."""

    _documents: tuple[Document, ...]
    _names: NameTable
    _lexical: LexicalIndex
    _dense: DenseIndex | None = None
    _embedder: Embedder | None = None
    embedded: int = 0

    @classmethod
    def build(cls, documents: Sequence[Document], *, folder: Path | None = None) -> Ranker:
        """Return a ranker that knows keywords only."""
        documents = tuple(documents)
        return cls(documents, NameTable(documents), LexicalIndex(documents))

    def with_vectors(
        self,
        embedder: Embedder,
        cache: VectorCache | None = None,
        *,
        folder: Path | None = None,
        progress: Progress | None = None,
    ) -> Ranker:
        """Return a ranker of the same documents that also knows meaning."""
        from toolsearch.index.dense import DenseIndex

        tools = [views(document) for document in self._documents]
        name = digest([embedder.id, *(text for tool in tools for text in tool)])
        path = folder / f"{name}.faiss" if folder else None
        dense, embedded = DenseIndex.load(path) if path else None, 0
        if dense is None and tools:
            stored, embedded = embed_tools(tools, embedder, cache, progress)
            dense = DenseIndex.build(stored)
            if path:
                dense.save(path)
        return replace(self, _dense=dense, _embedder=embedder, embedded=embedded)

    @property
    def semantic(self) -> bool:
        """Whether vectors take part in the ranking."""
        return self._embedder is not None

    @property
    def model(self) -> str | None:
        """The embedder's id."""
        return self._embedder.id if self._embedder else None

    def example(self, query: str, server: str, name: str) -> Example | None:
        """Return what to remember of a search that led to a call."""
        query = clean(query, 2000)
        if self._embedder is None or not query:
            return None
        try:
            return Example(query, server, name, to_bytes(self._embedder.embed_queries([query])[0]))
        except EmbedderUnavailable:
            return None

    def search(
        self,
        query: str,
        limit: int,
        *,
        among: Sequence[int] | Mask | None = None,
        memory: QueryMemory | None = None,
    ) -> Ranking:
        """Return the best tools for a query."""
        query = clean(query, 2000)
        mask = np.ones(len(self._documents), bool)
        if among is not None:
            mask[:] = False
            mask[among if isinstance(among, np.ndarray) else list(among)] = True
        if not query or limit < 1 or not mask.any():
            return Ranking([], True, False)
        named = [p for p in self._names.find(query) if mask[p]]
        keyword = self._lexical.scores(terms(query))
        pool = np.union1d(best_positions(keyword * mask, limit + 100), np.array(named, np.int64))
        keyword = (keyword - keyword.mean()) / (keyword.std() + 1e-6)
        scores, weak = keyword[pool], not len(pool)
        if self._dense and self._embedder:
            try:
                vectors = self._embedder.embed_queries([query])
            except EmbedderUnavailable as error:
                logger.warning("Searching by keyword only. %s", error)
            else:
                pool = np.union1d(pool, self._dense.nearest(vectors, limit + 100, mask))
                cosines = self._dense.similarities(vectors, pool)
                mean, deviation = self._dense.background(vectors)
                scores = 0.22 * keyword[pool] + 0.78 * ((cosines - mean) / (deviation + 1e-6))[0]
                weak = bool(cosines.max() < 0.25)
        scores = scores + 1000 * np.isin(pool, named)
        order = np.argsort(-scores, kind="stable")[:limit]
        hits = [(int(pool[i]), float(scores[i])) for i in order]
        return Ranking(hits, weak and not named, bool(named))
