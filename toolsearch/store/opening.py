"""Opens the store that `--index` names."""

import os
import re
from pathlib import Path

from toolsearch.config.environment import PROCESS, Environment
from toolsearch.errors import ConfigError
from toolsearch.store.database import StoreError
from toolsearch.store.sqlite import SqliteDatabase
from toolsearch.store.store import Store


def open_store(
    index: str | Path | None = None, environment: Environment = PROCESS, *, must_write: bool = False
) -> Store:
    """`index` is a folder, a PostgreSQL URL, or None for the default place.

    One that cannot be written or reached is served from memory, unless `must_write`.
    """
    place = str(index or environment.default_index)
    if re.match(r"[A-Za-z][\w+.-]+://", place):
        return _open_postgres(place, must_write=must_write)
    folder = environment.path(place)
    if os.path.isfile(folder):
        raise ConfigError(f"{folder}: the index must be a directory, and this is a file.")
    database = SqliteDatabase(folder)
    if must_write and not database.durable:
        raise StoreError(database.notice)
    return Store(database)


def _open_postgres(url: str, *, must_write: bool) -> Store:
    scheme = url.partition(":")[0]
    if scheme not in ("postgresql", "postgres"):
        raise ConfigError(f"--index: {scheme}:// is not supported. Give a folder or postgresql://.")
    try:
        import psycopg  # noqa: F401
        import psycopg_pool  # noqa: F401
    except ImportError:
        raise ConfigError(
            "--index: PostgreSQL needs psycopg. Install toolsearch with its `postgres` extra."
        ) from None
    from toolsearch.store.postgres import PostgresDatabase, SharedStore

    database = PostgresDatabase(url)
    if must_write and not database.durable:
        database.close()
        raise StoreError(f"{database.fault} Check the server, and --index.")
    return SharedStore(database)
