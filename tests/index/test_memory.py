from dataclasses import replace

import numpy as np

from tests.index.catalog import DOCUMENTS, names
from toolsearch.index.ranker import Ranker
from toolsearch.index.signals.memory import Example, QueryMemory
from toolsearch.index.vector.embedding import to_bytes

QUERY = "what did we ship last week"


def memory_of(ranker, query=QUERY, server="tracker", name="list_tasks"):
    return QueryMemory([ranker.example(query, server, name)])


def test_an_example_lifts_its_tool_for_the_same_query_and_a_similar_one(ranker):
    memory = memory_of(ranker)
    for query in (QUERY, "what did we ship this week"):
        assert names(ranker, query)[0] != "tracker__list_tasks"
        assert names(ranker, query, memory=memory)[0] == "tracker__list_tasks"
    assert not ranker.search(QUERY, 5, memory=memory).weak


def test_an_example_leaves_other_queries_alone(ranker):
    query = "convert euros to dollars"
    assert ranker.search(query, 5, memory=memory_of(ranker)) == ranker.search(query, 5)


def test_a_leader_with_no_example_of_its_own_is_harder_to_outdo():
    def vector(angle):
        return np.array([np.cos(angle), np.sin(angle)], np.float32)

    def supported(*tools):
        examples = [Example("q", "s", name, to_bytes(vector(angle))) for name, angle in tools]
        recalled = QueryMemory(examples).recall(vector(0), 0.5, lambda server, name: 1)
        return bool(recalled.support(0, ("s", "leader"), lambda at: np.zeros((len(at), 2))))

    assert supported(("rival", 1.0), ("leader", 3.0))
    assert not supported(("rival", 1.0))
    assert supported(("rival", 0.3))


def test_nothing_learned_outranks_an_exact_name(ranker):
    examples = [ranker.example("git_log" + "!" * n, "mail", "send_message") for n in range(30)]
    found = names(ranker, "git_log", memory=QueryMemory(examples))
    assert found[:2] == ["git__git_log", "mail__send_message"]


def test_a_learned_tool_outside_among_is_not_returned(ranker):
    assert names(ranker, QUERY, among=[0], memory=memory_of(ranker)) == ["git__git_log"]


def test_a_memory_serves_another_catalog_and_ignores_tools_that_are_gone(ranker, embedder):
    reordered = Ranker.build(DOCUMENTS[::-1]).with_vectors(embedder)
    assert names(reordered, QUERY, memory=memory_of(ranker))[0] == "tracker__list_tasks"
    gone = memory_of(ranker, name="removed")
    assert ranker.search(QUERY, 5, memory=gone) == ranker.search(QUERY, 5)


def test_damaged_examples_are_ignored(ranker):
    good = ranker.example(QUERY, "tracker", "list_tasks")
    damaged = [replace(good, query="x", vector=vector) for vector in (b"", b"abc", b"abcd")]
    assert ranker.search(QUERY, 5, memory=QueryMemory(damaged)) == ranker.search(QUERY, 5)
    mixed = QueryMemory([*damaged, good, good])
    assert ranker.search(QUERY, 5, memory=mixed) == ranker.search(
        QUERY, 5, memory=memory_of(ranker)
    )


def test_there_is_no_example_without_a_model():
    lexical = Ranker.build(DOCUMENTS)
    assert (lexical.model, lexical.example(QUERY, "git", "git_log")) == (None, None)
