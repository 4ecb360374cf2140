"""What every database must do. Each test runs on SQLite and on PostgreSQL."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from tests.harness.waiting import PATIENCE
from tests.harness.workshop import tool
from toolsearch.catalog.blocks import Definitions
from toolsearch.catalog.listing import Listing
from toolsearch.catalog.tool import fingerprint
from toolsearch.store import store as limits
from toolsearch.store.database import StoreError
from toolsearch.store.listings import MAX_LISTINGS_A_SERVER
from toolsearch.store.records import Health, LearnedQuery, ListingKey, StoredResult

KEY = ListingKey("git", "launch", "folder", "capabilities")
NOW = 1_800_000_000.125
AWKWARD = 'it\'s 100% "ünï" 日本語 ? %s \\ \0 \ud800' + random.Random(0).randbytes(5000).hex()


def listing(*names):
    return Listing(Definitions.pack(map(tool, names)))


def saved(store, key=KEY, known=None):
    return store.listings({key: known}).get(key)


def together(count, work):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, range(count)))


def test_a_listing_comes_back_whole_with_its_exact_time(store, other):
    store.save_listing(KEY, listing("log", "日本語"), NOW)
    found = saved(other)
    assert (found.listing, found.saved_at, found.exact) == (listing("log", "日本語"), NOW, True)
    assert list(found.listing.tools) == [tool("log"), tool("日本語")]
    assert saved(other, known=found) is None
    assert saved(other, known=replace(found, saved_at=NOW - 0.001)) == found


def test_the_nearest_listing_stands_in_but_never_one_of_another_launch(store):
    store.save_listing(KEY._replace(capabilities="other"), listing("same_folder"), NOW)
    store.save_listing(KEY._replace(folder="other"), listing("newer"), NOW + 1)
    assert (saved(store).listing, saved(store).exact) == (listing("same_folder"), False)
    assert store.all_listings("git", "launch") == [listing("same_folder"), listing("newer")]
    assert saved(store, KEY._replace(launch="other")) is None


def test_only_the_newest_listings_of_a_server_are_kept(store):
    for number in range(MAX_LISTINGS_A_SERVER + 2):
        store.save_listing(KEY._replace(folder=str(number)), listing(f"t{number}"), NOW + number)
    kept = store.all_listings("git", "launch")
    assert (len(kept), kept[0]) == (MAX_LISTINGS_A_SERVER, listing("t2"))


def test_a_slow_start_is_forgotten_once_the_server_has_listed(store):
    store.save_slow_start("launch")
    store.save_slow_start("launch")
    assert store.slow_starts() == {"launch"}
    store.save_listing(KEY, listing(), NOW)
    assert store.slow_starts() == set()


def test_vectors_are_kept_by_model_in_any_number(store, other):
    vectors = {f"key{n}": bytes([0, n % 256, 255]) for n in range(1200)}
    store.save_vectors("mini", vectors)
    assert other.vectors("mini", [*vectors, "absent"]) == vectors
    assert other.vectors("large", list(vectors)) == other.vectors("mini", []) == {}


def test_approvals_add_up_and_can_be_withdrawn(store, other):
    first, second = tool("log", "One."), tool("log", "Two.")
    store.approve("git", {"log": first, "show": tool("show")})
    store.approve("git", {"log": second}, withdraw=["show"])
    assert other.approved_definitions("git") == {"log": second}
    assert other.approved_fingerprints("git") == {fingerprint(first), fingerprint(second)}
    assert other.approved_fingerprints("time") == set()


def test_of_first_approvals_that_race_only_one_counts(opened, place):
    stores = [opened(place) for _ in range(4)]
    for server in map(str, range(10)):
        together(4, lambda n, s=server: stores[n].approve(s, {f"t{n}": n}, only_if_first=True))
        assert len(stores[0].approved_definitions(server)) == 1


def test_usage_from_many_writers_adds_up(store, other):
    calls = {("git", "log", "ann"): 2, ("git", "log", "bob"): 1}
    together(8, lambda n: (store, other)[n % 2].add_usage(calls))
    [usage] = store.usage()
    assert (usage.server, usage.tool, usage.calls, type(usage.calls)) == ("git", "log", 24, int)
    assert usage.last_used == pytest.approx(time.time(), abs=PATIENCE)


def test_learned_queries_belong_to_one_identity_and_are_bounded(store, other, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LEARNED", 2)
    pairs = [LearnedQuery(f"query {n}", "git", "log", b"\0\1") for n in range(3)]
    store.learn("bob", "mini", pairs[0])
    for pair in (*pairs, pairs[2]):
        store.learn("ann", "mini", pair)
    assert other.learned("ann", "mini") == pairs[1:]
    assert other.learned("bob", "mini") == pairs[:1]
    assert other.learned("", "mini") == other.learned("ann", "large") == []
    assert (other.forget(), store.learned("ann", "mini")) == (3, [])


def test_a_result_is_read_only_by_its_identity(store, other):
    result = StoredResult("git", "log", bytes(range(256)) * 20_000, b"rest" * 300_000)
    store.save_result("handle", "ann", result)
    assert other.result("handle", "ann") == result
    assert other.result("handle", "bob") is other.result("handle", "") is None


def test_no_result_is_dropped_for_another_until_it_expires(store, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RESULT_BYTES", 25)
    result = StoredResult("git", "log", b"0123456789")
    assert [store.save_result(handle, "", result) for handle in "bca"] == [True, True, False]
    assert [store.result(handle, "") for handle in "bca"] == [result, result, None]
    monkeypatch.setattr(limits, "RESULT_SECONDS", -1)
    store.save_result("d", "", StoredResult("git", "log", b"x"))
    assert store.result("d", "") is None
    store.drop_expired_results()
    with store.database.transaction(write=False) as db:
        assert db.run("SELECT handle FROM results ORDER BY handle") == [("b",), ("c",)]


def test_each_change_raises_the_revision_that_others_watch(store, other):
    assert other.revisions() == {}
    store.save_listing(KEY, listing(), NOW)
    store.save_listing(KEY, listing("log"), NOW + 1)
    store.approve("git", {})
    store.learn("ann", "mini", LearnedQuery("query", "git", "log", b""))
    store.forget()
    assert other.revisions() == {"listings": 2, "approvals": 1, "learned:ann": 2}


def test_any_text_can_be_a_name(store, other):
    store.save_listing(KEY._replace(server=AWKWARD), listing("log"), NOW)
    store.save_result("handle", AWKWARD, StoredResult(AWKWARD, AWKWARD, b"body"))
    store.add_usage({(AWKWARD, AWKWARD, AWKWARD): 1})
    assert saved(other, KEY._replace(server=AWKWARD)).listing == listing("log")
    assert other.result("handle", AWKWARD).body == b"body"
    assert other.result(AWKWARD, AWKWARD) is None
    assert other.usage()[0].tool.startswith(AWKWARD.partition("\0")[0])


def test_a_write_that_fails_leaves_nothing_and_the_store_goes_on(store):
    with pytest.raises(StoreError), store.database.transaction(write=True) as db:
        db.run("INSERT INTO slow_starts VALUES (?)", ("twice",))
        db.run("INSERT INTO slow_starts VALUES (?)", ("twice",))
    assert store.slow_starts() == set()


def test_processes_that_start_together_share_one_salt(opened, place):
    stores = together(4, lambda _: opened(place, must_write=True))
    assert len({store.digest("launch") for store in stores}) == 1


def test_the_embedding_lock_has_one_holder_who_can_still_write(store, other):
    entered = threading.Event()

    def follow():
        with other.database.embedding_lock():
            entered.set()
            return other.vectors("mini", ["key"])

    with ThreadPoolExecutor(1) as threads:
        with store.database.embedding_lock():
            seen = threads.submit(follow)
            assert not entered.wait(0.5)
            store.save_vectors("mini", {"key": b"vector"})
        assert seen.result(PATIENCE) == {"key": b"vector"}


def test_a_newer_format_is_left_alone(store, opened, place):
    with store.database.transaction(write=True) as db:
        db.run("UPDATE meta SET value = '999' WHERE key = 'format'")
    with pytest.raises(StoreError, match=r"format 999.*Upgrade toolsearch"):
        opened(place, must_write=True)


def test_a_result_shape_is_replaced_whole_and_forgotten(store, other):
    store.save_shape("key", {"str": {}})
    store.save_shape("key", {"dict": {AWKWARD: {}}})
    assert (other.shape("key"), other.shape("another")) == ({"dict": {AWKWARD: {}}}, {})
    other.forget()
    assert store.shape("key") == {}


def test_the_latest_health_wins_whoever_saves_last_and_old_or_future_rows_go(store, other):
    now = round(time.time())
    store.save_health({"a": Health(now - 1, AWKWARD[:20]), "b": Health(now - 9, "It died")})
    other.save_health({"a": Health(now - 1.5), "b": Health(now - 8.75)})
    assert store.health() == {"a": Health(now - 1, AWKWARD[:20]), "b": Health(now - 8.75)}
    store.save_health({"old": Health(now - limits.HEALTH_SECONDS - 1), "a": Health(now + 9000)})
    other.save_health({"a": Health(now, "It died")})
    assert store.health() == {"a": Health(now, "It died"), "b": Health(now - 8.75)}
