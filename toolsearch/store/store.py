"""The queries, written once for every database. Any of them may raise `StoreError`."""

import hashlib
import itertools
import json
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from toolsearch.catalog.listing import Listing
from toolsearch.catalog.tool import fingerprint
from toolsearch.protocol.messages import encode
from toolsearch.store.database import Database, StoreError, Transaction
from toolsearch.store.records import (
    LearnedPair,
    LearnedQuery,
    ListingKey,
    SavedListing,
    StoredResult,
    Usage,
)

MAX_LISTINGS_A_SERVER = 32
MAX_LEARNED = 2000
"""For each identity. The oldest go first."""
MAX_RESULT_BYTES = 256 * 2**20
RESULT_SECONDS = 3600
LISTINGS, APPROVALS, LEARNED = "listings", "approvals", "learned:"
"""Topics of `revisions`. The last is followed by an identity."""
_SEARCH = "search:"
"""Begins the key of a pair that one search taught."""
_PAIR = "query = ? AND server = ? AND tool = ?"
_MAX_REPEATS = 3
"""Rows for one pair, so that a daily query does not push the others out."""
_KEYS_A_QUERY = 500
_VECTORS_A_WRITE = 1000
_MAX_VECTORS_IN_MEMORY = 200_000
"""About 200 MB with the default model, if a catalog ever comes to that."""
_MAX_TEXT = 512
Vectors = dict[tuple[str, str], bytes]
"""By model and key."""


class Store:
    """Every query of the proxy, on top of one `Database`."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._unsaved: Vectors = {}
        """Those that the database would not take."""
        self._lock = threading.Lock()

    def close(self) -> None:
        self.database.close()

    def digest(self, value: object) -> str:
        """Launch settings hold secrets, so only a salted hash of them is ever stored."""
        return hashlib.sha256(
            f"{self.database.salt}{json.dumps(value, sort_keys=True)}".encode()
        ).hexdigest()[:32]

    def revisions(self) -> dict[str, int]:
        """A number for each topic, which grows whenever any process changes it."""
        return dict(self._read("SELECT topic, number FROM revisions"))

    def listed_at(self) -> dict[str, float]:
        """By server, when any of its listings was last saved."""
        return dict(self._read("SELECT server, MAX(saved_at) FROM listings GROUP BY server"))

    def listing(self, key: ListingKey, newer_than: float = 0) -> SavedListing | None:
        """The listing of that key, or else the nearest with the same launch settings."""
        rows = self._read(
            "SELECT folder, capabilities, saved_at, CASE WHEN saved_at > ? THEN body END "
            "FROM listings WHERE server = ? AND launch = ? "
            "ORDER BY folder = ? DESC, capabilities = ? DESC, saved_at DESC LIMIT 1",
            (newer_than, _text(key.server), key.launch, key.folder, key.capabilities),
        )
        for folder, capabilities, saved_at, body in rows:
            if body is not None and (listing := _listing(body)):
                return SavedListing(listing, saved_at, (folder, capabilities) == key[2:])
        return None

    def all_listings(self, server: str, launch: str) -> list[Listing]:
        """From every folder, and for every set of capabilities; the newest last."""
        rows = self._read(
            "SELECT body FROM listings WHERE server = ? AND launch = ? ORDER BY saved_at",
            (_text(server), launch),
        )
        return [listing for (body,) in rows if (listing := _listing(body))]

    def save_listing(self, key: ListingKey, listing: Listing, saved_at: float) -> None:
        server = _text(key.server)
        with self.database.transaction(write=True) as db:
            db.run(
                "INSERT INTO listings VALUES (?, ?, ?, ?, ?, ?) "
                "ON CONFLICT (server, launch, folder, capabilities) "
                "DO UPDATE SET saved_at = excluded.saved_at, body = excluded.body",
                (server, *key[1:], saved_at, encode(listing.to_json())),
            )
            db.run(
                "DELETE FROM listings WHERE server = ? AND saved_at < (SELECT saved_at FROM "
                "listings WHERE server = ? ORDER BY saved_at DESC LIMIT 1 OFFSET ?)",
                (server, server, MAX_LISTINGS_A_SERVER - 1),
            )
            db.run("DELETE FROM slow_starts WHERE launch = ?", (key.launch,))
            _revise(db, LISTINGS)

    def slow_starts(self) -> set[str]:
        """The launches that have kept a client waiting in vain."""
        return {launch for (launch,) in self._read("SELECT launch FROM slow_starts")}

    def save_slow_start(self, launch: str) -> None:
        with self.database.transaction(write=True) as db:
            db.run("INSERT INTO slow_starts VALUES (?) ON CONFLICT DO NOTHING", (launch,))

    def vectors(self, model: str, keys: Sequence[str]) -> dict[str, bytes]:
        found = self._recall(self._unsaved, model, keys)
        for start in range(0, len(keys), _KEYS_A_QUERY):
            some = keys[start : start + _KEYS_A_QUERY]
            marks = ", ".join("?" * len(some))
            query = f"SELECT key, vector FROM vectors WHERE model = ? AND key IN ({marks})"
            found.update(self._read(query, (model, *some)))
        return found

    def save_vectors(self, model: str, vectors: Mapping[str, bytes]) -> None:
        """If it fails, they are kept in memory until `catch_up` succeeds."""
        try:
            self._write_vectors({(model, key): vector for key, vector in vectors.items()})
        except StoreError:
            self._remember(self._unsaved, model, vectors)
            raise

    @property
    def is_behind(self) -> bool:
        return bool(self._unsaved)

    def catch_up(self) -> None:
        """Saves some of the vectors that could not be saved before."""
        with self._lock:
            batch = dict(itertools.islice(self._unsaved.items(), _VECTORS_A_WRITE))
        if batch:
            self._write_vectors(batch)
        with self._lock:
            for key in batch:
                self._unsaved.pop(key, None)

    def _recall(self, kept: Vectors, model: str, keys: Sequence[str]) -> dict[str, bytes]:
        with self._lock:
            return {key: kept[model, key] for key in keys if (model, key) in kept}

    def _remember(self, kept: Vectors, model: str, vectors: Mapping[str, bytes]) -> None:
        with self._lock:
            kept.update(((model, key), vector) for key, vector in vectors.items())
            for old in list(itertools.islice(kept, max(len(kept) - _MAX_VECTORS_IN_MEMORY, 0))):
                del kept[old]

    def _write_vectors(self, vectors: Vectors) -> None:
        with self.database.transaction(write=True) as db:
            db.run_many(
                "INSERT INTO vectors VALUES (?, ?, ?) "
                "ON CONFLICT (model, key) DO UPDATE SET vector = excluded.vector",
                [(*key, vector) for key, vector in sorted(vectors.items())],
            )

    def approved_fingerprints(self, server: str) -> set[str]:
        rows = self._read("SELECT fingerprint FROM approvals WHERE server = ?", (_text(server),))
        return {found for (found,) in rows}

    def approved_definitions(self, server: str) -> dict[str, Any]:
        """By tool, the definition that was approved last."""
        rows = self._read(
            "SELECT tool, definition FROM approvals WHERE server = ? ORDER BY approved_at",
            (_text(server),),
        )
        return {tool: json.loads(definition) for tool, definition in rows}

    def approve(
        self,
        server: str,
        definitions: Mapping[str, Any],
        *,
        withdraw: Collection[str] = (),
        only_if_first: bool = False,
    ) -> None:
        """`definitions` is by tool. `withdraw` names tools whose approvals end."""
        server, now = _text(server), time.time()
        with self.database.transaction(write=True) as db:
            if only_if_first and db.run(
                "SELECT 1 FROM approvals WHERE server = ? LIMIT 1", (server,)
            ):
                return
            db.run_many(
                "DELETE FROM approvals WHERE server = ? AND tool = ?",
                [(server, _text(tool)) for tool in withdraw],
            )
            db.run_many(
                "INSERT INTO approvals VALUES (?, ?, ?, ?, ?) ON CONFLICT (server, tool, "
                "fingerprint) DO UPDATE SET approved_at = excluded.approved_at",
                [
                    (server, _text(t), fingerprint(d), now, encode(d))
                    for t, d in definitions.items()
                ],
            )
            _revise(db, APPROVALS)

    def shown(self, server: str) -> set[str] | None:
        """The changes that a user was last shown and has not approved, if any."""
        rows = self._read("SELECT value FROM meta WHERE key = ?", (f"shown:{_text(server)}",))
        return set(rows[0][0].split()) if rows else None

    def save_shown(self, server: str, fingerprints: Collection[str]) -> None:
        key = f"shown:{_text(server)}"
        with self.database.transaction(write=True) as db:
            db.run("DELETE FROM meta WHERE key = ?", (key,))
            if fingerprints:
                db.run("INSERT INTO meta VALUES (?, ?)", (key, " ".join(fingerprints)))

    def shape(self, key: str) -> dict[str, Any]:
        """The keys and types of a tool's results; empty if none were saved."""
        rows = self._read("SELECT value FROM meta WHERE key = ?", (f"shape:{key}",))
        return dict(json.loads(rows[0][0])) if rows else {}

    def save_shape(self, key: str, shape: Mapping[str, Any]) -> None:
        with self.database.transaction(write=True) as db:
            db.run(
                "INSERT INTO meta VALUES (?, ?) "
                "ON CONFLICT (key) DO UPDATE SET value = excluded.value",
                (f"shape:{key}", json.dumps(shape)),
            )

    def usage(self) -> list[Usage]:
        """Successful calls by tool, over all identities."""
        rows = self._read(
            "SELECT server, tool, CAST(SUM(calls) AS BIGINT), MIN(first_used), MAX(last_used) "
            "FROM usage GROUP BY server, tool ORDER BY server, tool"
        )
        return [Usage(*row) for row in rows]

    def add_usage(self, calls: Mapping[tuple[str, str, str], int]) -> None:
        """`calls` is by server, tool and identity."""
        now = time.time()
        with self.database.transaction(write=True) as db:
            db.run_many(
                "INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (server, tool, identity) "
                "DO UPDATE SET calls = usage.calls + excluded.calls, "
                "last_used = excluded.last_used",
                [(*map(_text, key), count, now, now) for key, count in sorted(calls.items())],
            )

    def learned(self, identity: str, model: str) -> list[LearnedQuery]:
        rows = self._read(
            "SELECT query, server, tool, vector, key FROM examples "
            "WHERE identity = ? AND model = ? ORDER BY learned_at",
            (_text(identity), model),
        )
        return [LearnedQuery._make((*row[:4], row[4].startswith(_SEARCH))) for row in rows]

    def learned_queries(self, identity: str) -> list[tuple[str, str, str]]:
        """The key, model and query of each pair, the latest first."""
        return self._read(
            "SELECT key, model, query FROM examples WHERE identity = ? ORDER BY learned_at DESC",
            (_text(identity),),
        )

    def learned_pairs(self) -> list[LearnedPair]:
        """Of all identities and models, the latest first."""
        rows = self._read(
            "SELECT identity, query, server, tool, COUNT(*), MAX(learned_at) FROM examples "
            "GROUP BY identity, query, server, tool ORDER BY 6 DESC"
        )
        return [LearnedPair(self.digest(row[:4])[:8], *row) for row in rows]

    def learn(self, identity: str, model: str, pair: LearnedQuery, search: str = "") -> None:
        """With `search`, the token of one search, the pair is tentative and replaces that one's."""
        who, texts = _text(identity), tuple(map(_text, pair[:3]))
        key = _SEARCH + search if search else self.digest([model, *pair[:3]])
        with self.database.transaction(write=True) as db:
            db.run("DELETE FROM examples WHERE identity = ? AND key = ?", (who, key))
            db.run(
                "INSERT INTO examples VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                (who, key, model, *texts, time.time(), pair.vector),
            )
            for rows, values, most in (
                (f"identity = ? AND {_PAIR}", (who, *texts), _MAX_REPEATS),
                ("identity = ?", (who,), MAX_LEARNED),
            ):
                db.run(
                    f"DELETE FROM examples WHERE {rows} AND key NOT IN "
                    f"(SELECT key FROM examples WHERE {rows} ORDER BY learned_at DESC LIMIT ?)",
                    (*values, *values, most),
                )
            _revise(db, LEARNED + who)

    def move_learned(self, identity: str, model: str, vectors: Mapping[str, bytes]) -> None:
        """Gives pairs, by key, the vectors of another model."""
        with self.database.transaction(write=True) as db:
            db.run_many(
                "UPDATE examples SET model = ?, vector = ? WHERE identity = ? AND key = ?",
                [(model, vector, _text(identity), key) for key, vector in sorted(vectors.items())],
            )
            _revise(db, LEARNED + _text(identity))

    def forget(self, pairs: Sequence[LearnedPair] | None = None) -> int:
        """Drops these pairs, or all and every result shape. Returns how many pairs that was."""
        count = len(self.learned_pairs() if pairs is None else pairs)
        with self.database.transaction(write=True) as db:
            if pairs is None:
                db.run("DELETE FROM examples")
                db.run("DELETE FROM meta WHERE key LIKE ?", ("shape:%",))
            else:
                statement = f"DELETE FROM examples WHERE identity = ? AND {_PAIR}"
                db.run_many(statement, [pair[1:5] for pair in pairs])
            db.run("UPDATE revisions SET number = number + 1 WHERE topic LIKE ?", (f"{LEARNED}%",))
        return count

    def result(self, handle: str, identity: str) -> StoredResult | None:
        rows = self._read(
            "SELECT server, tool, body FROM results "
            "WHERE handle = ? AND identity = ? AND expires_at > ?",
            (_text(handle), _text(identity), time.time()),
        )
        return StoredResult(*rows[0]) if rows else None

    def save_result(self, handle: str, identity: str, result: StoredResult) -> None:
        size, expires_at = len(result.body), time.time() + RESULT_SECONDS
        with self.database.transaction(write=True) as db:
            _trim_results(db, MAX_RESULT_BYTES - size)
            db.run(
                "INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?)",
                (handle, *map(_text, (identity, *result[:2])), size, expires_at, result.body),
            )

    def drop_expired_results(self) -> None:
        if self._read("SELECT 1 FROM results WHERE expires_at <= ? LIMIT 1", (time.time(),)):
            with self.database.transaction(write=True) as db:
                _trim_results(db, MAX_RESULT_BYTES)

    def _read(self, query: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self.database.transaction(write=False) as db:
            return db.run(query, parameters)


def _listing(body: bytes) -> Listing | None:
    try:
        return Listing.from_json(json.loads(body))
    except (ValueError, TypeError):
        return None  # It is damaged, and the server will be listed again.


def _revise(db: Transaction, topic: str) -> None:
    db.run(
        "INSERT INTO revisions VALUES (?, 1) "
        "ON CONFLICT (topic) DO UPDATE SET number = revisions.number + 1",
        (topic,),
    )


def _trim_results(db: Transaction, room: int) -> None:
    now, dropped = time.time(), []
    for handle, size, expires_at in db.run(
        "SELECT handle, size, expires_at FROM results ORDER BY expires_at DESC"
    ):
        room -= size
        if room < 0 or expires_at <= now:
            dropped.append((handle,))
    db.run_many("DELETE FROM results WHERE handle = ?", dropped)


def _text(value: str) -> str:
    """JSON can carry what a database's key cannot: half a surrogate pair, NUL, and any length."""
    return value[:_MAX_TEXT].encode("utf-8", "replace").decode().replace("\0", "\ufffd")
