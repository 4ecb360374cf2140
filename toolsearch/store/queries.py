"""What all of the store's queries build on."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from toolsearch.store.database import Database, Transaction

_T = TypeVar("_T")
_KEYS_A_QUERY = 500
_MAX_TEXT = 512


class Queries:
    """Some of the queries, on top of one `Database`. Any of them may raise `StoreError`."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def _read(self, query: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self.database.transaction(write=False) as db:
            return db.run(query, parameters)


def batches(keys: Sequence[_T]) -> Iterator[tuple[str, Sequence[_T]]]:
    """As many keys as one statement takes, each time with the placeholders for `IN`."""
    for start in range(0, len(keys), _KEYS_A_QUERY):
        some = keys[start : start + _KEYS_A_QUERY]
        yield f"({', '.join('?' * len(some))})", some


def revise(db: Transaction, topic: str) -> None:
    db.run(
        "INSERT INTO revisions VALUES (?, 1) "
        "ON CONFLICT (topic) DO UPDATE SET number = revisions.number + 1",
        (topic,),
    )


def storable(value: str) -> str:
    """JSON can carry what a database's key cannot: half a surrogate pair, NUL, and any length."""
    return value[:_MAX_TEXT].encode("utf-8", "replace").decode().replace("\0", "\ufffd")
