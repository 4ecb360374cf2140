"""A query that names a product ("in Jira", "on GitLab") is for that product's tools.

BM25 misses this: the more tools a server has, the less its name counts.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from toolsearch.index.arrays import Floats, Positions
from toolsearch.index.documents import Document, clean
from toolsearch.index.lexical import LexicalIndex
from toolsearch.index.words import terms

_FIRST_WORD = re.compile(r"[A-Za-z][a-z0-9]*")
# A word that starts this many of a server's names, as `jira` does, may be a product's name too.
_MIN_PREFIXED_TOOLS = 5


class Products:
    """The tools that each word of a server's name, and each common prefix, stands for."""

    def __init__(self, documents: Sequence[Document], lexical: LexicalIndex) -> None:
        self._lexical = lexical
        groups: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for position, document in enumerate(documents):
            first = _FIRST_WORD.match(document.name)
            groups[document.server, first[0] if first else ""].append(position)
        self._tools: defaultdict[str, list[int]] = defaultdict(list)
        for (server, first_word), positions in groups.items():
            words = _words(server)
            if len(positions) >= _MIN_PREFIXED_TOOLS:
                words |= _words(first_word)
            for word in words:
                self._tools[word] += positions

    def named(self, query_terms: Iterable[str], pool: Positions) -> Floats:
        """Return how surely the query names each tool's product, from 0 to 1.

        A word counts for less if other tools use it too, as they do "time" and "file".
        """
        certainty = np.zeros(self._lexical.size, np.float32)
        for term in self._tools.keys() & query_terms:
            own = self._tools[term]
            share = len(own) / max(self._lexical.tools_with(term), len(own))
            certainty[own] = np.maximum(certainty[own], share)
        return certainty[pool]


@lru_cache(maxsize=64)
def _words(name: str) -> frozenset[str]:
    return frozenset(terms(clean(name)))
