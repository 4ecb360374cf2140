"""Which servers the history shows to be in use, and the order that is kept for a day."""

import time

from toolsearch.history import use
from toolsearch.history.events import Event
from toolsearch.history.tables import append, clear


def record(store, server, times=3, **fields):
    append(store, [Event(time.time(), f"{server}__create_issue", server, **fields)] * times)


def test_only_a_users_own_repeated_successful_calls_count(store):
    record(store, "often", 5)
    record(store, "enough")
    record(store, "twice", 2)
    record(store, "failing", outcome="error")
    record(store, "looped", 50, script="one-script")
    record(store, "theirs", identity="bob")
    assert use.count_order(store, "").servers == ("often", "enough")
    assert use.count_order(store, "bob").servers == ("theirs",)


def test_the_first_order_of_a_day_stands_until_the_next_day_or_a_clearing(store):
    now = time.time()
    use.save_order(store, "", use.Order(("old",), now - use.DAY_SECONDS - 1))
    assert use.saved_order(store, "") is None
    for server in ("first", "second"):
        use.save_order(store, "", use.Order((server,), now - 1))
    assert (use.saved_order(store, "").servers, use.saved_order(store, "bob")) == (("first",), None)
    clear(store)
    use.save_order(store, "", use.Order(("counted before",), now - 1))
    assert use.saved_order(store, "") is None
