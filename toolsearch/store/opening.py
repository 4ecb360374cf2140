"""Opens the store that `--index` names."""

import os
from pathlib import Path

from toolsearch.config.paths import default_index
from toolsearch.errors import ConfigError
from toolsearch.store.database import StoreError
from toolsearch.store.sqlite import SqliteDatabase
from toolsearch.store.store import Store


def open_store(index: str | Path | None = None, *, must_write: bool = False) -> Store:
    """`index` is a folder, or None for the default place.

    One that cannot be written is served from memory, unless `must_write`.
    """
    place = str(index or default_index())
    folder = Path(os.path.expanduser(place)).absolute()
    if os.path.isfile(folder):
        raise ConfigError(f"{folder}: the index must be a directory, and this is a file.")
    database = SqliteDatabase(folder)
    if must_write and not database.durable:
        raise StoreError(database.notice)
    try:
        return Store(database)
    except StoreError:
        return Store(database)  # The first read found damage, and the database has started anew.
