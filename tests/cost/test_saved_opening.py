"""A large catalog's opening is saved, and used only while all that it depends on is the same."""

import json
import os
import sqlite3
import time
from contextlib import closing

import pytest

from tests.cost.catalogs import made_up
from tests.harness.embeddings import embedding_endpoint
from tests.harness.waiting import until
from tests.harness.workshop import program_after, tool
from toolsearch.index import derived
from toolsearch.proxy.saved_opening import WORTH_SAVING

# The catalog is loaded only if a request needs it, and then the log says so.
_WATCHED = """
import sys, toolsearch.serve.stdio as stdio, toolsearch.store.listings as listings
stdio._StdioServer._start_indexing = lambda self: None
read = listings.ListingQueries._read_blocks
listings.ListingQueries._read_blocks = lambda *a: print("BLOCKS", file=sys.stderr) or read(*a)
"""


def connect(shop, *arguments, **client):
    past = time.time() - 60
    os.utime(shop.config, (past, past))
    return shop.connect(*arguments, **client)


def openings(shop):
    return set(shop.index.glob("*.opening"))


@pytest.fixture
def first(shop):
    """The client whose proxy has saved the opening."""
    shop.server("big", made_up(WORTH_SAVING), instructions="Be tidy.")
    shop.small = shop.server("small", ["work"])
    shop.program = program_after(_WATCHED)
    with embedding_endpoint() as endpoint:
        shop.save(embedding={"url": endpoint.url, "model": "bag"})
        shop.connect().close()
        client = connect(shop)
        until(lambda: openings(shop))
        yield client


def test_the_first_answers_read_no_block_and_are_those_of_the_catalog(shop, first):
    for modern in (False, True):
        client = connect(shop, modern=modern)
        assert client.tools() == first.tools()
        assert client.opening["instructions"] == first.opening["instructions"]
        assert "BLOCKS" not in client.process.log()
        assert client.found("select:work") == ["small__work"]
        assert "BLOCKS" in client.process.log()
        assert client.tools() == first.tools() and not client.notifications


@pytest.mark.slow
def test_a_change_to_a_rule_a_listing_or_the_client_is_in_the_first_list(shop, first):
    def listed(*arguments):
        return json.dumps(connect(shop, *arguments).tools())

    assert "small: work" in listed()
    shop.entries["small"]["denyTools"] = ["work"]
    shop.save()
    assert "small: work" not in listed()
    del shop.entries["small"]["denyTools"]
    shop.save()
    assert "small__work" in listed("--mode", "false")
    shop.small.change(tools=[tool("work"), tool("zebra")])
    first.call("small__work", do="announce")
    until(lambda: "small: work, zebra" in listed())


@pytest.mark.slow
def test_a_saved_opening_that_is_damaged_or_wrong_is_replaced(shop, first):
    [path], right = openings(shop), first.tools()
    saved = path.read_bytes()
    path.write_bytes(saved.replace(b"small", b"smell"))
    assert connect(shop).tools() == right
    until(lambda: path.read_bytes() == saved)

    for modern in (False, True):
        derived.write(path, saved[: -derived.CHECKSUM_BYTES].replace(b"small", b"smell"))
        client = connect(shop, modern=modern)
        assert client.tools() != right
        client.listen(toolsListChanged=True)
        client.search("select:work")
        assert client.heard("tools/list_changed") and client.tools() == right
        until(lambda: path.read_bytes() == saved)


@pytest.mark.slow
def test_a_listing_that_comes_after_the_opening_is_announced_and_not_saved_in_its_place(
    shop, first
):
    [path], client = openings(shop), connect(shop)
    saved = path.read_bytes()
    shop.small.change(tools=[tool("work"), tool("zebra")])
    first.call("small__work", do="announce")
    until(lambda: "zebra" in json.dumps(connect(shop).tools()))
    assert client.found("select:zebra") == ["small__zebra"] and client.heard("tools/list_changed")
    client.close()
    assert path.read_bytes() == saved


@pytest.mark.slow
def test_a_server_whose_saved_tools_are_lost_is_listed_after_the_opening(shop, first):
    right = first.tools()
    first.close()
    with closing(sqlite3.connect(shop.index / "index.sqlite")) as database, database:
        database.execute("DELETE FROM blocks")
    client = connect(shop)
    assert client.tools() == right and client.found("select:work") == ["small__work"]
