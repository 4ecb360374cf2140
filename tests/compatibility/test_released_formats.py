"""Each folder here is a config and a dump of the index that a release wrote. Never edit one."""

import shutil
import sqlite3
from pathlib import Path

import pytest

from toolsearch.store.opening import open_store


@pytest.mark.parametrize("version", [1])
def test_what_a_release_stored_opens_whole(shop, version):
    stored = Path(__file__).parent / f"index-{version}"
    shutil.copy(stored / "config.json", shop.config)
    shop.index.mkdir()
    database = sqlite3.connect(shop.index / "index.sqlite")
    database.executescript((stored / "index.sql").read_text(encoding="utf-8"))
    ((model,),) = database.execute("SELECT DISTINCT model FROM vectors")
    keys = [key for (key,) in database.execute("SELECT key FROM vectors")]
    database.close()

    # The server's command does not exist, so all of this comes from the index.
    client = shop.connect()
    assert list(client.tools()) == ["notes__find"]
    assert "Be tidy." in client.opening["instructions"]
    assert client.request("prompts/list")["prompts"] == [{"name": "notes__recap"}]
    assert client.request("resources/list")["resources"] == [{"uri": "notes://all", "name": "all"}]
    assert shop.run("approve", "notes").stdout == "Approved notes: erase changed\n"

    store = open_store(shop.index)
    assert [row[:3] for row in store.usage()] == [("notes", "find", 1)]
    assert [row[:3] for row in store.learned("", model)] == [("look something up", "notes", "find")]
    assert len(store.vectors(model, keys)) == len(keys)
    store.close()
