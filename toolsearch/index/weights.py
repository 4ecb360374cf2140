"""How much each kind of evidence counts, for the tuned model and for every other.

Scores are in standard deviations of a query's similarity to the catalog's tools.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from toolsearch.index.arrays import Floats, Positions
from toolsearch.index.embedders.base import TUNED_PREFIX

_FEW_WORDS = 2
_HIGH_SCORE = 50.0
_MIN_KEYWORD_SHARE = 0.25


class Scale(NamedTuple):
    """How to read one model's cosines."""

    unrelated: float
    """The cosine that means "nothing in common": 0.06 for MiniLM, 0.8 for some."""
    stretch: float = 1.0
    """How far unrelated texts scatter around that, beside the model that set the weights."""
    multilingual: bool = False


class Chance(NamedTuple):
    """The bar for a weak match: how well the nearest tool fits a request that no tool serves."""

    base: float
    slope: float
    lowest: float
    highest: float

    def among(self, tools: int) -> float:
        """The more tools there are, the nearer the nearest is."""
        return min(max(self.base + self.slope * math.log(tools), self.lowest), self.highest)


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
    closeness_per_keyword_point: float
    chance: Chance
    # None for a model that has to be measured.
    scale: Scale | None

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
    closeness_per_keyword_point=0.0094,
    chance=Chance(0.043, 0.056, 0.193, 0.531),
    scale=None,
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
    sole_match=3.5,
    other_server=0.3,
    example_lead=-0.1,
    closeness_per_keyword_point=0.0075,
    chance=Chance(-0.178, 0.090, 0.290, 0.545),  # `python -m training.calibrate` writes this line.
    scale=Scale(unrelated=0.07),
)


def weights_for(model: str) -> Weights:
    """Return the weights for an embedder's id."""
    return TUNED if model.startswith(TUNED_PREFIX) else UNTUNED


def weak_by_keyword(keyword_score: float, full_score: float) -> bool:
    """Judge the best tool, with no model, by how much of the query it accounts for."""
    return keyword_score <= _MIN_KEYWORD_SHARE * full_score
