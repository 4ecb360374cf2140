import asyncio
import contextlib
import os
import random
import sqlite3
import subprocess
import sys
import time

import psutil
import pytest

from tests.harness.clients import StdioClient, value_of
from tests.harness.embeddings import embedding_endpoint
from tests.harness.waiting import until
from tests.harness.workshop import PROGRAM, program_after, tool
from toolsearch.proxy.storage import Storage
from toolsearch.store.database import StoreError

TOOLS = [
    tool("work"),
    tool("forecast", "Tell what the weather will be."),
    tool("pay", "Send money."),
]


@pytest.fixture
def endpoint(shop):
    with embedding_endpoint() as server:
        shop.save(embedding={"url": server.url, "model": "first"})
        yield server


def serves(client):
    assert client.found("weather")[0] == "one__forecast"
    assert value_of(client.call("one__work"))["tool"] == "work"


@pytest.mark.slow
def test_one_changed_tool_embeds_one_tool_and_the_faiss_file_is_real(shop):
    import faiss

    server = shop.server(tools=TOOLS)
    assert shop.report("index")["embedded"] == 3
    (file,) = shop.index.glob("*.faiss")
    assert faiss.read_index(str(file)).ntotal >= 3
    file.write_bytes(b"damaged")
    assert shop.report("index")["embedded"] == 0
    server.change(tools=[*TOOLS[:2], tool("pay", "Transfer funds.")])
    assert shop.report("index")["embedded"] == 1


def test_a_kill_during_a_write_leaves_the_old_state_or_the_new(shop):
    shop.index.mkdir()
    writer = """
import itertools, sys
from toolsearch.catalog.blocks import Definitions
from toolsearch.catalog.listing import Listing
from toolsearch.store.opening import open_store
from toolsearch.store.records import ListingKey
store = open_store(sys.argv[1])
for n in itertools.count(1):
    tools = Definitions.pack({"name": f"{n}-{at}", "description": "x" * 500} for at in range(2000))
    store.save_listing(ListingKey("one", "l", "f", "c"), Listing(tools), n)
    print(flush=True)
"""
    from toolsearch.store.opening import open_store

    chance = random.Random(1)
    for _ in range(6):
        process = shop.spawn(
            [sys.executable, "-c", writer, str(shop.index)], stdout=subprocess.PIPE
        )
        process.stdout.readline()
        time.sleep(chance.uniform(0, 0.05))  # Picks the moment of the kill.
        process.kill()
        process.wait()
        store = open_store(shop.index)
        (listing,) = store.all_listings("one", "l")
        assert store.database.notice is None
        assert len(listing.tools) == 2000
        assert len({entry["name"].split("-")[0] for entry in listing.tools}) == 1
        store.close()


@pytest.mark.linux
@pytest.mark.slow
def test_on_a_full_disk_it_keeps_serving_and_the_old_state_stays(shop, endpoint):
    server = shop.server(tools=TOOLS)
    shop.run("index")
    server.change(tools=[*TOOLS, tool("added", random.Random(0).randbytes(100_000).hex())])
    client = shop.connect("--mode", "true")
    # From here on no file of the proxy's may grow past this, as when a disk fills up.
    psutil.Process(client.process.pid).rlimit(psutil.RLIMIT_FSIZE, (50_000, 50_000))
    serves(client)
    assert client.found("added")[0] == "one__added"
    until(lambda: "goes on from memory" in client.process.log())
    assert client.close() == 0
    assert shop.report("status", "--saved")["tools"] == 3


@pytest.mark.linux
@pytest.mark.parametrize("from_the_start", [False, True])
@pytest.mark.slow
def test_when_a_full_disk_has_room_again_everything_is_saved(shop, endpoint, from_the_start):
    shop.server(tools=TOOLS)
    unlimited = psutil.RLIM_INFINITY
    room = (8000 if from_the_start else unlimited, unlimited)
    process = shop.start_proxy(
        "--mode", "true", preexec_fn=lambda: psutil.Process().rlimit(psutil.RLIMIT_FSIZE, room)
    )
    client = StdioClient(process)
    client.request("ping")  # The index is open, and no server has been listed.
    psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (8000, unlimited))
    serves(client.open())
    until(lambda: "goes on from memory" in process.log() and endpoint.texts["Send money."])
    psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (unlimited, unlimited))
    until(lambda: "can be used again" in process.log())
    process.kill()
    assert shop.report("status", "--saved")["tools"] == 3
    assert shop.report("index")["embedded"] == 0


@pytest.mark.posix
@pytest.mark.parametrize("holds", ["embedding_lock()", "transaction(write=True)"])
def test_a_proxy_that_is_suspended_while_it_embeds_is_waited_for_once(
    shop, opened, monkeypatch, holds
):
    monkeypatch.setattr("toolsearch.store.sqlite._LOCK_SECONDS", 1)
    monkeypatch.setattr("toolsearch.store.sqlite._BUSY_SECONDS", 1)
    store = opened(shop.index)
    holder = f"""
import os, signal, sys
from toolsearch.store.opening import open_store
with open_store(sys.argv[1]).database.{holds}:
    print(flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)
"""
    process = shop.spawn([sys.executable, "-c", holder, str(shop.index)], stdout=subprocess.PIPE)
    process.stdout.readline()
    keys, start = [str(batch) for batch in range(30)], time.monotonic()
    for key in keys:
        with store.database.embedding_lock(), contextlib.suppress(StoreError):
            store.save_vectors("mini", {key: b"1"})
    waited = time.monotonic() - start
    process.kill()
    process.wait()
    assert 0.9 < waited < 15, "thirty waits would take 30 s"
    store.catch_up()
    assert len(opened(shop.index).vectors("mini", keys)) == 30


def test_writes_that_overflow_the_queue_are_counted_in_the_log(shop, opened, caplog):
    async def overflow(store):
        storage = Storage(store)
        for launch in map(str, range(5003)):
            storage.save(launch, lambda: None)
        storage.save("0", lambda: store.save_slow_start("replaced"))
        assert "later ones are dropped" in caplog.text
        assert await storage.flush()

    asyncio.run(overflow(store := opened(shop.index)))
    assert "3 writes to the index were dropped" in caplog.text
    assert store.slow_starts() == {"replaced"}


@pytest.mark.parametrize("damage", ["all", "middle", "cut"])
@pytest.mark.slow
def test_a_corrupt_index_is_set_aside_and_built_anew(shop, endpoint, damage):
    shop.server(tools=TOOLS)
    shop.run("index")
    file = shop.index / "index.sqlite"
    sound = file.read_bytes()
    noise = random.Random(0).randbytes(len(sound))
    damaged = {"all": noise, "middle": sound[:12288] + noise[12288:], "cut": sound[:5000]}[damage]
    file.write_bytes(damaged)
    client = shop.connect("--mode", "true")
    serves(client)
    client.close()
    assert "was damaged" in client.process.log()
    assert (shop.index / "index.sqlite.corrupt").read_bytes() == damaged
    assert shop.report("status", "--saved")["tools"] == 3


@pytest.mark.posix
@pytest.mark.slow
def test_a_read_only_index_is_served_from(shop, endpoint):
    server = shop.server(tools=TOOLS)
    shop.run("index")
    for path in [*shop.index.iterdir(), shop.index]:
        path.chmod(0o500)
    if os.geteuid() == 0:  # Root ignores permissions for as long as it has this capability.
        shop.program = ["setpriv", "--bounding-set=-dac_override", *PROGRAM]
    client = shop.connect("--mode", "true")
    assert client.found("weather")[0] == "one__forecast"
    assert len(server.pids()) == 1
    serves(client)
    assert "cannot be written" in shop.run("index", status=1).stderr
    shop.index.chmod(0o700)


@pytest.mark.slow
def test_an_index_of_a_later_release_is_left_untouched(shop, endpoint):
    shop.server(tools=TOOLS)
    shop.run("index")
    database = sqlite3.connect(shop.index / "index.sqlite", isolation_level=None)
    database.execute("UPDATE meta SET value = '99' WHERE key = 'format'")
    database.close()
    before = (shop.index / "index.sqlite").read_bytes()
    serves(shop.connect("--mode", "true"))
    assert "format 99" in shop.run("index", status=1).stderr
    assert (shop.index / "index.sqlite").read_bytes() == before


@pytest.mark.slow
def test_ten_proxies_on_one_index_embed_each_text_once(shop, endpoint):
    shop.server(tools=[*TOOLS, *(tool(f"filler{n}") for n in range(300))])
    line = [*PROGRAM, "index", "--config", str(shop.config), "--index", str(shop.index)]
    processes = [shop.spawn(line, stdout=subprocess.DEVNULL) for _ in range(10)]
    assert [process.wait(200) for process in processes] == [0] * 10
    counts = [count for text, count in endpoint.texts.items() if "filler" in text]
    assert len(counts) >= 300
    assert set(counts) == {1}


@pytest.mark.slow
def test_vectors_of_two_models_are_never_mixed(shop, endpoint):
    shop.server(tools=TOOLS)
    assert shop.report("index")["embedded"] == 3
    shop.save(embedding={"url": endpoint.url, "model": "the-second"})
    assert shop.report("index")["embedded"] == 3
    serves(shop.connect("--mode", "true"))
    shop.save(embedding={"url": endpoint.url, "model": "first"})
    assert shop.report("index")["embedded"] == 0


@pytest.mark.slow
def test_without_the_model_search_is_lexical_and_status_says_so(shop):
    shop.server(tools=TOOLS)
    with embedding_endpoint() as hub:
        cache = str(shop.folder / "no-models")
        shop.env |= {"HF_ENDPOINT": hub.url, "HF_HOME": cache, "HF_HUB_CACHE": cache}
        serves(shop.connect("--mode", "true"))
        search = shop.report("status")["search"]
    assert search["kind"] == "lexical"
    assert "MiniLM" in search["problem"]


def test_where_onnxruntime_has_no_build_search_is_lexical_and_status_says_why(shop):
    shop.server(tools=TOOLS)
    shop.program = program_after("import sys; sys.modules['onnxruntime'] = None")
    serves(shop.connect("--mode", "true"))
    assert "onnxruntime is not installed" in shop.report("status")["search"]["problem"]


@pytest.mark.slow
def test_with_the_model_cached_the_hub_is_not_asked(shop):
    shop.server(tools=TOOLS)
    shop.run("index")
    with embedding_endpoint() as hub:
        shop.env["HF_ENDPOINT"] = hub.url
        assert shop.connect("--mode", "true").found("is rain expected")[0] == "one__forecast"
        assert shop.report("status")["search"]["kind"] == "hybrid"
        assert hub.other_requests == 0


def test_two_projects_with_one_server_name_each_see_their_own_tools(shop):
    first, second = shop.server("first", ["alpha"]), shop.server("second", ["beta"])
    for _ in range(2):
        for server, name in ((first, "alpha"), (second, "beta")):
            shop.entries = {"db": server.entry}
            shop.save()
            client = shop.connect()
            assert list(client.tools()) == [f"db__{name}"]
            client.close()
    assert (len(first.pids()), len(second.pids())) == (1, 1)
