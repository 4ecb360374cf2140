"""A change costs what it changes, however large the catalog beside it is."""

import asyncio
import json
import sqlite3
import time
import tracemalloc
from contextlib import closing

import psutil
import pytest

from tests.cost.catalogs import count_unpacked, listing_of, made_up, saved_core
from tests.harness.embeddings import embedding_endpoint
from tests.harness.waiting import until
from tests.harness.workshop import tool
from toolsearch.catalog.blocks import Definitions
from toolsearch.catalog.repair import repair_entries
from toolsearch.proxy.builtins.search_tools import KEYWORD_NOTE, UNEMBEDDED_NOTE
from toolsearch.proxy.search import indexer

DAY = 24 * 3600


@pytest.fixture
def endpoint(shop):
    with embedding_endpoint() as server:
        server.settings = {"url": server.url, "model": "bag"}
        shop.save(embedding=server.settings, learn=False)
        yield server


async def complete(core, identity=""):
    build = core.searcher.indexer.build(core.snapshot, identity)
    await build.finished.wait()
    assert build.problem is None
    return build.ranker


def change(client, server, name, tools):
    server.change(tools=tools)
    client.call(f"{name}__work", do="announce")
    added = f"{name}__{tools[-1]['name']}"
    until(lambda: client.found(f"select:{added}") == [added], added)


@pytest.mark.parametrize("changed", ["small", "big"])
@pytest.mark.slow(but="big")
def test_one_changed_tool_indexes_its_block_and_embeds_itself(shop, endpoint, monkeypatch, changed):
    servers = {"big": made_up(1200), "small": made_up(3)}

    async def update():
        async with saved_core(shop.index, servers, embedding=endpoint.settings) as core:
            await core.registry.load({})
            await complete(core)
            files = {path: path.stat().st_ino for path in shop.index.glob("*-*.*")}
            servers[changed][1] = {**servers[changed][1], "description": "Feed the zebra."}
            core.registry.listings.take(core.config.servers[changed], listing_of(servers[changed]))
            unpacked = count_unpacked(monkeypatch)
            await core.registry.publish()
            ranker = await complete(core)
            assert len(files) == 2
            assert files == {path: path.stat().st_ino for path in shop.index.glob("*-*.*")}
            [(first, _)] = ranker.search("feed the zebra", 1, named=()).hits
            assert ranker.documents.names_at([first]) == [(changed, servers[changed][1]["name"])]
            return ranker.embedded, set(unpacked)

    embedded, unpacked = asyncio.run(update())
    assert embedded == 1
    assert len(unpacked) <= {"small": 3, "big": 128}[changed]


@pytest.mark.slow
@pytest.mark.linux
@pytest.mark.parametrize("changed", ["small", "big"])
def test_one_changed_tool_writes_little(shop, endpoint, changed):
    tools = {"big": [tool("work"), *made_up(3000)], "small": [tool("work"), tool("ping")]}
    servers = {name: shop.server(name, own) for name, own in tools.items()}
    shop.run("index")
    client = shop.connect()
    client.call(f"{changed}__work")
    client.search("anything")
    before = psutil.Process(client.process.pid).io_counters().write_chars
    change(client, servers[changed], changed, [*tools[changed], tool("zebra", "Feed the zebra.")])
    assert "note" not in client.search("feed the zebra")
    until(lambda: shop.report("status", "--saved")["tools"] == 3004)
    assert psutil.Process(client.process.pid).io_counters().write_chars - before < 200_000


@pytest.mark.slow
def test_the_last_vectors_serve_while_a_server_keeps_changing(shop, endpoint):
    shop.server("big", made_up(300))
    steady = [tool("work"), tool("forecast", "Tell what the weather will be.")]
    small = shop.server("small", steady)
    shop.run("index")
    client = shop.connect("--mode", "true")
    assert "note" not in client.search("tell what the weather will be")
    with endpoint.holding("Version"):
        for number in range(10):
            change(client, small, "small", [*steady, tool(f"zebra{number}", f"Version {number}.")])
            answer = client.search("tell what the weather will be")
            assert answer["tools"][0]["name"] == "small__forecast"
            assert KEYWORD_NOTE not in answer["note"] and UNEMBEDDED_NOTE in answer["note"]
            assert client.found(f"version {number} of zebra{number}")[0] == f"small__zebra{number}"
    until(lambda: "note" not in client.search("tell what the weather will be"))
    versions = [text for text in endpoint.texts if text.startswith("Version")]
    assert len(versions) < 5, "those that were replaced meanwhile are not embedded"


@pytest.mark.slow
def test_a_catalog_that_is_mostly_not_embedded_yet_says_it_is_searched_by_keyword(shop, endpoint):
    small = shop.server("small", ["work"])
    shop.run("index")
    client = shop.connect("--mode", "true")
    assert "note" not in client.search("the work tool")
    with endpoint.holding("Version"):
        change(client, small, "small", [tool("work"), *(tool(n, f"Version {n}.") for n in "abc")])
        assert KEYWORD_NOTE in client.search("the work tool")["note"]


def test_a_build_that_is_replaced_while_it_prepares_still_embeds_a_turn(
    shop, endpoint, monkeypatch
):
    async def replaced_at_once():
        async with saved_core(
            shop.index, {"big": made_up(50)}, embedding=endpoint.settings
        ) as core:
            await core.registry.load({})
            (build := core.searcher.indexer.build(core.snapshot)).superseded = True
            await build.finished.wait()

    monkeypatch.setattr(indexer, "_TURN_SECONDS", 0)
    asyncio.run(replaced_at_once())
    assert any(text.endswith(made_up(1)[0]["description"]) for text in endpoint.texts)


def test_an_identity_s_own_tool_is_a_small_segment_over_the_shared_index(
    shop, endpoint, monkeypatch
):
    servers = {"big": made_up(1500), "small": [tool("ping")]}

    async def add_identity():
        async with saved_core(shop.index, servers, embedding=endpoint.settings) as core:
            await core.registry.load({})
            await complete(core)
            files, unpacked = set(shop.index.iterdir()), count_unpacked(monkeypatch)
            own = listing_of([tool("ping"), tool("zebra", "Feed the zebra.")])
            tracemalloc.start()
            core.registry.listings.set_private("ann", "small", own)
            await core.registry.publish()
            ranker = await complete(core, "ann")
            held, _ = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            assert set(unpacked) == {"ping", "zebra"} and set(shop.index.iterdir()) == files
            assert ranker.embedded == 1 and held < 150 * 1500
            for whose, finds in ((ranker, True), (await complete(core, "bob"), False)):
                hits = whose.search("feed the zebra", 5, named=()).hits
                found = whose.documents.names_at(position for position, _ in hits)
                assert (("small", "zebra") in found) == finds

    asyncio.run(add_identity())


@pytest.mark.slow
def test_a_query_that_an_endpoint_is_slow_with_holds_up_no_other(shop, endpoint):
    shop.server("small", ["work"])
    client = shop.connect("--mode", "true")
    assert "note" not in client.search("the work tool")
    with endpoint.holding("Slow"):
        slow = client.start("tools/call", name="search_tools", arguments={"query": "Slow work"})
        until(lambda: "Slow work" in endpoint.texts)
        assert "note" not in client.search("the work tool") and not slow.done()


@pytest.mark.slow
def test_two_proxies_whose_processes_never_agree_come_to_rest(shop, endpoint):
    clock, other = shop.server("clock", stamped=True), shop.server("other")
    clients = [shop.connect(), shop.connect()]
    for client in clients:
        client.call("clock__work")
    clients[0].call("clock__work", do="announce")
    counts = []
    for number in range(5):  # Each round takes both proxies through a sync with the index.
        change(clients[0], other, "other", [tool("work"), tool(f"new{number}")])
        until(lambda n=number: f"other__new{n}" in clients[1].tools())
        counts.append(len(clock.got("tools/list")))
    assert counts[1] == counts[-1]


def test_vectors_that_nothing_has_used_for_a_month_are_deleted(shop, endpoint):
    async def index(*names):
        servers = {"one": [tool(name) for name in names]}
        async with saved_core(shop.index, servers, embedding=endpoint.settings) as core:
            await core.registry.load({})
            return (await complete(core)).vector_keys()

    def saved_after(days):
        with closing(sqlite3.connect(shop.index / "index.sqlite")) as database, database:
            database.execute("UPDATE vectors SET used_at = used_at - ?", [days * DAY])
            return dict(database.execute("SELECT key, used_at FROM vectors"))

    both = asyncio.run(index("kept", "dropped"))
    saved_after(20)
    kept = asyncio.run(index("kept"))
    assert saved_after(20).keys() == both > kept
    asyncio.run(index("kept"))
    assert saved_after(0).keys() == kept
    assert min(saved_after(0).values()) > time.time() - DAY


def test_a_list_that_is_read_again_keeps_the_blocks_that_have_not_changed():
    tools = [*made_up(1000), {"name": "loose", "inputSchema": "none"}]
    before = Definitions.pack(repair_entries("tools", tools)[0])
    again = json.loads(json.dumps([{**tools[0], "description": 7}, *tools[1:], tools[500], None]))
    kept, problems = repair_entries("tools", again)
    after = Definitions.pack(kept, before)
    assert len(problems) == 3 and list(after) == list(kept)
    assert after.blocks[1:] == before.blocks[1:] and after.blocks[0] is not before.blocks[0]
