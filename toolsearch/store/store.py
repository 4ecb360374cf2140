"""The queries, written once for every database. Any of them may raise `StoreError`."""

import hashlib
import json
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from toolsearch.catalog.tool import fingerprint
from toolsearch.protocol.messages import encode
from toolsearch.store.listings import ListingQueries
from toolsearch.store.queries import revise, storable
from toolsearch.store.records import Health, LearnedPair, LearnedQuery, StoredResult, Usage
from toolsearch.store.vectors import VectorQueries

MAX_LEARNED = 2000
"""For each identity. The oldest go first."""
MAX_RESULT_BYTES = 256 * 2**20
RESULT_SECONDS = 3600
HEALTH_SECONDS = 30 * 86_400
APPROVALS, LEARNED = "approvals", "learned:"
"""Topics of `revisions`. The last is followed by an identity."""
_SEARCH = "search:"
"""Begins the key of a pair that one search taught."""
_PAIR = "query = ? AND server = ? AND tool = ?"
_ANY_APPROVAL = "SELECT 1 FROM approvals WHERE server = ? LIMIT 1"
_DROP_EXPIRED = "DELETE FROM results WHERE expires_at <= ?"
_PIECE_BYTES = 2**20
_HEALTH = "health:"
_TIME_DIGITS = 16
"""A row of health begins with its time in microseconds, so that text compares as time does."""
_MAX_REPEATS = 3
"""Rows for one pair, so that a daily query does not push the others out."""


class Store(ListingQueries, VectorQueries):
    """Every query of the proxy, on top of one `Database`."""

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

    def has_approvals(self, server: str) -> bool:
        return bool(self._read(_ANY_APPROVAL, (storable(server),)))

    def approved_fingerprints(self, server: str) -> set[str]:
        rows = self._read("SELECT fingerprint FROM approvals WHERE server = ?", (storable(server),))
        return {found for (found,) in rows}

    def approved_definitions(self, server: str) -> dict[str, Any]:
        """By tool, the definition that was approved last."""
        rows = self._read(
            "SELECT tool, definition FROM approvals WHERE server = ? ORDER BY approved_at",
            (storable(server),),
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
        server, now = storable(server), time.time()
        with self.database.transaction(write=True) as db:
            if only_if_first and db.run(_ANY_APPROVAL, (server,)):
                return
            db.run_many(
                "DELETE FROM approvals WHERE server = ? AND tool = ?",
                [(server, storable(tool)) for tool in withdraw],
            )
            db.run_many(
                "INSERT INTO approvals VALUES (?, ?, ?, ?, ?) ON CONFLICT (server, tool, "
                "fingerprint) DO UPDATE SET approved_at = excluded.approved_at",
                [
                    (server, storable(t), fingerprint(d), now, encode(d))
                    for t, d in definitions.items()
                ],
            )
            revise(db, APPROVALS)

    def shown(self, server: str) -> set[str] | None:
        """The changes that a user was last shown and has not approved, if any."""
        rows = self._read("SELECT value FROM meta WHERE key = ?", (f"shown:{storable(server)}",))
        return set(rows[0][0].split()) if rows else None

    def save_shown(self, server: str, fingerprints: Collection[str]) -> None:
        key = f"shown:{storable(server)}"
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

    def health(self) -> dict[str, Health]:
        """By the key that it was saved under."""
        rows = self._read("SELECT key, value FROM meta WHERE key LIKE ?", (f"{_HEALTH}%",))
        return {
            key.removeprefix(_HEALTH): Health(int(value[:_TIME_DIGITS]) / 1e6, value[_TIME_DIGITS:])
            for key, value in rows
        }

    def save_health(self, by_key: Mapping[str, Health]) -> None:
        """A later time wins, whichever process saves last. Rows that are too old are dropped."""

        def digits(at: float) -> str:
            return f"{round(at * 1e6):0{_TIME_DIGITS}}"

        now, time_of = time.time(), f"SUBSTR({{}}.value, 1, {_TIME_DIGITS})".format
        with self.database.transaction(write=True) as db:
            # A time in the future is from a clock that was wrong, and would win for as long.
            db.run(
                f"DELETE FROM meta WHERE key LIKE ? AND {time_of('meta')} NOT BETWEEN ? AND ?",
                (f"{_HEALTH}%", digits(now - HEALTH_SECONDS), digits(now + 60)),
            )
            db.run_many(
                "INSERT INTO meta VALUES (?, ?) ON CONFLICT (key) DO UPDATE "
                f"SET value = excluded.value WHERE {time_of('meta')} <= {time_of('excluded')}",
                [
                    (_HEALTH + key, digits(health.at) + storable(health.fault))
                    for key, health in sorted(by_key.items())
                ],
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
                [(*map(storable, key), count, now, now) for key, count in sorted(calls.items())],
            )

    def learned(self, identity: str, model: str) -> list[LearnedQuery]:
        rows = self._read(
            "SELECT query, server, tool, vector, key FROM examples "
            "WHERE identity = ? AND model = ? ORDER BY learned_at",
            (storable(identity), model),
        )
        return [LearnedQuery._make((*row[:4], row[4].startswith(_SEARCH))) for row in rows]

    def learned_queries(self, identity: str) -> list[tuple[str, str, str]]:
        """The key, model and query of each pair, the latest first."""
        return self._read(
            "SELECT key, model, query FROM examples WHERE identity = ? ORDER BY learned_at DESC",
            (storable(identity),),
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
        who, texts = storable(identity), tuple(map(storable, pair[:3]))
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
            revise(db, LEARNED + who)

    def move_learned(self, identity: str, model: str, vectors: Mapping[str, bytes]) -> None:
        """Gives pairs, by key, the vectors of another model."""
        with self.database.transaction(write=True) as db:
            db.run_many(
                "UPDATE examples SET model = ?, vector = ? WHERE identity = ? AND key = ?",
                [
                    (model, vector, storable(identity), key)
                    for key, vector in sorted(vectors.items())
                ],
            )
            revise(db, LEARNED + storable(identity))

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
        query = (
            "SELECT server, tool, body, size FROM results "
            "WHERE handle = ? AND identity = ? AND expires_at > ?"
        )
        handle, owner = storable(handle), (storable(identity), time.time())
        body, rest = bytearray(), bytearray()
        with self.database.transaction(write=False) as db:
            if "/" in handle or not (first := db.run(query, (handle, *owner))):
                return None
            server, tool, piece, size = first[0]
            body += piece
            for part, name in ((body, "body"), (rest, "rest")):
                while rows := db.run(query, (f"{handle}/{name}/{len(part)}", *owner)):
                    part.extend(rows[0][2])
        return StoredResult(server, tool, body, rest) if len(body) + len(rest) == size else None

    def save_result(self, handle: str, identity: str, result: StoredResult) -> bool:
        """False if there is no room. No result is dropped for another, as it may yet be read.

        A database copies a row several times, so it goes in pieces. The first has the whole size.
        """
        size, now = len(result.body) + len(result.rest), time.time()
        owner = tuple(map(storable, (identity, *result[:2])))
        with self.database.transaction(write=True) as db:
            db.run(_DROP_EXPIRED, (now,))
            if size + (db.run("SELECT SUM(size) FROM results")[0][0] or 0) > MAX_RESULT_BYTES:
                return False
            for part, name in ((result.body, "body"), (result.rest, "rest")):
                for at in range(0, len(part), _PIECE_BYTES):
                    is_first = (name, at) == ("body", 0)
                    key, counted = (handle, size) if is_first else (f"{handle}/{name}/{at}", 0)
                    piece = bytes(part[at : at + _PIECE_BYTES])
                    db.run(
                        "INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?)",
                        (key, *owner, counted, now + RESULT_SECONDS, piece),
                    )
        return bool(result.body)

    def drop_expired_results(self) -> None:
        if self._read("SELECT 1 FROM results WHERE expires_at <= ? LIMIT 1", (time.time(),)):
            with self.database.transaction(write=True) as db:
                db.run(_DROP_EXPIRED, (time.time(),))
