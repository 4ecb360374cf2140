"""Searches that wait together are embedded together, and each still gets its own outcome."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.waiting import PATIENCE
from toolsearch.proxy.search.batches import Batches


class HeldModel:
    """A ranker whose vector for a query is the query in capitals, once it is let go."""

    model = "held"

    def __init__(self):
        self.batches, self.busy, self.free = [], threading.Event(), threading.Event()

    def embed(self, queries):
        self.batches.append(queries)
        self.busy.set()
        self.free.wait(PATIENCE)
        return [query.upper() for query in queries]


async def behind_a_first(batches, model, queries):
    def search(query):
        def rank(vectors):
            return vectors[1 if query == "faulty" else 0]

        return asyncio.create_task(batches.run(model, [query], rank))

    first = search("first")
    await asyncio.to_thread(model.busy.wait, PATIENCE)
    others = [search(query) for query in queries]
    await asyncio.sleep(0)
    return [first, *others]


@pytest.fixture
def batches():
    with ThreadPoolExecutor(2) as threads:
        yield Batches(threads)


def test_a_batch_leaves_out_a_cancelled_search_and_outlasts_one_that_fails(batches):
    async def outcomes():
        searches = await behind_a_first(batches, model, ["a", "cancelled", "faulty", "b", "a"])
        searches.pop(2).cancel()
        model.free.set()
        return await asyncio.gather(*searches, return_exceptions=True)

    model = HeldModel()
    first, a, fault, b, twin = asyncio.run(outcomes())
    assert (first, a, b, twin, type(fault)) == ("FIRST", "A", "B", "A", IndexError)
    assert model.batches == [["first"], ["a", "faulty", "b"]]


def test_closing_ends_the_searches_that_wait(batches):
    async def close():
        searches = await behind_a_first(batches, model, ["a"])
        batches.close()
        await asyncio.wait(searches, timeout=PATIENCE)
        model.free.set()
        return [search.cancelled() for search in searches]

    model = HeldModel()
    assert asyncio.run(close()) == [True, True]
