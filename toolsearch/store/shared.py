"""The store of a replica, whose database may be away at any time."""

import contextlib
import itertools
import threading
from collections.abc import Mapping, Sequence

from toolsearch.store.database import StoreError
from toolsearch.store.postgres import PostgresDatabase
from toolsearch.store.store import Store

_MAX_VECTORS = 200_000
"""About 200 MB with the default model, if a catalog ever comes to that."""
_SAVED_AT_ONCE = 1000
_ERA = 2**63


class SharedStore(Store):
    """A `Store` that also keeps vectors in memory, so that an outage does not embed them anew."""

    def __init__(self, database: PostgresDatabase) -> None:
        # Not `Store.__init__`, which needs the database to be up.
        self.database = self._postgres = database
        self._salt = database.salt
        self._vectors: dict[tuple[str, str], bytes] = {}
        self._unsaved: dict[tuple[str, str], bytes] = {}
        self._lock = threading.Lock()

    def revisions(self) -> dict[str, int]:
        """Every replica polls this, so it is also where one catches up after an outage."""
        found = super().revisions()
        self._salt = self._postgres.salt
        with contextlib.suppress(StoreError):
            self._save_unsaved()
        # After an outage every topic counts as changed: a read may have been lost in it, or the
        # database restored to numbers that were seen before.
        return {topic: number + self._postgres.outages * _ERA for topic, number in found.items()}

    def vectors(self, model: str, keys: Sequence[str]) -> dict[str, bytes]:
        with self._lock:
            found = {k: self._vectors[model, k] for k in keys if (model, k) in self._vectors}
        with contextlib.suppress(StoreError):  # `revisions` reports an outage.
            read = super().vectors(model, [key for key in keys if key not in found])
            self._remember(self._vectors, model, read)
            found |= read
        return found

    def save_vectors(self, model: str, vectors: Mapping[str, bytes]) -> None:
        self._remember(self._vectors, model, vectors)
        try:
            super().save_vectors(model, vectors)
        except StoreError:
            self._remember(self._unsaved, model, vectors)
            raise

    def _save_unsaved(self) -> None:
        with self._lock:
            batch = dict(itertools.islice(self._unsaved.items(), _SAVED_AT_ONCE))
        for model in {model for model, _ in batch}:
            super().save_vectors(model, {k: v for (m, k), v in batch.items() if m == model})
        with self._lock:
            for key in batch:
                self._unsaved.pop(key, None)

    def _remember(
        self, kept: dict[tuple[str, str], bytes], model: str, vectors: Mapping[str, bytes]
    ) -> None:
        with self._lock:
            kept.update(((model, key), vector) for key, vector in vectors.items())
            for oldest in list(itertools.islice(kept, max(len(kept) - _MAX_VECTORS, 0))):
                del kept[oldest]
