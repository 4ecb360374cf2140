"""How many of a query's hits an answer shows, and how many of those it describes.

A query's *lead* is by how much its best hit passes the bar for a weak match.
"""

from collections.abc import Sequence

from msgspec import Struct

_USUAL_LEAD = 0.2
"""Taken where no model judged the best hit."""
_BARELY_WEAK_LEAD = -0.08
_MARGIN_PER_LEAD, _LEAST_MARGIN = 5.0, 1.0


class Width(Struct, frozen=True):
    """`python -m bench.answers --tune` compares margins."""

    fewest: int
    most: int
    signatures: int
    summaries: int
    """The hits after so many are only named."""
    margin: float = 3.25
    """Hits that score within this much of the best, at a lead of 0."""

    def count(self, scores: Sequence[float], lead: float | None) -> int:
        """The better the best hit fits, the less likely it is that a later one is wanted."""
        lead = _USUAL_LEAD if lead is None else lead
        margin = max(self.margin - _MARGIN_PER_LEAD * lead, _LEAST_MARGIN)
        close = sum(score >= scores[0] - margin for score in scores)
        return min(max(close, self.fewest), self.most, len(scores))


_ONE_QUERY = Width(fewest=3, most=25, signatures=2, summaries=6)
_SEVERAL_QUERIES = Width(fewest=2, most=10, signatures=1, summaries=3)
_WEAK = Width(fewest=3, most=5, signatures=0, summaries=5)
_BARELY_WEAK = Width(fewest=3, most=12, signatures=0, summaries=5)


def width_for(*, weak: bool, lead: float | None, alone: bool = True) -> Width:
    if weak:
        return _BARELY_WEAK if lead is not None and lead > _BARELY_WEAK_LEAD else _WEAK
    return _ONE_QUERY if alone else _SEVERAL_QUERIES
