"""The database that replicas share. While it is down, every use of it fails at once."""

import contextlib
import secrets
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psycopg

from toolsearch.store.database import (
    FORMAT,
    NewerFormat,
    StoreError,
    migrate,
    stored_format,
    stored_salt,
)
from toolsearch.store.postgres_link import Link, Place, Watchdog

_OPENING_SECONDS = 4
_RECONNECT_SECONDS = 0.5
_EMBEDDING_SECONDS = 60
"""A replica that froze while it held the lock must not stop the others for good."""
_MAX_IDLE = 3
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
_FAULTS = (psycopg.Error, OSError, UnicodeError)
_WRONG_SERVER = (psycopg.errors.UndefinedTable, psycopg.errors.ReadOnlySqlTransaction)
"""It was emptied, or has become a standby: both call for a fresh start."""


class PostgresDatabase:
    def __init__(self, url: str) -> None:
        """It always opens. If the server cannot be reached, it is tried in the background."""
        self.folder: Path | None = None
        self.notice: str | None = None
        self.durable = False
        self._place = Place(url)
        self.fault = f"{self._place}: it has not answered yet."
        """Why it is not `durable`."""
        self.salt = secrets.token_hex(16)
        """The database's own, once it has been reached."""
        self.outages = 0
        self._idle: list[Link] = []
        self._lock = threading.Lock()
        self._closed, self._tried = threading.Event(), threading.Event()
        self._watchdog = Watchdog(self._closed)
        self._start_connecting()
        self._tried.wait(_OPENING_SECONDS)

    @contextlib.contextmanager
    def transaction(self, *, write: bool) -> Iterator[Link]:
        with self._begun(_WRITE if write else _READ) as link:
            yield link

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

    def close(self) -> None:
        self._closed.set()
        self._drop_idle()

    @contextlib.contextmanager
    def _begun(self, opening: str) -> Iterator[Link]:
        if not self.durable:
            raise StoreError(self.fault)
        link = None
        try:
            link = self._take()
            link.run(opening)
            yield link
            link.run("COMMIT")
        except BaseException as error:
            lost = link is None or link.broken or isinstance(error, (TimeoutError, *_WRONG_SERVER))
            if link is not None:
                link.close()  # The server rolls back.
            if not isinstance(error, _FAULTS):
                raise
            if lost:
                self._lose(error)
            raise StoreError(self._place.describe(error)) from None
        self._keep(link)

    def _take(self) -> Link:
        with self._lock:
            while self._idle:
                if not (link := self._idle.pop()).dropped:
                    return link
                link.close()
        return Link(self._place, self._watchdog)

    def _keep(self, link: Link) -> None:
        with self._lock:
            if len(self._idle) < _MAX_IDLE and not self._closed.is_set():
                return self._idle.append(link)
        return link.close()

    def _drop_idle(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def _lose(self, error: Exception) -> None:
        with self._lock:
            if self.durable:
                self.fault, self.durable = self._place.describe(error), False
                self.outages += 1
                self._start_connecting()

    def _start_connecting(self) -> None:
        threading.Thread(target=self._connect, name="postgres-connect", daemon=True).start()

    def _connect(self) -> None:
        """On a thread of its own, so that no request waits for a server that is away."""
        self._drop_idle()
        while not self._closed.is_set():
            try:
                with contextlib.closing(Link(self._place, self._watchdog)) as link:
                    self.salt = _prepare(link)
            except (*_FAULTS, NewerFormat, LookupError, ValueError) as error:
                self.fault = self._place.describe(error)
                self._tried.set()
                self._closed.wait(_RECONNECT_SECONDS)
            else:
                self.durable = True
                return self._tried.set()
        return None


def _prepare(link: Link) -> str:
    """Makes or upgrades the tables, and returns the salt."""
    link.run(_WRITE)
    if link.run("SELECT to_regclass('meta')")[0][0] is None or stored_format(link) < FORMAT:
        migrate(link)
    salt = stored_salt(link)
    link.run("COMMIT")
    return salt
