"""Each folder here is a config and a dump of the index that a release wrote. Never edit one."""

import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.compatibility.samples import as_if_listed_here
from toolsearch.config.load import load_config
from toolsearch.history.events import Event
from toolsearch.history.tables import append, read_events
from toolsearch.store.logins import LoginQueries, Row
from toolsearch.store.opening import open_store


def lay_out(shop, version):
    stored = Path(__file__).parent / f"index-{version}"
    shutil.copy(stored / "config.json", shop.config)
    shop.index.mkdir()
    database = sqlite3.connect(shop.index / "index.sqlite")
    database.executescript((stored / "index.sql").read_text(encoding="utf-8"))
    as_if_listed_here(shop)
    return database


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.slow(but="1")
def test_what_a_release_stored_opens_whole(shop, version):
    database = lay_out(shop, version)
    ((model,),) = database.execute("SELECT model FROM examples")
    keys = [key for (key,) in database.execute("SELECT key FROM vectors WHERE model = ?", [model])]
    database.close()

    # The server's command does not exist, so all of this comes from the index.
    client = shop.connect()
    assert list(client.tools()) == ["notes__find"]
    assert "Be tidy." in client.opening["instructions"]
    assert client.request("prompts/list")["prompts"] == [{"name": "notes__recap"}]
    assert shop.run("approve", "notes").stdout == "Approved notes: erase changed\n"

    store = open_store(shop.index)
    [server] = load_config([shop.config]).servers.values()
    listing = store.all_listings("notes", store.digest(server.launch))[-1]
    assert listing.resources == ({"uri": "notes://all", "name": "all"},)
    assert [row[:3] for row in store.usage()] == [("notes", "find", 1)]
    assert [row[:3] for row in store.learned("", model)] == [("look something up", "notes", "find")]
    assert len(store.vectors(model, keys)) == len(keys) > 0
    logins, row = LoginQueries(store.database, "a1" * 16), Row("token:ann", "notes", "", "tokens")
    assert logins.compare_and_set(row, None, "a token", None) and logins.get(row) == "a token"
    store.close()


def test_format_2_keeps_its_record_and_its_tentative_pair(shop):
    with closing(lay_out(shop, 2)) as database, database:
        # Events expire, so the sample is made as fresh as when it was stored.
        ((last, model),) = database.execute("SELECT MAX(at), model FROM events, examples")
        database.execute("UPDATE events SET at = at + ?", [int(time.time() * 1000) - last])

    search, call, refused, missed = events = shop.report("history")
    assert [(event["client"], event["tool"], event["outcome"]) for event in events] == [
        ("editor", "search_tools", "ok"),
        ("editor", "notes__find", "ok"),
        ("editor", "notes__erase", "refused"),
        ("editor", "search_tools", "ok"),
    ]
    assert search["queries"] == [
        {"query": "look something up", "hits": ["notes__find"], "miss": None, "ledTo": call["tool"]}
    ]
    assert "is held" in refused["reason"] and missed["queries"][0]["miss"] == "unknown name"
    stats = shop.report("stats")
    assert (stats["searches"], stats["calls"], stats["problems"], stats["missed"]) == (2, 2, 1, 1)
    with closing(open_store(shop.index)) as store:
        assert [pair.tentative for pair in store.learned("", model)] == [True]
        append(store, [Event(time.time(), "later")])
        assert [event.id for event in read_events(store)] == [1, 2, 3, 4, 5]
