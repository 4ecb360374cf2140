"""The store of a replica, whose database may be away at any time."""

import contextlib
from collections.abc import Mapping, Sequence

from toolsearch.store.database import StoreError
from toolsearch.store.postgres import PostgresDatabase
from toolsearch.store.store import Store, Vectors

_ERA = 2**63


class SharedStore(Store):
    """A `Store` that also keeps vectors in memory, so that an outage does not embed them anew."""

    def __init__(self, database: PostgresDatabase) -> None:
        super().__init__(database)
        self._postgres = database
        self._vectors: Vectors = {}

    def revisions(self) -> dict[str, int]:
        """Every replica polls this, so it is also where one catches up after an outage."""
        found = super().revisions()
        with contextlib.suppress(StoreError):
            self.catch_up()
        # After an outage every topic counts as changed: a read may have been lost in it, or the
        # database restored to numbers that were seen before.
        return {topic: number + self._postgres.outages * _ERA for topic, number in found.items()}

    def vectors(self, model: str, keys: Sequence[str]) -> dict[str, bytes]:
        found = self._recall(self._vectors, model, keys)
        with contextlib.suppress(StoreError):  # `revisions` reports an outage.
            read = super().vectors(model, [key for key in keys if key not in found])
            self._remember(self._vectors, model, read)
            found |= read
        return found

    def save_vectors(self, model: str, vectors: Mapping[str, bytes]) -> None:
        self._remember(self._vectors, model, vectors)
        super().save_vectors(model, vectors)
