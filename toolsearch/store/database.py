"""What a store needs from a database, and the tables that it keeps there."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from toolsearch.errors import ToolsearchError


class StoreError(ToolsearchError):
    """The database could not be read or written. What it held before is intact."""


class Transaction(Protocol):
    """One open transaction. Statements use `?` for parameters."""

    def run(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]: ...

    def run_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None: ...


class Database(Protocol):
    """Where a store keeps its tables: SQLite or PostgreSQL."""

    folder: Path | None
    """Where derived files may be kept."""
    notice: str | None
    """What a user should know about how it was opened."""
    durable: bool
    """False while writes fail, or last only as long as this process."""
    salt: str
    """For hashes of launch settings. It may change when the database is first reached."""

    def transaction(self, *, write: bool) -> AbstractContextManager[Transaction]:
        """Safe to call from any thread. Raises `StoreError`."""

    def embedding_lock(self) -> AbstractContextManager[None]:
        """Held by one process at a time. If it cannot be had, work goes on without it."""

    def erase_deleted(self) -> None:
        """Rids its files of deleted rows, as far as that is ours to do. Raises `StoreError`."""

    def close(self) -> None: ...


# Format N is the result of the first N migrations. A released one is never edited.
# BLOB, INTEGER and REAL are the only types that a database may have to spell differently.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE listings (
            server TEXT NOT NULL, launch TEXT NOT NULL, folder TEXT NOT NULL,
            capabilities TEXT NOT NULL, saved_at REAL NOT NULL, body BLOB NOT NULL,
            PRIMARY KEY (server, launch, folder, capabilities))""",
        "CREATE TABLE slow_starts (launch TEXT PRIMARY KEY)",
        """CREATE TABLE vectors (
            model TEXT NOT NULL, key TEXT NOT NULL, vector BLOB NOT NULL,
            PRIMARY KEY (model, key))""",
        """CREATE TABLE approvals (
            server TEXT NOT NULL, tool TEXT NOT NULL, fingerprint TEXT NOT NULL,
            approved_at REAL NOT NULL, definition BLOB NOT NULL,
            PRIMARY KEY (server, tool, fingerprint))""",
        """CREATE TABLE usage (
            server TEXT NOT NULL, tool TEXT NOT NULL, identity TEXT NOT NULL,
            calls BIGINT NOT NULL, first_used REAL NOT NULL, last_used REAL NOT NULL,
            PRIMARY KEY (server, tool, identity))""",
        """CREATE TABLE examples (
            identity TEXT NOT NULL, key TEXT NOT NULL, model TEXT NOT NULL, query TEXT NOT NULL,
            server TEXT NOT NULL, tool TEXT NOT NULL, learned_at REAL NOT NULL,
            vector BLOB NOT NULL, PRIMARY KEY (identity, key))""",
        """CREATE TABLE results (
            handle TEXT PRIMARY KEY, identity TEXT NOT NULL, server TEXT NOT NULL,
            tool TEXT NOT NULL, size BIGINT NOT NULL, expires_at REAL NOT NULL,
            body BLOB NOT NULL)""",
        "CREATE TABLE revisions (topic TEXT PRIMARY KEY, number BIGINT NOT NULL)",
    ),
    (
        """CREATE TABLE events (
            id INTEGER PRIMARY KEY, at BIGINT NOT NULL, tool TEXT NOT NULL, server TEXT NOT NULL,
            outcome TEXT NOT NULL, seconds REAL NOT NULL, band BIGINT NOT NULL,
            tokens BIGINT NOT NULL, withheld BIGINT NOT NULL, sent BIGINT NOT NULL,
            upfront BIGINT NOT NULL, searched BIGINT NOT NULL, conversation BIGINT NOT NULL,
            client TEXT NOT NULL, identity TEXT NOT NULL, script TEXT NOT NULL,
            undeclared TEXT NOT NULL, reason TEXT NOT NULL)""",
        # It holds all that the sums by tool need, in their order, so they sort nothing.
        """CREATE INDEX events_by_tool ON events (
            server, tool, band, outcome, at, seconds, tokens, withheld, searched)""",
        """CREATE TABLE queries (
            event BIGINT NOT NULL, position BIGINT NOT NULL, query TEXT NOT NULL,
            hits TEXT NOT NULL, miss TEXT NOT NULL, led_to TEXT NOT NULL, key BIGINT NOT NULL,
            PRIMARY KEY (event, position))""",
        "CREATE INDEX queries_by_key ON queries (key)",
        "CREATE INDEX queries_missed ON queries (event) WHERE miss <> ''",
    ),
    (
        """CREATE TABLE blocks (
            id TEXT PRIMARY KEY, checksum BIGINT NOT NULL, outline BLOB NOT NULL,
            body BLOB NOT NULL)""",
        "ALTER TABLE vectors ADD COLUMN used_at REAL NOT NULL DEFAULT 0",
        "CREATE INDEX vectors_by_use ON vectors (used_at)",
    ),
    (
        """CREATE TABLE logins (
            identity TEXT NOT NULL, server TEXT NOT NULL, login TEXT NOT NULL, key TEXT NOT NULL,
            expires_at REAL, key_id TEXT NOT NULL, body BLOB NOT NULL,
            PRIMARY KEY (identity, server, login, key))""",
    ),
)
FORMAT = len(MIGRATIONS)


class NewerFormat(StoreError):
    """A later release wrote the database, so this one must leave it alone."""


def migrate(transaction: Transaction, salt: str | None = None) -> None:
    """Brings a database to the current format. The transaction must exclude other writers."""
    import secrets

    transaction.run("CREATE TABLE IF NOT EXISTS meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
    for statements in MIGRATIONS[stored_format(transaction) :]:
        for statement in statements:
            transaction.run(statement)
    insert = "INSERT INTO meta VALUES (?, ?) ON CONFLICT (key) DO"
    transaction.run(f"{insert} NOTHING", ("salt", salt or secrets.token_hex(16)))
    transaction.run(f"{insert} UPDATE SET value = excluded.value", ("format", str(FORMAT)))


def stored_format(transaction: Transaction) -> int:
    rows = transaction.run("SELECT value FROM meta WHERE key = 'format'")
    found = int(rows[0][0]) if rows else 0
    if found > FORMAT:
        raise NewerFormat(
            f"it has format {found}, and this release knows {FORMAT}. Upgrade toolsearch"
        )
    return found


def stored_salt(transaction: Transaction) -> str:
    return str(transaction.run("SELECT value FROM meta WHERE key = 'salt'")[0][0])
