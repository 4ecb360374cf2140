"""A query in another language, where most tools are described in English.

To an English model all Russian texts are alike. So only words in common show that such a query is
for a tool in its own language, and a tool in English needs a search in English.
"""

import numpy as np

from toolsearch.catalog.language import is_english, is_english_with_names
from toolsearch.index.arrays import Mask
from toolsearch.index.keyword.lexical import LexicalIndex
from toolsearch.index.keyword.term_segment import NOT_ENGLISH_TERM
from toolsearch.index.words import is_unspaced, non_latin_share, terms

# Of the query's words, the share that a tool has if it may fit, and if it surely does.
_MAY_FIT, _FITS = 0.3, 0.7
# Most pairs of characters straddle two words, and are in no description.
_PAIRS_A_WORD = 3
_SHORTEST_LATIN_WORD = 4


class ForeignQuery:
    """How much of a query each tool has in the query's own language."""

    def __init__(self, query: str, lexical: LexicalIndex, foreign: Mask) -> None:
        words = [t for t in terms(query) if len(t) >= (_SHORTEST_LATIN_WORD if t.isascii() else 2)]
        # A description that opens in English may go on in another script.
        in_other_scripts = lexical.scores([word for word in words if non_latin_share(word)])
        scores = np.where(foreign, lexical.scores(words), in_other_scripts)
        self._shares = scores / (lexical.full_score(words) or 1)
        self._may_fit = _MAY_FIT / (_PAIRS_A_WORD if any(map(is_unspaced, words)) else 1)
        self.unrelated: Mask = foreign & (self._shares == 0)
        """The tools that have at most its alphabet."""

    def may_fit(self, position: int) -> bool:
        return bool(self._shares[position] >= self._may_fit)

    def fits(self, position: int) -> bool:
        return bool(self._shares[position] >= _FITS)


def as_foreign(query: str, lexical: LexicalIndex, allowed: Mask) -> ForeignQuery | None:
    """Return None for a query in English, and where most of the `allowed` tools are not."""

    def is_known(word: str) -> bool:
        return all(map(lexical.tools_with, terms(word)))

    if is_english(query, is_known) or is_english_with_names(query, is_known):
        return None
    foreign = lexical.scores([NOT_ENGLISH_TERM]) > 0
    if 2 * np.count_nonzero(foreign & allowed) > np.count_nonzero(allowed):
        return None
    return ForeignQuery(query, lexical, foreign)
