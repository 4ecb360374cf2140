"""A mild preference for the servers that a user calls. It decides only between near equals."""

import math
from collections.abc import Mapping, Sequence, Set

from toolsearch.index.arrays import Floats

# For the most used server. Chosen on the validation split.
USE_WEIGHT = 0.05
COPY_MARGIN = 1.3


def preferring(
    calls: Mapping[str, int],
    scores: Floats,
    servers: Sequence[str],
    jobs: Sequence[str],
    products: Sequence[frozenset[str]],
    named: Set[str],
) -> Floats:
    """Return the scores with a bonus for the tools of servers that have `calls`.

    Such a tool also takes the score of a slightly better copy on a less used server, unless the
    query has `named` that copy's product.
    """
    most = math.log1p(max(calls.values()))
    shares = {server: math.log1p(count) / most for server, count in calls.items()}
    before, after = scores.tolist(), scores.copy()
    best_copies = {jobs[place]: place for place in scores.argsort().tolist()}
    for place, server in enumerate(servers):
        if share := shares.get(server):
            best = best_copies[jobs[place]]
            margin = COPY_MARGIN * (share - shares.get(servers[best], 0))
            takes_over = before[best] - before[place] < margin and named.isdisjoint(
                products[best] - products[place]
            )
            after[place] = before[best if takes_over else place] + USE_WEIGHT * share
    return after
