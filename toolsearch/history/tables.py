"""Writes, reads and clears the tables `events` and `queries`."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from toolsearch.catalog.names.public import SEARCH_TOOLS
from toolsearch.catalog.text import one_line
from toolsearch.history.events import EVERY_EVENT, Event, Filter, Query
from toolsearch.store.database import Transaction
from toolsearch.store.queries import revise
from toolsearch.store.store import Store

MAX_EVENTS = 100_000
"""A search counts once for each of its queries. The oldest go first."""
MAX_DAYS = 30
USE = "use"
"""The topic of `revisions` for the servers that users call."""
ORDER_KEY = "order:"
"""With an identity, the key in `meta` of the order of that user's servers."""
_LAST_ID, _CLEARED_AT = "events:last", "events:cleared"
_PARAMETERS_A_STATEMENT = 999
_BANDS_A_DOUBLING = 4
"""Durations are grouped in bands, from which percentiles are read without sorting the events."""
_COLUMNS = ", ".join(("id", *Event._fields[:-2]))


def append(store: Store, events: Iterable[Event], revised: Iterable[Query] = ()) -> None:
    """Saves events, whose texts must be printable, and what came of queries, in one transaction."""
    with store.database.transaction(write=True) as db:
        last, cleared = int(_noted(db, _LAST_ID)), cleared_at(db)
        rows: list[Sequence[Any]] = []
        queries: list[Sequence[Any]] = []
        for event in events:
            if event.at <= cleared:  # The user cleared the record before this was saved.
                continue
            band = round(math.log2(event.seconds * 1e6 + 1) * _BANDS_A_DOUBLING)
            at, *plain, searched, sent, upfront = event[:-2]
            rows.append((last + 1, int(at * 1000), *plain, int(searched), sent, upfront, band))
            queries += [
                (last + 1, position, q.text, json.dumps(q.hits), q.miss, q.led_to, q.key)
                for position, q in enumerate(event.queries)
            ]
            last += len(event.queries) or 1
        _insert(db, f"events ({_COLUMNS}, band)", rows)
        _insert(db, "queries", queries)
        db.run_many(
            "UPDATE queries SET miss = ?, led_to = ? WHERE key = ?",
            [(query.miss, query.led_to, query.key) for query in revised],
        )
        _note(db, _LAST_ID, last)
        _drop_through(db, last - MAX_EVENTS)


def drop_expired(store: Store) -> None:
    with store.database.transaction(write=False) as db:
        expired = db.run("SELECT MAX(id) FROM events WHERE at < ?", (_oldest(),))[0][0]
    if expired is not None:
        old = "SELECT id FROM events WHERE id <= ? AND at < ?"
        with store.database.transaction(write=True) as db:
            for table, column in (("queries", "event"), ("events", "id")):
                db.run(f"DELETE FROM {table} WHERE {column} IN ({old})", (expired, _oldest()))


def count_events(store: Store) -> int:
    with store.database.transaction(write=False) as db:
        return int(db.run("SELECT COUNT(*) FROM events")[0][0])


def clear(store: Store) -> int:
    """Drops every event, and the orders made from them. Returns how many events there were."""
    with store.database.transaction(write=True) as db:
        count: int = db.run("SELECT COUNT(*) FROM events")[0][0]
        _drop_through(db, int(_noted(db, _LAST_ID)))
        _note(db, _CLEARED_AT, time.time())
        db.run("DELETE FROM meta WHERE key LIKE ?", (f"{ORDER_KEY}%",))
        revise(db, USE)
    return count


def cleared_at(db: Transaction) -> float:
    return _noted(db, _CLEARED_AT)


def read_events(
    store: Store, wanted: Filter = EVERY_EVENT, *, limit: int = MAX_EVENTS, after: int = 0
) -> list[Event]:
    """The latest `limit` of the events that were saved after the one with that ID; oldest first."""
    where, values = condition(wanted)
    with store.database.transaction(write=False) as db:
        rows = db.run(
            f"SELECT {_COLUMNS} FROM events WHERE id > ? AND {where} ORDER BY id DESC LIMIT ?",
            (after, *values, limit),
        )
        searches = {row[0] for row in rows if row[2] == SEARCH_TOOLS}
        queries = defaultdict(list)
        for event, text, hits, *rest in db.run(
            "SELECT event, query, hits, miss, led_to, key FROM queries "
            "WHERE event BETWEEN ? AND ? ORDER BY event, position",
            (min(searches, default=0), max(searches, default=0)),
        ):
            if event in searches:
                queries[event].append(Query(text, tuple(json.loads(hits)), *rest))
    return [
        Event._make((at / 1000, *plain, bool(searched), sent, upfront, tuple(queries[id_]), id_))
        for id_, at, *plain, searched, sent, upfront in reversed(rows)
    ]


def condition(wanted: Filter) -> tuple[str, list[Any]]:
    """A filter as SQL on the table `events`, with its parameters."""
    parts, values = ["at >= ?"], list[Any]([max(int(wanted.since * 1000), _oldest())])
    for column in ("server", "tool", "client", "identity", "script"):
        if (value := getattr(wanted, column)) is not None:
            parts.append(f"{column} = ?")
            values.append(value if value.isprintable() else one_line(value))
    if wanted.kind:
        parts.append("tool = ?" if wanted.kind == "search" else "tool <> ?")
        values.append(SEARCH_TOOLS)
    if wanted.outcomes:
        parts.append(f"outcome IN ({', '.join('?' * len(wanted.outcomes))})")
        values += wanted.outcomes
    if wanted.missed:
        parts.append("id IN (SELECT event FROM queries WHERE miss <> '')")
    return " AND ".join(parts), values


def _insert(db: Transaction, table: str, rows: Sequence[Sequence[Any]]) -> None:
    """Many rows to a statement: after each, this thread must win the interpreter back."""
    if not rows:
        return
    marks, step = f"({', '.join('?' * len(rows[0]))})", _PARAMETERS_A_STATEMENT // len(rows[0])
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        values = [value for row in some for value in row]
        db.run(f"INSERT INTO {table} VALUES {', '.join([marks] * len(some))}", values)


def _drop_through(db: Transaction, last: int) -> None:
    db.run("DELETE FROM queries WHERE event <= ?", (last,))
    db.run("DELETE FROM events WHERE id <= ?", (last,))


def _oldest() -> int:
    return int((time.time() - MAX_DAYS * 86_400) * 1000)


def _noted(db: Transaction, key: str) -> float:
    rows = db.run("SELECT value FROM meta WHERE key = ?", (key,))
    return float(rows[0][0]) if rows else 0


def _note(db: Transaction, key: str, number: float) -> None:
    db.run(
        "INSERT INTO meta VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value",
        (key, str(number)),
    )
