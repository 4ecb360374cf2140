import sqlite3
from contextlib import closing

from filelock import FileLock

from tests.harness.waiting import until
from tests.harness.workshop import tool
from tests.index.catalog import DOCUMENTS, DictCache
from toolsearch.index.embedders import DEFAULT_MODEL, UNTUNED_ID
from toolsearch.index.ranker import Ranker
from toolsearch.index.upgrade import stand_in


def test_search_goes_on_by_meaning_while_an_old_index_is_embedded_again(shop, embedder):
    tools = [tool("forecast", "Tell what the weather will be."), *(f"step{i}" for i in range(70))]
    shop.server(tools=tools)
    shop.save(embedding={"model": DEFAULT_MODEL})  # This writes what version 0.1 did.
    shop.run("index")
    del shop.settings["embedding"]
    shop.save()

    def models():
        with closing(sqlite3.connect(shop.index / "index.sqlite")) as database:
            return dict(database.execute("SELECT model, COUNT(*) FROM vectors GROUP BY model"))

    with FileLock(shop.index / "embedding.lock"):  # The new model cannot begin.
        client = shop.connect("--mode", "true")
        assert until(lambda: client.found("is rain expected")[:1] == ["one__forecast"])
        assert list(models()) == [UNTUNED_ID]
    until(lambda: models().get(embedder.id) == models()[UNTUNED_ID])
    assert client.found("is rain expected")[0] == "one__forecast"


def test_the_old_model_stands_in_only_if_that_saves_work(embedder, untuned):
    cache, ranker = DictCache(), Ranker.build(DOCUMENTS)
    assert stand_in(ranker, embedder, len(DOCUMENTS), cache, None) is None
    ranker.with_vectors(untuned, cache)
    old = stand_in(ranker, embedder, len(DOCUMENTS), cache, None)
    assert (old.model, old.embedded) == (UNTUNED_ID, 0)
    assert stand_in(ranker, untuned, len(DOCUMENTS), cache, None) is None
