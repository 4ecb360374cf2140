"""Whether the best hit is no better than chance would give. A weak hit is still returned."""

import math

# Ten keyword points, about two rare words, are worth 0.1 of closeness.
_CLOSENESS_PER_KEYWORD_POINT = 0.01
# The more tools there are, the nearer the nearest is to a request that none of them serves. This
# line follows that rise, measured with such requests against catalogs of 12 to 2,375 tools.
_CHANCE_BASE = -0.02
_CHANCE_PER_LOG_TOOL = 0.06
_CHANCE_RANGE = (0.14, 0.5)
_MIN_KEYWORD_SHARE = 0.25


def weak_by_meaning(closeness: float, keyword_score: float, tools: int) -> bool:
    """Judge the best of `tools` by its closeness to the query and its keyword score."""
    lowest, highest = _CHANCE_RANGE
    chance = min(max(_CHANCE_BASE + _CHANCE_PER_LOG_TOOL * math.log(tools), lowest), highest)
    return closeness + _CLOSENESS_PER_KEYWORD_POINT * keyword_score < chance


def weak_by_keyword(keyword_score: float, full_score: float) -> bool:
    """Judge the best tool, with no model, by how much of the query it accounts for."""
    return keyword_score <= _MIN_KEYWORD_SHARE * full_score
