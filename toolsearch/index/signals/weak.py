"""Whether the best hit is no better than chance would give. A weak hit is still returned."""

import math

from toolsearch.index.weights import Weights

_MIN_KEYWORD_SHARE = 0.25


def weak_by_meaning(closeness: float, keyword_score: float, tools: int, weights: Weights) -> bool:
    """Judge the best of `tools` by its closeness to the query and its keyword score.

    The more tools there are, the nearer the nearest is to a request that none of them serves.
    """
    lowest, highest = weights.chance_range
    chance = min(max(weights.chance_base + weights.chance_slope * math.log(tools), lowest), highest)
    return closeness + weights.closeness_per_keyword_point * keyword_score < chance


def weak_by_keyword(keyword_score: float, full_score: float) -> bool:
    """Judge the best tool, with no model, by how much of the query it accounts for."""
    return keyword_score <= _MIN_KEYWORD_SHARE * full_score
