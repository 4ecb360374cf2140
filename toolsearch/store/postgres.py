"""The database that replicas share. While it is down, every use of it fails at once."""

import contextlib
import re
import secrets
import socket
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

from toolsearch.errors import ConfigError
from toolsearch.store.database import (
    FORMAT,
    NewerFormat,
    StoreError,
    migrate,
    stored_format,
    stored_salt,
)
from toolsearch.store.store import Store

ANSWER_SECONDS = 5
_OPENING_SECONDS = 4
_RECONNECT_SECONDS = 0.5
_EMBEDDING_SECONDS = 60
"""A replica that froze while it held the lock must not stop the others for good."""
_MAX_CONNECTIONS = 16
_WRITERS, _EMBEDDERS = 0x746F6F6C_0001, 0x746F6F6C_0002
"""The keys of our advisory locks."""
_READ = "BEGIN READ ONLY; SET LOCAL statement_timeout = '5s'"
# Writers take turns, as on SQLite, which the store's queries count on. The server ends one that
# freezes in its turn, sooner than those who wait give up.
_WRITE = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = '5s'; "
    "SET LOCAL idle_in_transaction_session_timeout = '4s'; "
    f"SELECT pg_advisory_xact_lock({_WRITERS})"
)
# The server's queue is fair, which polling would not be. The wait is cut into short ones only so
# that a server that hangs can be told from a lock that is held.
_EMBED = (
    "BEGIN; SET LOCAL lock_timeout = '3s'; "
    f"SET LOCAL idle_in_transaction_session_timeout = '{_EMBEDDING_SECONDS}s'; "
    f"SELECT pg_advisory_xact_lock({_EMBEDDERS})"
)
_TYPES = {"BLOB": "BYTEA", "INTEGER": "BIGINT", "REAL": "DOUBLE PRECISION"}
"""PostgreSQL's own REAL would round a time to two minutes."""
_DEFAULTS = {
    "application_name": "toolsearch",
    "connect_timeout": "3",
    "target_session_attrs": "read-write",  # Of several hosts, the one that is primary now.
}
_FAULTS = (psycopg.Error, OSError, UnicodeError)
_LOST = (TimeoutError, psycopg.errors.UndefinedTable, psycopg.errors.ReadOnlySqlTransaction)
"""It hangs, was emptied, or has become a standby: each calls for a fresh start."""
_ERA = 2**63


class _Url:
    """A `postgresql://` URL. Its `str` and its errors hold no password."""

    def __init__(self, url: str) -> None:
        try:
            given = {key: str(value) for key, value in conninfo_to_dict(url).items()}
        except (psycopg.Error, ValueError):  # Its message quotes the URL.
            given = {"port": "malformed"}
        host, port, name = (given.get(key, "") for key in ("host", "port", "dbname"))
        # A password with a bare @ or / is cut up, and its pieces would be shown as these three.
        if "@" in host + name or not re.fullmatch("[0-9,]*", port):
            raise ConfigError(
                "--index: the PostgreSQL URL is malformed. Write it as postgresql://USER:PASSWORD"
                "@HOST:PORT/DATABASE, with any of @ / % in the password percent-encoded."
            )
        # Without the encoding, a SQL_ASCII database would give bytes for text.
        self.parameters: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "UTF8"}
        # Nothing is kept in the session, not even prepared statements, for the sake of poolers.
        self.parameters |= {"autocommit": True, "prepare_threshold": None}
        self._name = f"PostgreSQL at {host}{port and ':'}{port}/{name}"

    def __str__(self) -> str:
        return self._name

    def describe(self, error: Exception) -> str:
        # The lines after the first may quote a row.
        cause = " ".join(str(error).partition("\n")[0].split()).removesuffix(".")
        return f"{self}: {cause or type(error).__name__}."


class _Statements:
    """Runs statements on one connection, each with a deadline."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection

    def run(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._deadline():
            cursor = self._connection.execute(_translated(statement), parameters or None)
            return cursor.fetchall() if cursor.description else []

    def run_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        if rows := list(rows):
            with self._deadline():
                self._connection.cursor().executemany(_translated(statement), rows)

    @contextlib.contextmanager
    def _deadline(self) -> Iterator[None]:
        """No setting of libpq covers a server that keeps the connection open and says nothing."""
        wire, overdue = _socket_of(self._connection), threading.Event()

        def hang_up() -> None:
            overdue.set()
            with contextlib.suppress(OSError):
                wire.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(ANSWER_SECONDS, hang_up)
        timer.start()
        try:
            yield
        except psycopg.OperationalError:
            if overdue.is_set():
                raise TimeoutError(f"it gave no answer within {ANSWER_SECONDS} s") from None
            raise
        finally:
            timer.cancel()
            timer.join()
            wire.close()


class PostgresDatabase:
    """A `Database` on PostgreSQL, with a pool of connections that is made anew after an outage."""

    def __init__(self, url: str) -> None:
        """It always opens. If the server cannot be reached, it is tried in the background."""
        self.folder: Path | None = None
        self.notice: str | None = None
        self.durable = False
        self._url = _Url(url)
        self.fault = f"{self._url}: it has not answered yet."
        """Why it is not `durable`."""
        self.salt = secrets.token_hex(16)
        """The database's own, once it has been reached."""
        self.outages = 0
        self._pool: ConnectionPool | None = None
        self._lock = threading.Lock()
        self._closed, self._tried = threading.Event(), threading.Event()
        self._start_connecting()
        self._tried.wait(_OPENING_SECONDS)

    def transaction(self, *, write: bool) -> contextlib.AbstractContextManager[_Statements]:
        return self._begun(_WRITE if write else _READ)

    @contextlib.contextmanager
    def embedding_lock(self) -> Iterator[None]:
        held, deadline = contextlib.ExitStack(), time.monotonic() + _EMBEDDING_SECONDS
        while time.monotonic() < deadline:
            try:
                held.enter_context(self._begun(_EMBED))
            except StoreError as error:
                if isinstance(error.__context__, psycopg.errors.LockNotAvailable):
                    continue
            break
        try:
            yield
        finally:
            with contextlib.suppress(StoreError):
                held.close()

    def erase_deleted(self) -> None:
        """That is left to the server's own vacuum."""

    def close(self) -> None:
        self._closed.set()
        self._close_pool()

    @contextlib.contextmanager
    def _begun(self, opening: str) -> Iterator[_Statements]:
        pool, connection = self._pool, None
        if not self.durable or pool is None:
            raise StoreError(self.fault)
        try:
            statements = _Statements(connection := pool.getconn())
            try:
                statements.run(opening)
                yield statements
            except BaseException:
                with contextlib.suppress(psycopg.Error):
                    statements.run("ROLLBACK")
                raise
            statements.run("COMMIT")
        except _FAULTS as error:
            if not connection or connection.broken or isinstance(error, _LOST):
                self._lose(self._url.describe(error))
            raise StoreError(self._url.describe(error) if connection else self.fault) from None
        finally:
            if connection:
                pool.putconn(connection)

    def _lose(self, fault: str) -> None:
        with self._lock:
            if self.durable:
                self.fault, self.durable = fault, False
                self.outages += 1
                self._start_connecting()

    def _start_connecting(self) -> None:
        threading.Thread(target=self._connect, name="postgres-connect", daemon=True).start()

    def _close_pool(self) -> None:
        if self._pool is not None:
            self._pool.close()

    def _connect(self) -> None:
        """On a thread of its own, so that no request waits for a server that is away."""
        self._close_pool()
        while not self._closed.is_set():
            try:
                with contextlib.closing(psycopg.connect(**self._url.parameters)) as connection:
                    self.salt = _prepare(_Statements(connection))
                break
            except (*_FAULTS, NewerFormat, LookupError, ValueError) as error:
                self.fault = self._url.describe(error)
                self._tried.set()
                self._closed.wait(_RECONNECT_SECONDS)
        self._pool = ConnectionPool(
            kwargs=self._url.parameters,
            min_size=0,
            max_size=_MAX_CONNECTIONS,
            open=not self._closed.is_set(),
            check=_check_idle,
            timeout=2 * ANSWER_SECONDS,
            # The pool would retry while requests wait. Closing it fails them at once.
            reconnect_timeout=0,
            reconnect_failed=lambda _: self._lose(f"{self._url}: it cannot be reached."),
        )
        self.durable = True
        self._tried.set()


def _prepare(statements: _Statements) -> str:
    """Makes or upgrades the tables, and returns the salt."""
    statements.run(_WRITE)
    [(meta,)] = statements.run("SELECT to_regclass('meta')")
    if meta is None or stored_format(statements) < FORMAT:
        migrate(statements)
    salt = stored_salt(statements)
    statements.run("COMMIT")
    return salt


def _check_idle(connection: psycopg.Connection[Any]) -> None:
    """Raises if the server has hung up. The pool's own check would wait for ever on a stuck one."""
    with _socket_of(connection) as wire, contextlib.suppress(BlockingIOError):
        wire.setblocking(False)
        wire.recv(1, socket.MSG_PEEK)  # An idle server has nothing else to say.
        connection.close()
        raise ConnectionResetError


def _socket_of(connection: psycopg.Connection[Any]) -> socket.socket:
    """A copy, whose number cannot go to another file while we hold it."""
    return socket.socket(fileno=socket.dup(connection.fileno()))


def _translated(statement: str) -> bytes:
    if statement.startswith(("CREATE", "ALTER")):
        statement = re.sub(r"\b(BLOB|INTEGER|REAL)\b", lambda found: _TYPES[found[0]], statement)
    return statement.replace("?", "%s").encode()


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
