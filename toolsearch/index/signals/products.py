"""A query that names a product ("in Jira", "on GitLab") is for that product's tools.

BM25 misses this: the more tools a server has, the less its name counts.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from toolsearch.index.arrays import Floats
from toolsearch.index.documents import clean
from toolsearch.index.keyword.lexical import LexicalIndex
from toolsearch.index.segments.sections import Documents, Section
from toolsearch.index.words import terms

_FIRST_WORD = re.compile(r"[A-Za-z][a-z0-9]*")
# A word that starts this many of a server's names, as `jira` does, may be a product's name too.
_MIN_PREFIXED_TOOLS = 5


class _Server:
    """The words that stand for one server's tools: those of its name, and common prefixes."""

    def __init__(self, server: str, sections: Sequence[Section]) -> None:
        firsts = Counter(_first_word(name) for section in sections for name in section.names)
        self._own = _words(server)
        self._by_prefix = {
            first: self._own | _words(first)
            for first, count in firsts.items()
            if count >= _MIN_PREFIXED_TOOLS
        }
        self.tools: Counter[str] = Counter()
        """How many each word stands for."""
        for first, count in firsts.items():
            self.tools.update(dict.fromkeys(self._by_prefix.get(first, self._own), count))

    def words_for(self, name: str) -> frozenset[str]:
        return self._by_prefix.get(_first_word(name), self._own) if self._by_prefix else self._own


class Products:
    """The tools that each word of a server's name, and each common prefix, stands for."""

    def __init__(self, documents: Documents, lexical: LexicalIndex) -> None:
        self._lexical = lexical
        self._servers: dict[str, _Server] = {}
        self._tools: Counter[str] = Counter()
        for name, placed in documents.by_server.items():
            self._servers[name] = _Server(name, [section for _, section in placed])
            self._tools.update(self._servers[name].tools)

    def shares(self, query_terms: Iterable[str]) -> dict[str, float]:
        """Return the terms that may name a product, and how surely each does, from 0 to 1.

        A word counts for less if other tools use it too, as they do "time" and "file".
        """
        return {
            term: own / max(self._lexical.tools_with(term), own)
            for term in query_terms
            if (own := self._tools.get(term))
        }

    def words_for(self, server: str, name: str) -> frozenset[str]:
        """Return the words that stand for a tool's product."""
        return self._servers[server].words_for(name)


def certainties(shares: Mapping[str, float], products: Sequence[frozenset[str]]) -> Floats:
    """Return how surely a query with these `shares` names each product."""
    certainty, said = np.zeros(len(products), np.float32), set(shares)
    for place, words in enumerate(products):
        if not said.isdisjoint(words):
            certainty[place] = max(map(shares.__getitem__, said & words))
    return certainty


def _first_word(name: str) -> str:
    first = _FIRST_WORD.match(name)
    return first[0] if first else ""


@lru_cache(maxsize=1024)
def _words(name: str) -> frozenset[str]:
    return frozenset(terms(clean(name)))
