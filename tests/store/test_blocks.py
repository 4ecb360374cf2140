"""A listing's tools are saved in blocks. Each test runs on SQLite and on PostgreSQL."""

import json
from dataclasses import replace

from tests.cost.catalogs import listing_of, made_up
from tests.store.test_store import KEY, NOW, saved
from toolsearch.catalog.blocks import DESTRUCTIVE, Definitions
from toolsearch.catalog.listing import Listing

TOOLS = made_up(300)
EDITED = [{**TOOLS[0], "description": "Feed the zebra."}, *TOOLS[1:]]


def run(store, statement, *parameters):
    with store.database.transaction(write=True) as db:
        return db.run(statement, parameters)


def block_ids(store):
    return {block for (block,) in run(store, "SELECT id FROM blocks")}


def test_a_change_replaces_one_block_and_another_process_reads_only_that(store, other):
    store.save_listing(KEY, listing_of(TOOLS), NOW)
    before, known = block_ids(store), saved(other)
    store.save_listing(KEY, listing_of(EDITED), NOW + 1)
    assert len(before) > 2 and len(before - block_ids(store)) == len(block_ids(store) - before) == 1
    tools = saved(other, known=known).listing.tools
    assert list(tools) == EDITED and list(known.listing.tools) == TOOLS
    assert tools.blocks[1:] == known.listing.tools.blocks[1:]


def test_a_block_stays_while_any_listing_has_it(store):
    elsewhere, twin = KEY._replace(folder="other"), KEY._replace(server="twin")
    for key in (KEY, elsewhere, twin):
        store.save_listing(key, listing_of(TOOLS), NOW)
    store.save_listing(KEY, listing_of([]), NOW + 1)
    assert list(saved(store, elsewhere).listing.tools) == TOOLS
    store.save_listing(elsewhere, listing_of([]), NOW + 1)
    assert list(saved(store, twin).listing.tools) == TOOLS
    store.save_listing(twin, listing_of([]), NOW + 1)
    assert not block_ids(store)


def test_a_listing_with_a_damaged_block_is_not_served_and_the_next_save_mends_it(store, other):
    store.save_listing(KEY, listing_of(TOOLS), NOW)
    run(store, "UPDATE blocks SET body = ? WHERE id = ?", b"\x92\x90\x90", min(block_ids(store)))
    assert saved(store) is None
    store.save_listing(KEY, listing_of(TOOLS), NOW + 1)
    assert list(saved(other).listing.tools) == TOOLS


def test_a_listing_of_an_earlier_format_is_put_in_blocks_when_it_is_read(store, other):
    body = json.dumps({"tools": TOOLS, "instructions": "Be tidy."}).encode()
    run(store, "INSERT INTO listings VALUES (?, ?, ?, ?, ?, ?)", *KEY, NOW, body)
    first = saved(store)
    assert (list(first.listing.tools), first.listing.instructions) == (TOOLS, "Be tidy.")
    assert len(block_ids(store)) == len(first.listing.tools.blocks)
    assert saved(other) == first


def test_a_block_that_an_earlier_release_saved_gets_the_marks_that_it_lacks(store, other):
    listing = listing_of([TOOLS[0], {**TOOLS[1], "name": "drop_table", "annotations": {}}])
    unmarked = Definitions([replace(block, marks={}) for block in listing.tools.blocks])
    store.save_listing(KEY, Listing(unmarked), NOW)
    assert saved(other).listing.tools.marked(DESTRUCTIVE) == {1}
    assert all(b"destructive" in outline for (outline,) in run(store, "SELECT outline FROM blocks"))
