"""The ranker: exact names first, then the sum of keyword, vector and learned evidence.

Scores are in standard deviations of a query's similarity to the catalog's tools. The weights that
depend on the model are in `weights.py`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from toolsearch.catalog.lookup import NameTable
from toolsearch.index.arrays import Floats, Mask, Positions, best_positions
from toolsearch.index.copies import spread
from toolsearch.index.deprecation import find_deprecated
from toolsearch.index.documents import Document, clean
from toolsearch.index.embedders import Embedder
from toolsearch.index.heap import release_freed_memory
from toolsearch.index.lexical import LexicalIndex
from toolsearch.index.memory import Example, QueryMemory, Support
from toolsearch.index.products import Products
from toolsearch.index.steps import server_gaps, step_bonus
from toolsearch.index.vectors import Progress, VectorCache, to_bytes
from toolsearch.index.weak import weak_by_keyword, weak_by_meaning
from toolsearch.index.weights import UNTUNED
from toolsearch.index.words import non_latin_share, terms

if TYPE_CHECKING:
    from toolsearch.index.semantic import SemanticIndex

MAX_QUERY_CHARACTERS = 2000
# Candidates that each of BM25 and FAISS puts forward. Both then score all of them.
CANDIDATES = 50

# Small models read little but the Latin script, so keywords count for this much more in others.
NON_LATIN_KEYWORD_WEIGHT = 0.6
STEP_WEIGHT = 0.35
LEARNED_WEIGHT = 7.0
# An example counts only if it is this close to the query, and closer than any tool's own text.
# So learning fills gaps, and does not push aside a tool that fits but was never used.
LEARNED_MIN_CLOSENESS = 0.2
# One call may be a stray one, so it lifts only a tool that was already in the first places and
# this close to the best, and by no more than that.
TENTATIVE_PLACES, TENTATIVE_MARGIN = 3, 1.5
DEPRECATED_PENALTY = 1.5


@dataclass(frozen=True)
class Ranking:
    """Positions and scores, best first.

    `weak` says that no hit fits well, and `exact` that the query is the first hit's name.
    `by_keyword` says that no model took part.
    """

    hits: list[tuple[int, float]]
    weak: bool
    exact: bool
    by_keyword: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Ranker:
    """Ranks one catalog. Immutable, and safe to share between threads."""

    documents: tuple[Document, ...]
    names: NameTable
    _lexical: LexicalIndex
    _products: Products
    _deprecated: Mapping[int, int | None]
    _semantic: SemanticIndex | None = None
    model: str | None = None

    @classmethod
    def build(cls, documents: Sequence[Document], *, folder: Path | None = None) -> Ranker:
        """Return a ranker that knows keywords only. `folder` is the index directory."""
        documents = tuple(documents)
        names = NameTable(documents)
        lexical = LexicalIndex.build(documents, folder)
        return cls(
            documents,
            names,
            lexical,
            Products(documents, lexical),
            find_deprecated(documents, names),
        )

    def with_vectors(
        self,
        embedder: Embedder,
        cache: VectorCache | None = None,
        *,
        folder: Path | None = None,
        progress: Progress | None = None,
    ) -> Ranker:
        """Return a ranker of the same documents that also knows meaning.

        `progress(done, total)` counts the tools that need embedding, and may raise to stop.
        """
        from toolsearch.index.semantic import SemanticIndex  # Keyword search needs no FAISS.

        semantic = None
        if self.documents:
            semantic = SemanticIndex.build(self.documents, embedder, cache, folder, progress)
        release_freed_memory()
        return replace(self, _semantic=semantic, model=embedder.id)

    @property
    def semantic(self) -> bool:
        """Whether vectors take part in the ranking."""
        return self.model is not None

    @property
    def embedded(self) -> int:
        """How many tools `with_vectors` had to embed."""
        return self._semantic.embedded if self._semantic else 0

    def example(self, query: str, server: str, name: str) -> Example | None:
        """Return what to remember of a search that led to a call, if there is a model."""
        query = clean(query, MAX_QUERY_CHARACTERS)
        vector = self._semantic.embed(query) if self._semantic and query else None
        return None if vector is None else Example(query, server, name, to_bytes(vector))

    def search(
        self,
        query: str,
        limit: int,
        *,
        among: Sequence[int] | Positions | Mask | None = None,
        memory: QueryMemory | None = None,
        named: Sequence[int] | None = None,
    ) -> Ranking:
        """Return the best tools for a query, from those in `among` if it is given.

        `named` are the tools that the query names, for a caller that knows more names for them.
        """
        query = clean(query, MAX_QUERY_CHARACTERS)
        allowed = self._mask(among)
        if not query or limit < 1 or not allowed.any():
            return Ranking([], weak=True, exact=False)
        named = [
            position
            for position in (self.names.find(query) if named is None else named)
            if allowed[position]
        ]
        query_terms = terms(query)
        keyword = self._lexical.scores(query_terms)
        count = max(limit, CANDIDATES)
        pool = np.concatenate([best_positions(keyword * allowed, count), np.array(named, np.int64)])
        scores = keyword * NON_LATIN_KEYWORD_WEIGHT * non_latin_share(query)

        semantic = self._semantic
        vector = semantic.embed(query) if semantic else None
        if semantic and vector is not None:
            nearest = semantic.dense.nearest(vector, count, None if among is None else allowed)
            learned = self._learned(semantic, vector, nearest[:1], memory, allowed)
            pool = self._with_replacements(np.concatenate([pool, nearest, list(learned)]), allowed)
            cosines, z_scores = semantic.dense.compare(vector, pool)
            weights = semantic.weights
            scores += weights.for_keywords(keyword, len(query_terms))
            scores[pool] += z_scores + weights.product * self._products.named(query_terms, pool)
            servers = [self.documents[position].server for position in pool.tolist()]
            scores[pool] -= weights.other_server * server_gaps(query, scores[pool], servers)
            leaders, tools = np.sort(scores[pool])[-TENTATIVE_PLACES:], int(allowed.sum())
            close_enough = max(leaders[0], leaders[-1] - TENTATIVE_MARGIN)
            closeness = dict(
                zip(pool.tolist(), map(semantic.closeness, cosines.tolist()), strict=True)
            )

            def is_weak(position: int) -> bool:
                return weak_by_meaning(
                    closeness[position], float(keyword[position]), tools, weights
                )

            for position, (strength, tentative) in learned.items():
                if not tentative:
                    scores[position] += LEARNED_WEIGHT * strength
                    closeness[position] += strength
                elif scores[position] >= close_enough and not is_weak(position):
                    scores[position] += min(LEARNED_WEIGHT * strength, TENTATIVE_MARGIN)
            weak = is_weak(int(pool[scores[pool].argmax()]))
        else:
            scores += UNTUNED.for_keywords(keyword, len(query_terms))
            if among is not None:  # `+word` may match a part of a word, which has no score.
                pool = np.r_[pool, np.flatnonzero(allowed)[:limit]]
            pool = self._with_replacements(pool, allowed)
            best = float(keyword[pool].max(initial=0))
            weak = weak_by_keyword(best, self._lexical.full_score(query_terms))
        hits = self._order(query, pool, scores, named)[:limit]
        return Ranking(hits, weak=weak and not named, exact=bool(named), by_keyword=vector is None)

    def _mask(self, among: Sequence[int] | Positions | Mask | None) -> Mask:
        mask = np.full(len(self.documents), among is None)
        if among is not None and len(among):
            mask[np.asarray(among)] = True
        return mask

    def _learned(
        self,
        semantic: SemanticIndex,
        vector: Floats,
        nearest: Positions,
        memory: QueryMemory | None,
        allowed: Mask,
    ) -> dict[int, Support]:
        if not memory:
            return {}
        cosines, _ = semantic.dense.compare(vector, nearest)
        floor = float(cosines.max(initial=semantic.cosine(LEARNED_MIN_CLOSENESS)))
        floor += semantic.weights.example_lead * (1 - floor)
        return {
            position: support
            for tool, support in memory.support(vector, floor).items()
            if (position := self.names.position(*tool)) is not None and allowed[position]
        }

    def _with_replacements(self, positions: Positions, allowed: Mask) -> Positions:
        pool = set(positions.astype(np.int64).tolist())
        replacements = [self._deprecated[old] for old in pool & self._deprecated.keys()]
        pool.update(new for new in replacements if new is not None and allowed[new])
        return np.array(sorted(pool), np.int64)

    def _order(
        self, query: str, pool: Positions, scores: Floats, named: Sequence[int]
    ) -> list[tuple[int, float]]:
        if not len(pool):
            return []
        bonus = STEP_WEIGHT * step_bonus(query, self._lexical, pool)
        bonus[scores[pool].argmax()] = bonus.max()  # The best for the whole request stays first.
        final: dict[int, float] = dict(
            zip(pool.tolist(), (scores[pool] + bonus).tolist(), strict=True)
        )
        for old in sorted(final.keys() & self._deprecated.keys()):
            if (new := self._deprecated[old]) is not None and new in final:
                final[new] = max(final[new], final[old])
            final[old] -= DEPRECATED_PENALTY
        final = spread(final, self.documents)
        lead = math.ceil(max(final.values()) - min(final.values())) + 1
        for position in named:
            final[position] += lead
        return sorted(final.items(), key=lambda hit: -hit[1])
