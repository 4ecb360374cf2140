"""Which servers a user calls, by the history, and the order that they keep for a day."""

import json
import time
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from toolsearch.history.events import Filter
from toolsearch.history.tables import ORDER_KEY, USE, cleared_at, condition
from toolsearch.store.database import Transaction
from toolsearch.store.queries import revise, storable
from toolsearch.store.store import Store

DAY_SECONDS = 86_400
_LATEST_CALLS = 1000
_FEWEST_CALLS = 3
"""A server with fewer may have been called by mistake."""


class Order(NamedTuple):
    """A user's servers, the most called first, and when they were counted."""

    servers: tuple[str, ...]
    at: float


def calls_by_server(store: Store, identity: str) -> Counter[str]:
    """Counts a user's latest successful calls. All of one script's to one server count once."""
    where, values = condition(Filter(identity=identity, outcomes=("ok",)))
    with store.database.transaction(write=False) as db:
        rows = db.run(
            f"SELECT server, script, id FROM events WHERE {where} AND server <> '' "
            "ORDER BY id DESC LIMIT ?",
            (*values, _LATEST_CALLS),
        )
    return Counter(server for server, _ in {(server, run or id_) for server, run, id_ in rows})


def in_use(calls: Mapping[str, int]) -> dict[str, int]:
    return {server: count for server, count in calls.items() if count >= _FEWEST_CALLS}


def saved_order(store: Store, identity: str) -> Order | None:
    """The order that was saved within the last day, if any."""
    with store.database.transaction(write=False) as db:
        return _saved(db, identity)


def count_order(store: Store, identity: str) -> Order:
    now, calls = time.time(), in_use(calls_by_server(store, identity))
    return Order(tuple(sorted(calls, key=lambda server: (-calls[server], server))), now)


def save_order(store: Store, identity: str, order: Order) -> None:
    """Does nothing if another process was first, or the history was cleared after the count."""
    with store.database.transaction(write=True) as db:
        if _saved(db, identity) is None and order.at > cleared_at(db):
            db.run("DELETE FROM meta WHERE key = ?", (_key(identity),))
            db.run("INSERT INTO meta VALUES (?, ?)", (_key(identity), json.dumps(order)))
            revise(db, USE)


def _saved(db: Transaction, identity: str) -> Order | None:
    for (value,) in db.run("SELECT value FROM meta WHERE key = ?", (_key(identity),)):
        servers, at = json.loads(value)
        if abs(time.time() - at) < DAY_SECONDS:  # The clock may have been set back.
            return Order(tuple(servers), at)
    return None


def _key(identity: str) -> str:
    return ORDER_KEY + storable(identity)
