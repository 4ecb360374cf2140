"""Copies what a running proxy depends on from a lost SQLite file into the one in its place."""

import contextlib
import sqlite3
from collections.abc import Iterator
from typing import Any

from toolsearch.store.database import Transaction

_LEFT_BEHIND = ("events", "queries", "examples", "usage")
"""The record of use is not brought back: its owner may have deleted the folder to be rid of it."""


def copy_rescued(old: sqlite3.Connection, new: Transaction) -> None:
    """The new file keeps its own rows, except for approvals.

    A process that finds an empty index approves whatever a server lists first, even a tool that
    was being held back. So the old approvals of a server replace the new ones.
    """
    for (server,) in _rows(old, "SELECT DISTINCT server FROM approvals"):
        new.run("DELETE FROM approvals WHERE server = ?", (server,))
    # Of a damaged file, only what cannot be made again is taken.
    tables = ["approvals", "logins"]
    if list(_rows(old, "PRAGMA quick_check(1)")) == [("ok",)]:
        found = _rows(old, "SELECT name FROM sqlite_master WHERE type = 'table'")
        tables = [name for (name,) in found if name not in (*_LEFT_BEHIND, "revisions")]
    for table in tables:
        names = [column[1] for column in new.run(f'PRAGMA table_info("{table}")')]
        columns, marks = ", ".join(f'"{name}"' for name in names), ", ".join("?" * len(names))
        wanted = "key NOT LIKE 'shape:%' AND key NOT LIKE 'order:%'" if table == "meta" else "1"
        if names:
            rows = _rows(old, f'SELECT {columns} FROM "{table}" WHERE {wanted}')
            new.run_many(f'INSERT OR IGNORE INTO "{table}" VALUES ({marks})', rows)
    # Every topic gets a number that no process has seen, so that each reads it again.
    new.run_many(
        "INSERT INTO revisions VALUES (?, ?) "
        "ON CONFLICT (topic) DO UPDATE SET number = number + excluded.number",
        _rows(old, "SELECT topic, number + 1 FROM revisions"),
    )


def _rows(old: sqlite3.Connection, query: str) -> Iterator[Any]:
    """As many as can be read, since the old file may be damaged."""
    with contextlib.suppress(sqlite3.Error):
        yield from old.execute(query)
