import sqlite3
from contextlib import closing

import pytest
from filelock import FileLock

from tests.harness.waiting import until
from tests.harness.workshop import tool
from toolsearch.index.embedders import DEFAULT_MODEL
from toolsearch.proxy.builtins.search_tools import KEYWORD_NOTE


@pytest.mark.slow
def test_search_goes_on_by_keyword_while_an_old_index_is_embedded_again(shop, embedder, untuned):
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
        answer = client.search("weather")
        assert (answer["tools"][0]["name"], answer["note"]) == ("one__forecast", KEYWORD_NOTE)
        assert list(models()) == [untuned.id]
    until(lambda: models().get(embedder.id) == len(tools))
    until(lambda: client.found("is rain expected")[:1] == ["one__forecast"])
