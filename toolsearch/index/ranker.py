"""The ranker: exact names first, then the sum of keyword, vector and learned evidence.

Scores are in standard deviations of a query's similarity to the catalog's tools. The weights that
depend on the model are in `weights.py`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from toolsearch.catalog.names.lookup import NameTable
from toolsearch.index.arrays import Floats, Mask, Positions, best_positions, dot
from toolsearch.index.documents import Document, clean
from toolsearch.index.embedders import Embedder, EmbedderUnavailable
from toolsearch.index.heap import release_freed_memory
from toolsearch.index.keyword.lexical import LexicalIndex
from toolsearch.index.keyword.term_segment import notices_in
from toolsearch.index.segments.sections import Documents
from toolsearch.index.signals import word_order
from toolsearch.index.signals.copies import job_of, spread
from toolsearch.index.signals.deprecation import Deprecations
from toolsearch.index.signals.language import as_foreign
from toolsearch.index.signals.memory import Example, QueryMemory, Recalled, Support, floor_above
from toolsearch.index.signals.products import Products, certainties
from toolsearch.index.signals.steps import score_steps, server_gaps, step_bonus
from toolsearch.index.signals.use import preferring
from toolsearch.index.vector.embedding import Progress, VectorCache, to_bytes
from toolsearch.index.weights import UNTUNED, weak_by_keyword
from toolsearch.index.words import non_latin_share, terms
from toolsearch.libraries import why_not_loaded

if TYPE_CHECKING:
    from toolsearch.index.vector.semantic import SemanticIndex

MAX_QUERY_CHARACTERS = 2000
# Candidates that each of BM25 and FAISS puts forward. Both then score all of them.
CANDIDATES = 50

# Small models read little but the Latin script, so keywords count for this much more in others.
NON_LATIN_KEYWORD_WEIGHT = 0.6
STEP_WEIGHT = 0.35
# A request of several steps is close to no one tool, so its bar for a weak match is lower.
STEP_ALLOWANCE = 0.03
LEARNED_WEIGHT = 7.0
# One call may be a stray one, so it lifts only a tool that was already in the first places and
# this close to the best, and by no more than that.
TENTATIVE_PLACES, TENTATIVE_MARGIN = 3, 1.5
DEPRECATED_PENALTY = 1.5


@dataclass(frozen=True)
class Ranking:
    """Positions and scores, best first.

    `weak` says that no hit fits well, and `exact` that the query is the first hit's name.
    `by_keyword` says that no model took part, and `unembedded` counts the tools it has not read.
    `needs_english` says that the query is in another language, and would do better in English.
    `lead` is by how much the best hit passes the bar for a weak match, if a model could judge that.
    """

    hits: list[tuple[int, float]]
    weak: bool
    exact: bool
    by_keyword: bool = False
    unembedded: int = 0
    needs_english: bool = False
    lead: float | None = None


class _Pool(NamedTuple):
    """The tools that are scored for one query, in rising order, and the traits of each."""

    positions: Positions
    servers: Sequence[str] = ()
    jobs: Sequence[str] = ()
    products: Sequence[frozenset[str]] = ()


class _Words(NamedTuple):
    """What a query's words say: every tool's score, the best of those, and each step's scores."""

    query: str
    terms: Sequence[str]
    scores: Floats
    best: list[int]
    steps: Sequence[Floats]
    products: Mapping[str, float]


class _Scope(NamedTuple):
    """The tools that one search may find, and how many of them it needs."""

    allowed: Mask
    only: Mask | None
    """`allowed`, or None if that is every tool."""
    tools: int
    """How many the caller allowed, which sets the bar for a weak match."""
    named: Sequence[int]
    limit: int

    @property
    def candidates(self) -> int:
        return max(self.limit, CANDIDATES)


class _Scored(NamedTuple):
    """The score of each tool of a pool. `weak` and `lead` are as in a `Ranking`."""

    pool: _Pool
    scores: Floats
    weak: bool
    lead: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Ranker:
    """Ranks one catalog. Immutable, and safe to share between threads."""

    documents: Documents
    _lexical: LexicalIndex
    _products: Products
    _deprecations: Deprecations
    _semantic: SemanticIndex | None = None
    model: str | None = None
    _traits: dict[int, tuple[str, str, frozenset[str]]] = field(default_factory=dict)
    """By position, for the tools that have been in a pool."""

    @classmethod
    def build(
        cls,
        documents: Iterable[Document],
        *,
        folder: Path | None = None,
        earlier: Ranker | None = None,
        on_top: bool = False,
    ) -> Ranker:
        """Return a ranker that knows keywords only. `folder` is the index directory.

        Only the sections that an `earlier` ranker lacks are read. With `on_top` they get a small
        segment of their own over that ranker's, as one identity's tools do over everybody's.
        """
        if not isinstance(documents, Documents):
            documents = Documents.of(documents)
        known = earlier._lexical if earlier else None
        lexical = LexicalIndex.build(documents, folder, known, on_top=on_top)
        products = Products(documents, lexical)
        return cls(documents, lexical, products, Deprecations(documents, notices_in(lexical.stack)))

    def with_vectors(
        self,
        embedder: Embedder,
        cache: VectorCache | None = None,
        *,
        folder: Path | None = None,
        progress: Progress | None = None,
        earlier: Ranker | None = None,
        on_top: bool = False,
    ) -> Ranker:
        """Return a ranker of the same documents that also knows meaning.

        `progress(done, total)` counts the tools that need embedding, and may raise to stop.
        """
        try:  # Keyword search needs no FAISS.
            from toolsearch.index.vector.semantic import SemanticIndex
        except ImportError as error:
            raise EmbedderUnavailable(why_not_loaded(error)) from error

        semantic = None
        known = earlier._semantic if earlier and earlier.model == embedder.id else None
        if self.documents:
            semantic = SemanticIndex.build(
                self.documents, embedder, cache, folder, progress, known, on_top=on_top
            )
        release_freed_memory()
        return replace(self, _semantic=semantic, model=embedder.id)

    def with_vectors_of(self, earlier: Ranker) -> Ranker:
        """Return a ranker with an earlier one's vectors, if they cover half of these documents."""
        semantic = earlier._semantic.stretched_to(self.documents) if earlier._semantic else None
        return replace(self, _semantic=semantic, model=earlier.model) if semantic else self

    def vector_keys(self) -> set[str]:
        """Return the keys of the cached vectors that it was made of."""
        return self._semantic.keys() if self._semantic else set()

    @cached_property
    def names(self) -> NameTable[Document]:
        """For a caller that has no table of its own. It reads every document."""
        return NameTable.of(self.documents)

    @property
    def semantic(self) -> bool:
        """Whether vectors take part in the ranking."""
        return self.model is not None

    @property
    def embedded(self) -> int:
        """How many tools `with_vectors` had to embed."""
        return self._semantic.embedded if self._semantic else 0

    def embed(self, queries: Sequence[str]) -> list[Floats | None]:
        """Return each query's vector, unless it is empty, or there is no model, or that fails."""
        texts = [clean(query, MAX_QUERY_CHARACTERS) for query in queries]
        some = [text for text in texts if text]
        vectors = self._semantic.embed(some) if self._semantic and some else None
        by_text = {} if vectors is None else dict(zip(some, vectors, strict=True))
        return [by_text.get(text) for text in texts]

    def example(self, query: str, server: str, name: str) -> Example | None:
        """Return what to remember of a search that led to a call, if there is a model."""
        query, [vector] = clean(query, MAX_QUERY_CHARACTERS), self.embed([query])
        return None if vector is None else Example(query, server, name, to_bytes(vector))

    def search(
        self,
        query: str,
        limit: int,
        *,
        among: Sequence[int] | Positions | Mask | None = None,
        memory: QueryMemory | None = None,
        use: Mapping[str, int] | None = None,
        named: Sequence[int] | None = None,
        vector: Floats | None = None,
    ) -> Ranking:
        """Return the best tools for a query, from those in `among` if it is given.

        `use` counts the user's calls by server.
        `named` are the tools that the query names, for a caller that knows more names for them.
        `vector` is the query's, for a caller that has embedded it already.
        """
        query, allowed = clean(query, MAX_QUERY_CHARACTERS), self._mask(among)
        tools = int(np.count_nonzero(allowed))
        if not query or limit < 1 or not tools:
            return Ranking([], weak=True, exact=False)
        named = [at for at in (self.names.find(query) if named is None else named) if allowed[at]]
        foreign = None if named else as_foreign(query, self._lexical, allowed)
        # A query that the model cannot read is judged by its words alone.
        semantic = self._semantic
        unread = None if semantic and semantic.scale.multilingual else foreign
        if unread:
            allowed = allowed & ~unread.unrelated
        only = None if among is None and not unread else allowed
        scope = _Scope(allowed, only, tools, named, limit)
        words = self._words(query, scope)
        if vector is None:
            [vector] = self.embed([query])

        if semantic and vector is not None:
            pool, scores, weak, lead = self._by_meaning(semantic, vector, words, scope, memory)
        else:
            pool, scores, weak, lead = self._by_keywords(words, scope, narrowed=among is not None)
        if use:
            traits = (pool.servers, pool.jobs, pool.products)
            scores = preferring(use, scores, *traits, words.products.keys())
        hits = self._order(words, pool, scores, named)[:limit]

        needs_english = weak and bool(foreign)
        if unread:
            weak, lead = not (hits and unread.may_fit(hits[0][0])), None
            needs_english = weak or not unread.fits(hits[0][0])
        return Ranking(
            hits,
            weak=weak and not named,
            exact=bool(named),
            by_keyword=vector is None,
            unembedded=semantic.dense.unembedded if semantic and vector is not None else 0,
            needs_english=needs_english,
            lead=lead,
        )

    def _words(self, query: str, scope: _Scope) -> _Words:
        own = terms(query)
        scores = self._lexical.scores(own)
        in_scope = scores if scope.only is None else scores * scope.only
        best = best_positions(in_scope, scope.candidates).tolist()
        steps = score_steps(query, self._lexical)
        return _Words(query, own, scores, best, steps, self._products.shares(own))

    def _by_keywords(self, words: _Words, scope: _Scope, *, narrowed: bool) -> _Scored:
        # `+word` may match a part of a word, which has no score.
        unscored = np.flatnonzero(scope.allowed)[: scope.limit].tolist() if narrowed else ()
        pool = self._pool([*words.best, *unscored, *scope.named], scope.allowed)
        keyword = words.scores[pool.positions]
        scores = UNTUNED.for_keywords(words.scores, pool.positions, len(words.terms))
        scores += _for_other_scripts(words.query, keyword)
        best, full = float(keyword.max(initial=0)), self._lexical.full_score(words.terms)
        return _Scored(pool, scores, weak_by_keyword(best, full))

    def _by_meaning(
        self,
        semantic: SemanticIndex,
        vector: Floats,
        words: _Words,
        scope: _Scope,
        memory: QueryMemory | None,
    ) -> _Scored:
        nearest = semantic.dense.nearest(vector, scope.candidates, scope.only)
        learned = self._learned(semantic, vector, nearest[:1], memory, scope.allowed)
        recalled = learned.positions if learned else ()
        pool = self._pool([*words.best, *scope.named, *nearest.tolist(), *recalled], scope.allowed)
        keyword = words.scores[pool.positions]
        if not pool.servers:
            return _Scored(pool, keyword, weak=True)
        cosines, scores = self._fuse(semantic, vector, words, pool)
        chance = semantic.weights.chance.among(scope.tools)

        def fit(place: int, lift: float = 0) -> float:
            closeness = semantic.closeness(float(cosines[place])) + lift
            return semantic.fit(closeness, float(keyword[place]))

        lifts: Mapping[int, float] = {}
        if learned:
            leader = int(pool.positions[scores.argmax()])
            [name] = self.documents.names_at([leader])
            support = learned.support(leader, name, semantic.dense.vectors)
            lifts = _add_support(scores, pool, support, lambda place: fit(place) >= chance)
        best = int(scores.argmax())
        lead = fit(best, lifts.get(best, 0)) - (chance - (STEP_ALLOWANCE if words.steps else 0))
        return _Scored(pool, scores, lead < 0, lead)

    def _fuse(
        self, semantic: SemanticIndex, vector: Floats, words: _Words, pool: _Pool
    ) -> tuple[Floats, Floats]:
        """Return the cosine of each tool of the pool, and its score before learning."""
        weights, keyword = semantic.weights, words.scores[pool.positions]
        cosines, scores = semantic.dense.compare(vector, pool.positions)
        if semantic.dense.unembedded and (new := semantic.dense.lacks(pool.positions)).any():
            # A tool with no vector yet is taken to be as near as it has the query's words.
            share = np.minimum(keyword[new] / (self._lexical.full_score(words.terms) or 1), 1)
            for values in (cosines, scores):
                values[new] = share * values[~new].max(initial=0)
        scores += _for_other_scripts(words.query, keyword)
        scores += weights.for_keywords(words.scores, pool.positions, len(words.terms))
        if words.products:
            scores += weights.product * certainties(words.products, pool.products)
        if words.steps:
            scores -= weights.other_server * server_gaps(scores, pool.servers)
        return cosines, scores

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
    ) -> Recalled | None:
        def position_of(server: str, name: str) -> int | None:
            position = self.documents.position(server, name)
            return position if position is not None and allowed[position] else None

        if not memory:
            return None
        cosine = float(dot(semantic.dense.vectors(nearest), vector).max(initial=0))
        floor = floor_above(semantic.closeness(cosine), semantic.weights.example_lead)
        return memory.recall(vector, semantic.cosine(floor), position_of)

    def _pool(self, candidates: Sequence[int], allowed: Mask) -> _Pool:
        """Return the candidates, with the tools that replace the deprecated ones."""
        replacements = self._deprecations.among(candidates).values()
        positions = sorted(
            {*candidates, *(n for n in replacements if n is not None and allowed[n])}
        )
        new = [at for at in positions if at not in self._traits]
        for at, (server, name) in zip(new, self.documents.names_at(new), strict=True):
            product = self._products.words_for(server, name)
            self._traits[at] = (server, job_of(server, name), product)
        traits = map(self._traits.__getitem__, positions)
        return _Pool(np.array(positions, np.int64), *zip(*traits, strict=True))

    def _order(
        self, words: _Words, pool: _Pool, scores: Floats, named: Sequence[int]
    ) -> list[tuple[int, float]]:
        if not (positions := pool.positions.tolist()):
            return []
        if words.steps:
            bonus = STEP_WEIGHT * step_bonus(words.steps, pool.positions)
            bonus[scores.argmax()] = bonus.max()  # The best for the whole request stays first.
            scores = scores + bonus
        final: dict[int, float] = dict(zip(positions, scores.tolist(), strict=True))
        if not words.steps:
            best = pool.positions[scores.argsort()[-word_order.PLACES :]].tolist()
            for position in word_order.contradicted(words.query, best, self.documents):
                final[position] -= word_order.PENALTY
        for old, new in self._deprecations.among(positions).items():
            if new is not None and new in final:
                final[new] = max(final[new], final[old])
            final[old] -= DEPRECATED_PENALTY
        final = spread(final, dict(zip(positions, pool.jobs, strict=True)))
        lead = math.ceil(max(final.values()) - min(final.values())) + 1
        for position in named:
            final[position] += lead
        return sorted(final.items(), key=lambda hit: -hit[1])


def _add_support(
    scores: Floats, pool: _Pool, support: Mapping[int, Support], fits: Callable[[int], bool]
) -> dict[int, float]:
    """Add what was learned to `scores`. Return, by place in the pool, the confirmed support."""
    leaders, confirmed = np.sort(scores)[-TENTATIVE_PLACES:], {}
    close_enough = max(leaders[0], leaders[-1] - TENTATIVE_MARGIN)
    for position, (strength, tentative) in support.items():
        place = int(pool.positions.searchsorted(position))
        if not tentative:
            scores[place] += LEARNED_WEIGHT * strength
            confirmed[place] = strength
        elif scores[place] >= close_enough and fits(place):
            scores[place] += min(LEARNED_WEIGHT * strength, TENTATIVE_MARGIN)
    return confirmed


def _for_other_scripts(query: str, keyword: Floats) -> Floats:
    return keyword * np.float32(NON_LATIN_KEYWORD_WEIGHT * non_latin_share(query))
