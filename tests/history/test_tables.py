"""The record's tables and sums, on both stores."""

import math
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from toolsearch.history import tables
from toolsearch.history.events import Event, Filter, Query
from toolsearch.history.stats import Miss, read_stats
from toolsearch.history.tables import append, clear, drop_expired, read_events
from toolsearch.store import database

NOW, DAY = float(int(time.time()) - 60), 86_400


def call(tool="work", at=NOW, **fields):
    return Event(at, f"one__{tool}", "one", **fields)


def search(*queries, at=NOW, **fields):
    return Event(at, "search_tools", queries=queries, **fields)


def rows(store, table):
    with store.database.transaction(write=False) as db:
        return db.run(f"SELECT COUNT(*) FROM {table}")[0][0]


def test_events_come_back_whole_and_in_order_with_their_queries_revised(store, other):
    first, second = Query("a 'b' %s ?", ("x", "y"), key=2**52), Query("é", miss="no hits", key=7)
    full = Event(NOW, "t", "s", "refused", "why", 0.25, 9, 4, "c", "i", 2**52, "ab", "k", True, 5)
    append(store, [search(first, second), full])
    append(other, [call()], [first := first._replace(led_to="x")])
    events = read_events(store)
    assert [event._replace(id=0) for event in events] == [search(first, second), full, call()]
    assert read_events(store, after=events[0].id) == read_events(store, limit=2) == events[1:]


def test_writers_that_race_lose_no_event(store, other):
    def write(number):
        append((store, other)[number % 2], [search(Query(str(number)), client=str(number))])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(40)))
    saved = sorted((int(e.client), int(e.queries[0].text)) for e in read_events(store))
    assert saved == [(number, number) for number in range(40)]


def test_each_filter_narrows_history_and_stats_alike(store):
    append(
        store,
        [
            call("old", NOW - DAY, identity="ann"),
            call("bad", outcome="error", client="x", script="ab"),
            search(Query("found", ("one__old",))),
            search(Query("lost", miss="no hits")),
        ],
    )
    for wanted, ids in [
        (Filter(since=NOW - 60), [2, 3, 4]),
        (Filter(kind="search"), [3, 4]),
        (Filter(kind="call", identity=""), [2]),
        (Filter(server="one"), [1, 2]),
        (Filter(tool="one__old"), [1]),
        (Filter(outcomes=("error", "failed")), [2]),
        (Filter(client="x"), [2]),
        (Filter(script="ab"), [2]),
        (Filter(missed=True), [4]),
        (Filter(client="' OR ''='\0\ud800"), []),
    ]:
        assert [event.id for event in read_events(store, wanted)] == ids
        stats = read_stats(store, wanted)
        assert (stats.calls + stats.searches, stats.missed) == (len(ids), 4 in ids)


def test_the_sums_are_those_of_the_events(store):
    pick = random.Random(1)
    events = [
        call(
            pick.choice("abc"),
            NOW - pick.randrange(3 * DAY),
            outcome=pick.choice(["ok", "ok", "error", "refused"]),
            seconds=pick.lognormvariate(-3, 2),
            tokens=pick.randrange(10, 999),
            withheld=pick.randrange(10),
            conversation=pick.randrange(7),
            sent=100,
            upfront=1000,
        )
        for _ in range(600)
    ]
    misses = [search(Query(text, miss="weak"), sent=50) for text in "xyy"]
    append(store, events + misses)
    stats = read_stats(store, misses=1)
    assert (stats.calls, stats.searches, stats.conversations) == (600, 3, 7)
    assert (stats.saved, stats.withheld) == (600 * 900 - 150, sum(e.withheld for e in events))
    assert (stats.missed, stats.misses) == (3, [Miss("y", "weak", "", 2)])
    by_day = Counter(date.fromtimestamp(event.at) for event in events)
    assert {day.day: day.calls for day in stats.days} == by_day
    assert [use.calls for use in stats.servers] == [600] and len(stats.tools) == 4
    for use in [*stats.tools[:3], *stats.servers]:
        own = [event for event in events if use.tool in (event.tool, "")]
        assert use.outcomes == Counter(event.outcome for event in own)
        assert use.tokens == sum(event.tokens for event in own)
        assert use.largest == max(event.tokens - event.withheld for event in own)
        times = sorted(event.seconds for event in own if event.outcome != "refused")
        for share, found in ((0.5, use.median_seconds), (0.95, use.p95_seconds)):
            assert found == pytest.approx(times[math.ceil(share * len(times)) - 1], rel=0.2)


def test_the_record_is_bounded_by_size_and_by_age(store, monkeypatch):
    monkeypatch.setattr(tables, "MAX_EVENTS", 4)
    append(store, [search(Query("a"), Query("b")) for _ in range(5)])
    assert (rows(store, "events"), rows(store, "queries")) == (2, 4)
    old = NOW - 31 * DAY
    append(store, [call(), search(Query("c"), at=old), call("young", old + 2 * DAY), call(at=old)])
    kept = ["one__work", "one__young"]
    assert [event.tool for event in read_events(store)] == kept
    drop_expired(store)
    assert (rows(store, "events"), rows(store, "queries")) == (2, 0)


def test_clearing_also_drops_what_a_proxy_had_not_saved_yet(store, other):
    append(store, [search(Query("private"))])
    assert clear(other) == 1
    append(store, [search(Query("unsaved")), call(at=time.time() + 1)])
    assert [(event.id, event.tool) for event in read_events(store)] == [(2, "one__work")]
    assert rows(store, "queries") == 0


def test_format_1_gains_the_record_and_keeps_its_rows(opened, place):
    with (old := opened(place, must_write=True)).database.transaction(write=True) as db:
        for table in ("events", "queries", "blocks", "logins", "vectors"):
            db.run(f"DROP TABLE {table}")
        db.run(next(made for made in database.MIGRATIONS[0] if "TABLE vectors" in made))
        db.run("UPDATE meta SET value = '1' WHERE key = 'format'")
    old.add_usage({("one", "work", ""): 3})
    new = opened(place, must_write=True)
    append(new, [call()])
    assert (new.usage(), new.digest("x")) == (old.usage(), old.digest("x"))
    with new.database.transaction(write=False) as db:
        assert database.stored_format(db) == database.FORMAT
    assert len(read_events(new)) == 1
