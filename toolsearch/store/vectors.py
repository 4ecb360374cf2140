"""The saved vectors, by model and hash of the embedded text."""

import itertools
import threading
import time
from collections.abc import Callable, Container, Mapping, Sequence

from toolsearch.store.database import Database, StoreError
from toolsearch.store.queries import Queries, batches

UNUSED_SECONDS = 31 * 24 * 3600
"""A vector that no catalog has had for this long is deleted."""
RENEWAL_SECONDS = 24 * 3600
"""How far a vector's `used_at` may lag, so that most starts write none."""
_VECTORS_A_WRITE = 1000
_MAX_UNSAVED = 200_000
"""About 200 MB with the default model, if a catalog ever comes to that."""
_Vectors = dict[tuple[str, str], bytes]
"""By model and key."""


class VectorQueries(Queries):
    """Saves and reads vectors, and deletes those that nothing uses."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._unsaved: _Vectors = {}
        """Those that the database would not take."""
        self._lock = threading.Lock()

    def vectors(self, model: str, keys: Sequence[str]) -> dict[str, bytes]:
        found = self.unsaved_vectors(model, keys)
        for marks, some in batches(keys):
            query = f"SELECT key, vector FROM vectors WHERE model = ? AND key IN {marks}"
            found.update(self._read(query, (model, *some)))
        return found

    def unsaved_vectors(self, model: str, keys: Sequence[str]) -> dict[str, bytes]:
        with self._lock:
            return {key: self._unsaved[model, key] for key in keys if (model, key) in self._unsaved}

    def save_vectors(self, model: str, vectors: Mapping[str, bytes]) -> None:
        """If it fails, they are kept in memory until `catch_up` succeeds."""
        batch = {(model, key): vector for key, vector in vectors.items()}
        try:
            self._write_vectors(batch)
        except StoreError:
            with self._lock:
                self._unsaved |= batch
                excess = max(len(self._unsaved) - _MAX_UNSAVED, 0)
                for old in list(itertools.islice(self._unsaved, excess)):
                    del self._unsaved[old]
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

    def renew_vectors(self, model: str, in_use: Callable[[], Container[str]]) -> None:
        """Notes that these keys are used, and deletes the vectors that have long been unused.

        Those of formats 1 and 2 have no time of use, and their month starts now.
        """
        now = time.time()
        lagging = self._read(
            "SELECT key FROM vectors WHERE used_at < ? AND model = ?",
            (now - RENEWAL_SECONDS, model),
        )
        used = in_use() if lagging else ()
        for marks, some in batches([key for (key,) in lagging if key in used]):
            with self.database.transaction(write=True) as db:
                renew = f"UPDATE vectors SET used_at = ? WHERE model = ? AND key IN {marks}"
                db.run(renew, (now, model, *some))
        self._in_turns("UPDATE vectors SET used_at = ?", [now], before=1)
        self._in_turns("DELETE FROM vectors", [], before=now - UNUSED_SECONDS)

    def _in_turns(self, statement: str, parameters: list[float], before: float) -> None:
        """For the vectors last used before a time, a few at once, so that others can write."""
        rows = "SELECT model, key FROM vectors WHERE used_at < ? LIMIT ?"
        while self._read(rows, (before, 1)):
            with self.database.transaction(write=True) as db:
                some = (*parameters, before, _VECTORS_A_WRITE)
                db.run(f"{statement} WHERE (model, key) IN ({rows})", some)

    def _write_vectors(self, vectors: _Vectors) -> None:
        now = time.time()
        with self.database.transaction(write=True) as db:
            db.run_many(
                "INSERT INTO vectors VALUES (?, ?, ?, ?) ON CONFLICT (model, key) "
                "DO UPDATE SET vector = excluded.vector, used_at = excluded.used_at",
                [(*key, vector, now) for key, vector in sorted(vectors.items())],
            )
