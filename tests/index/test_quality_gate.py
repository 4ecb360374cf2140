"""Fails if search gets worse on the odd rows of the public sets, on which nothing is tuned."""

from functools import cache
from statistics import fmean

import pytest

from bench.data.sets import has_set, load_documents, load_queries
from bench.harness.scoring import (
    ROWS,
    RememberingEmbedder,
    ask,
    false_alarm_rate,
    hit_rate,
    recall,
    weak_rate,
)
from bench.learning import trial
from tests.index.catalog import names
from toolsearch.index.ranker import Ranker

pytestmark = [
    pytest.mark.data,
    pytest.mark.timeout(600),
    pytest.mark.skipif(
        not (has_set("etom") and has_set("metatool")), reason="the public sets are not here"
    ),
]

# From `python -m bench.quality`. Raise a figure when the ranker improves on it.
RECORDED = {
    "etom hit@1": 92.5,
    "etom hit@5": 98.5,
    "etom multi recall@5": 85.2,
    "metatool hit@1": 68.8,
    "metatool hit@5": 88.3,
}
TOLERANCE = 1.0


@pytest.fixture(scope="module")
def ranker_of(embedder):
    remembering = RememberingEmbedder(embedder)
    return cache(lambda name: Ranker.build(load_documents(name)).with_vectors(remembering))


@pytest.fixture(scope="module")
def answers(ranker_of):
    @cache
    def answer(name, file="queries.jsonl"):
        return ask(ranker_of(name), load_queries(name, file)[ROWS["odd"]])

    return answer


# One test for all that needs etom, so that parallel workers do not each embed it.
@pytest.mark.slow
def test_no_figure_falls_by_more_than_a_point_and_the_right_requests_are_weak(answers):
    measured = {
        "etom hit@1": hit_rate(answers("etom"), 1),
        "etom hit@5": hit_rate(answers("etom"), 5),
        "etom multi recall@5": recall(answers("etom", "queries-multi.jsonl")),
        "metatool hit@1": hit_rate(answers("metatool"), 1),
        "metatool hit@5": hit_rate(answers("metatool"), 5),
    }
    assert {key: x for key, x in measured.items() if x < RECORDED[key] - TOLERANCE} == {}
    assert weak_rate(answers("etom", "unanswerable.jsonl")) >= 93
    assert false_alarm_rate(answers("etom")) <= 2
    assert false_alarm_rate(answers("metatool")) <= 6


# One seed varies by a point, so the bars are below the means of `python -m bench.learning`.
@pytest.mark.slow
@pytest.mark.parametrize(("model", "seeds", "gain"), [("untuned", 1, 2.5), ("embedder", 3, 3)])
def test_conversations_lift_used_tools_and_cost_the_others_little(request, model, seeds, gain):
    embedder = RememberingEmbedder(request.getfixturevalue(model))
    ranker = Ranker.build(load_documents("metatool")).with_vectors(embedder)
    plain = ask(ranker, load_queries("metatool")[ROWS["odd"]])
    trials = [trial(ranker, plain, 600, seed) for seed in range(seeds)]
    assert fmean(each.used.after - each.used.before for each in trials) >= gain
    assert fmean(each.never_used.after - each.never_used.before for each in trials) > -2
    assert fmean(each.right_pairs for each in trials) >= 85


@pytest.mark.skipif(not has_set("inventories"), reason="the inventories are not here")
def test_each_tool_of_the_published_servers_is_first_for_its_name():
    ranker = Ranker.build(load_documents("inventories"))
    queries = [f"{document.server}__{document.name}" for document in ranker.documents]
    assert len(queries) == 623
    assert [names(ranker, query, 1)[0] for query in queries] == queries
