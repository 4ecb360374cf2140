"""Connections to PostgreSQL that cannot hang."""

import contextlib
import re
import socket
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from toolsearch.errors import ConfigError

ANSWER_SECONDS = 5
_WATCH_SECONDS = 0.25
_TYPES = {"BLOB": "BYTEA", "REAL": "DOUBLE PRECISION"}
"""PostgreSQL's own REAL would round a time to two minutes."""
_DEFAULTS = {
    "application_name": "toolsearch",
    "connect_timeout": "3",
    "target_session_attrs": "read-write",  # Of several hosts, the one that is primary now.
}


class Place:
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
        self._name = f"PostgreSQL at {host}{port and ':'}{port}/{name}"

    def __str__(self) -> str:
        return self._name

    def describe(self, error: Exception) -> str:
        # The lines after the first may quote a row.
        cause = " ".join(str(error).partition("\n")[0].split()).removesuffix(".")
        return f"{self}: {cause or type(error).__name__}."


class Watchdog:
    """Shuts the socket of a statement that is overdue, which wakes the thread that waits on it.

    No setting of libpq covers a server that keeps the connection open and says nothing.
    """

    def __init__(self, closed: threading.Event) -> None:
        self._closed, self._lock = closed, threading.Lock()
        self._deadlines: dict[socket.socket, float] = {}
        threading.Thread(target=self._watch, name="postgres-watchdog", daemon=True).start()

    @contextlib.contextmanager
    def watching(self, wire: socket.socket) -> Iterator[None]:
        deadline = time.monotonic() + ANSWER_SECONDS
        with self._lock:
            self._deadlines[wire] = deadline
        try:
            yield
        except psycopg.OperationalError:
            if time.monotonic() < deadline:
                raise
            raise TimeoutError(f"it gave no answer within {ANSWER_SECONDS} s") from None
        finally:
            with self._lock:
                del self._deadlines[wire]

    def _watch(self) -> None:
        while not self._closed.wait(_WATCH_SECONDS):
            with self._lock:
                for wire, deadline in self._deadlines.items():
                    if time.monotonic() > deadline:
                        with contextlib.suppress(OSError):
                            wire.shutdown(socket.SHUT_RDWR)


class Link:
    """One connection, as a `Transaction`. Raises `psycopg.Error` or `OSError`."""

    def __init__(self, place: Place, watchdog: Watchdog) -> None:
        # Nothing is kept in the session, not even prepared statements, for the sake of poolers.
        self._connection = psycopg.connect(
            autocommit=True, prepare_threshold=None, **place.parameters
        )
        # A copy of our own, whose number cannot go to another file while it is watched.
        self._wire = socket.socket(fileno=socket.dup(self._connection.fileno()))
        self._wire.setblocking(False)
        self._watchdog = watchdog

    @property
    def broken(self) -> bool:
        return self._connection.broken

    @property
    def dropped(self) -> bool:
        """Whether the server hung up while it was idle. It has nothing else to say unasked."""
        try:
            self._wire.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True

    def run(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._watchdog.watching(self._wire):
            cursor = self._connection.execute(_translated(statement), parameters or None)
            return cursor.fetchall() if cursor.description else []

    def run_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        if rows := list(rows):
            with self._watchdog.watching(self._wire):
                self._connection.cursor().executemany(_translated(statement), rows)

    def close(self) -> None:
        self._connection.close()
        self._wire.close()


def _translated(statement: str) -> bytes:
    if statement.startswith(("CREATE", "ALTER")):
        statement = re.sub(r"\b(BLOB|REAL)\b", lambda found: _TYPES[found[0]], statement)
    return statement.replace("?", "%s").encode()
