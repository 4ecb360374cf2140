"""The store of a replica, whose database may be away at any time."""

import contextlib

from toolsearch.store.database import StoreError
from toolsearch.store.postgres import PostgresDatabase
from toolsearch.store.store import Store

_ERA = 2**63


class SharedStore(Store):
    """A `Store` that catches up with the other replicas after an outage."""

    def __init__(self, database: PostgresDatabase) -> None:
        super().__init__(database)
        self._postgres = database

    def revisions(self) -> dict[str, int]:
        """Every replica polls this, so it is also where one catches up after an outage."""
        found = super().revisions()
        with contextlib.suppress(StoreError):
            self.catch_up()
        # After an outage every topic counts as changed: a read may have been lost in it, or the
        # database restored to numbers that were seen before.
        return {topic: number + self._postgres.outages * _ERA for topic, number in found.items()}
