"""How much each kind of evidence counts, for the tuned model and for every other.

Scores are in standard deviations of a query's similarity to the catalog's tools.
"""

import math
from dataclasses import dataclass

import numpy as np

from toolsearch.index.arrays import Floats, Positions
from toolsearch.index.embedders.base import TUNED_PREFIX

_FEW_WORDS = 2
_HIGH_SCORE = 50.0
_MIN_KEYWORD_SHARE = 0.25


@dataclass(frozen=True)
class Weights:
    """What is chosen for a model on labelled queries."""

    # The texts whose sum is a tool's vector. A change embeds every tool again.
    whole: float
    name: float
    description: float
    first_sentence: float
    server_description: float
    # A point of BM25 counts for the first at a score of 0, rising to the second at `_HIGH_SCORE`.
    # A word or two in common may be chance, and many are not.
    keyword: tuple[float, float]
    # For a tool of a product that the query names.
    product: float
    # For the only tool that has a word of a very short query, such as the name of a parameter.
    sole_match: float
    # Against a tool whose server fits a request of several steps less well than another does.
    other_server: float
    # A learned query counts once it is this much of the way from its floor to the new query.
    example_lead: float
    # The closeness that the nearest of n tools has by chance is base + slope * log(n), in a range.
    chance_base: float
    chance_slope: float
    chance_range: tuple[float, float]
    closeness_per_keyword_point: float

    def for_keywords(self, every: Floats, pool: Positions, query_terms: int) -> Floats:
        """Return the BM25 scores of the tools in `pool`, on the scale of the other evidence."""
        (few, many), scores = self.keyword, every[pool]
        weighted = scores * (few + (many - few) * np.minimum(scores / _HIGH_SCORE, np.float32(1)))
        if query_terms <= _FEW_WORDS and np.count_nonzero(every) == 1:
            weighted[scores > 0] += self.sole_match
        return np.asarray(weighted, dtype=np.float32)


# Chosen with plain MiniLM, on the even rows of etom and metatool. A model averages over tokens, so
# the texts are embedded apart: in one, a long description would drown the name.
UNTUNED = Weights(
    whole=0.0,
    name=1.0,
    description=1.0,
    first_sentence=0.5,
    server_description=0.3,
    keyword=(0.2, 0.2),
    product=0.0,
    sole_match=0.0,
    other_server=0.0,
    example_lead=-0.2,
    chance_base=-0.02,
    chance_slope=0.06,
    chance_range=(0.14, 0.5),
    closeness_per_keyword_point=0.01,
)

# Chosen on the validation split in `training/`. The model was trained to read a tool as one text.
TUNED = Weights(
    whole=1.0,
    name=0.0,
    description=0.0,
    first_sentence=0.0,
    server_description=0.15,
    keyword=(0.05, 0.15),
    product=1.5,
    sole_match=2.0,
    other_server=0.3,
    example_lead=-0.1,
    chance_base=0.095,
    chance_slope=0.058,
    chance_range=(0.32, 0.57),
    closeness_per_keyword_point=0.0075,
)


def weights_for(model: str) -> Weights:
    """Return the weights for an embedder's id."""
    return TUNED if model.startswith(TUNED_PREFIX) else UNTUNED


def weak_by_meaning(closeness: float, keyword_score: float, tools: int, weights: Weights) -> bool:
    """Whether the best of `tools` is no nearer to the query than chance would make it.

    The more tools there are, the nearer the nearest is to a request that none of them serves.
    """
    lowest, highest = weights.chance_range
    chance = min(max(weights.chance_base + weights.chance_slope * math.log(tools), lowest), highest)
    return closeness + weights.closeness_per_keyword_point * keyword_score < chance


def weak_by_keyword(keyword_score: float, full_score: float) -> bool:
    """Judge the best tool, with no model, by how much of the query it accounts for."""
    return keyword_score <= _MIN_KEYWORD_SHARE * full_score
