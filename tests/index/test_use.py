"""The preference for the servers that a user calls."""

import numpy as np
import pytest

from tests.index.catalog import DOCUMENTS, names, tool
from toolsearch.index.ranker import Ranker
from toolsearch.index.signals.use import preferring


@pytest.fixture(scope="module")
def with_copies(embedder):
    copies = [tool(name, "page_on_call", "Wake the engineer on duty.") for name in ("acme", "zeta")]
    return Ranker.build([*DOCUMENTS, *copies]).with_vectors(embedder)


@pytest.mark.parametrize(("used", "other"), [("acme", "zeta"), ("zeta", "acme")])
def test_the_used_copy_is_first_unless_the_query_names_another(with_copies, used, other):
    def first(query):
        return names(with_copies, query, use={used: 50})[0]

    assert first("wake the engineer on duty") == first("page_on_call") == f"{used}__page_on_call"
    assert first(f"wake the {other} engineer on duty") == f"{other}__page_on_call"
    assert first("get the weather forecast") == "weather__forecast"


@pytest.mark.parametrize(
    ("jobs", "behind", "winner"), [("ab", 0.01, 1), ("ab", 0.3, 0), ("aa", 0.3, 1), ("aa", 2, 0)]
)
def test_the_more_used_server_wins_only_a_near_tie(jobs, behind, winner):
    scores, products = np.array([3, 3 - behind], np.float32), [frozenset()] * 2
    after = preferring({"rare": 3, "daily": 300}, scores, ["rare", "daily"], jobs, products, set())
    assert after.argmax() == winner
