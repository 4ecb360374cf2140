"""The database in an index directory. It always opens: at worst, in memory."""

import contextlib
import errno
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from toolsearch.store.database import (
    FORMAT,
    NewerFormat,
    StoreError,
    migrate,
    stored_format,
    stored_salt,
)

FILE_NAME = "index.sqlite"
_BUSY_SECONDS = 10
_LOCK_SECONDS = 60
"""A proxy that was suspended while it held the lock is waited for once, and this long."""
_RETRY_SECONDS = 1
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FULL_IN_SQLITE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
_CORRUPT = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_SUFFIXES = ("-wal", "-shm", "")


class _Statements:
    """Runs statements on one connection."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def run(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self._connection.execute(statement, parameters).fetchall()

    def run_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        self._connection.executemany(statement, rows)


class SqliteDatabase:
    """A `Database` in one SQLite file, which the proxies of one user share."""

    def __init__(self, folder: Path) -> None:
        self.folder: Path | None = folder
        self.notice: str | None = None
        self.durable = True
        self._path = folder / FILE_NAME
        self._lock = threading.RLock()
        self.salt = os.urandom(16).hex()
        """Given to a database that is made anew, since keys in memory depend on it."""
        self._retry_at: float | None = None
        """Set while the file cannot be opened for now, as on a full disk: when to try again."""
        self._files: dict[str, os.stat_result | None] = {}
        """By path, the files that the connection has open."""
        self._rescued: sqlite3.Connection | None = None
        """A copy of a file that was deleted, replaced or damaged, until its rows are saved."""
        self.after_loss: Callable[[], None] = lambda: None
        """Runs before anything else uses the file that has taken the place of a lost one."""
        self._lock_is_stuck = self._writer_is_stuck = False
        self._open()

    @contextlib.contextmanager
    def transaction(self, *, write: bool) -> Iterator[_Statements]:
        with self._lock:
            if self._files_were_replaced():
                self._reopen()
            if self._retry_at is not None and time.monotonic() >= self._retry_at:
                self._open()
            if self._retry_at is not None and write:
                raise StoreError(self.notice)  # So that the writer tries again.
            try:
                if self._rescued and self.durable:
                    self._save_rescued(self._rescued)
                with _transaction(self._connection, write=write) as statements:
                    yield statements
                if write and self._writer_is_stuck:
                    self._note_stuck_writer(False)
            except sqlite3.Error as error:
                if _code(error) == sqlite3.SQLITE_BUSY:
                    self._note_stuck_writer(True)
                if _is_corrupt(error):
                    self._reopen(damage=error)
                    raise StoreError(self.notice) from None
                if _code(error) == sqlite3.SQLITE_ERROR and _was_emptied(self._connection):
                    self._reopen()
                raise StoreError(f"{self._path}: {error}.") from None

    @contextlib.contextmanager
    def embedding_lock(self) -> Iterator[None]:
        from filelock import FileLock, Timeout

        with contextlib.ExitStack() as held:
            if self.folder is not None:
                seconds = 0 if self._lock_is_stuck else _LOCK_SECONDS
                try:
                    held.enter_context(FileLock(self.folder / "embedding.lock", seconds))
                    self._lock_is_stuck = False
                except (OSError, NotImplementedError) as error:
                    self._lock_is_stuck = isinstance(error, Timeout)
            yield

    def erase_deleted(self) -> None:
        """While another process has the file open, the write-ahead log keeps old pages."""
        with self._lock:
            try:
                self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            except sqlite3.Error as error:
                raise StoreError(f"{self._path}: {error}.") from None

    def close(self) -> None:
        with self._lock:
            if self._rescued or self._files_were_replaced():
                with contextlib.suppress(StoreError), self.transaction(write=False):
                    pass  # Beginning a transaction saves what the lost file held.
            self._retry_at, self._files, self._rescued = None, {}, None
            self._connection.close()

    def _files_were_replaced(self) -> bool:
        replaced = False
        for path, opened in self._files.items():
            now = _stat(path)
            if not _is_same_file(opened, now):
                replaced = True
            elif opened and now and path.endswith("-shm"):
                # SQLite maps this file, so reading past a cut would kill the process. It rebuilds
                # one that is blank.
                if now.st_size < opened.st_size:
                    with contextlib.suppress(OSError):
                        os.truncate(path, opened.st_size)
                else:
                    self._files[path] = now
        return replaced

    def _reopen(self, damage: sqlite3.Error | None = None) -> None:
        """Goes on in the file that is at the path now, or in a new one."""
        if self._rescued is None:
            self._rescued = _connect(":memory:")
            with contextlib.suppress(sqlite3.Error):
                self._connection.backup(self._rescued)  # An open file outlasts its name.
        if damage is None:
            # The old log must not be applied to the new file.
            for path, opened in self._files.items():
                if path != str(self._path) and _is_same_file(opened, _stat(path)):
                    with contextlib.suppress(OSError):
                        os.unlink(path)
        self._connection.close()
        if damage is not None:
            self._set_aside(damage)
        self._open()

    def _save_rescued(self, rescued: sqlite3.Connection) -> None:
        from toolsearch.store.rescue import copy_rescued

        with _transaction(self._connection, write=True) as statements:
            copy_rescued(rescued, statements)
        self._rescued = None
        rescued.close()
        self.after_loss()

    def _note_stuck_writer(self, stuck: bool) -> None:
        """A proxy that was suspended in the middle of a write is also waited for only once."""
        self._writer_is_stuck = stuck
        self._connection.execute(f"PRAGMA busy_timeout = {0 if stuck else _BUSY_SECONDS * 1000}")

    def _open(self) -> None:
        retrying, self._files = self._retry_at is not None, {}
        try:
            try:
                self._connection = self._open_file()
            except sqlite3.Error as error:
                if not _is_corrupt(error):
                    raise
                self._set_aside(error)
                self._connection = self._open_file()
        except (OSError, ValueError, sqlite3.Error, NewerFormat) as error:
            cause = getattr(error, "strerror", None) or error
            full = getattr(error, "errno", 0) in _FULL or _code(error) in _FULL_IN_SQLITE
            again = full or (self._rescued is not None and not isinstance(error, NewerFormat))
            outlook = "It is tried again." if again else "Nothing new will be saved."
            self.notice = f"{self._path} cannot be written: {cause}. {outlook}"
            self.durable = False
            self._retry_at = time.monotonic() + _RETRY_SECONDS if again else None
            if isinstance(error, NewerFormat):
                self.folder = None
            if not retrying:
                self._connection = self._rescued or self._copy_to_memory()
        else:
            if retrying:
                self.durable, self.notice, self._retry_at = True, None, None

    def _open_file(self) -> sqlite3.Connection:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            # Learned queries and cut results are the user's own business. An existing file is not
            # opened here, since closing any handle would drop SQLite's locks on it.
            os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        if not os.access(self._path, os.W_OK):
            raise PermissionError("it is read-only")
        self._opened = self._path.stat()
        connection = _connect(self._path)
        try:
            if not _has_tables(connection) or stored_format(_Statements(connection)) < FORMAT:
                _use_write_ahead_log(connection)
                with _transaction(connection, write=True) as statements:
                    migrate(statements, self.salt)
            self.salt = stored_salt(_Statements(connection))
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA secure_delete = ON")
        except BaseException:
            connection.close()
            raise
        paths = (f"{self._path}{suffix}" for suffix in _SUFFIXES)
        self._files = {path: _stat(path) for path in paths} | {str(self._path): self._opened}
        return connection

    def _copy_to_memory(self) -> sqlite3.Connection:
        for options in ("mode=ro", "immutable=1", None):
            memory = _connect(":memory:")
            try:
                if options:
                    uri = f"{self._path.absolute().as_uri()}?{options}"
                    with contextlib.closing(sqlite3.connect(uri, uri=True)) as saved:
                        saved.execute("SELECT 1 FROM meta")
                        saved.backup(memory)
                with _transaction(memory, write=True) as statements:
                    migrate(statements, self.salt)
                    self.salt = stored_salt(statements)
                break
            except (sqlite3.Error, ValueError, NewerFormat):
                memory.close()
        return memory

    def _set_aside(self, error: sqlite3.Error) -> None:
        aside = f"{self._path}.corrupt"
        self.notice = (
            f"{self._path} was damaged ({error}). It is kept as {aside}, and built anew. "
            "If it held a service's logins, their users may have to log in again."
        )
        with contextlib.suppress(OSError):
            if _is_same_file(self._opened, self._path.stat()):  # Or another proxy was quicker.
                for suffix in _SUFFIXES:
                    with contextlib.suppress(FileNotFoundError):
                        os.replace(f"{self._path}{suffix}", f"{aside}{suffix}")


def _stat(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None


def _is_same_file(one: os.stat_result | None, other: os.stat_result | None) -> bool:
    return os.path.samestat(one, other) if one and other else one is other


def _connect(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(
        path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )


def _has_tables(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'meta'").fetchall())


def _was_emptied(connection: sqlite3.Connection) -> bool:
    """SQLite takes a file that was cut to nothing for a sound database with no tables."""
    try:
        return not _has_tables(connection)
    except sqlite3.Error:
        return False


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """SQLite does not wait its turn for this statement, and proxies do start together."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


@contextlib.contextmanager
def _transaction(connection: sqlite3.Connection, *, write: bool) -> Iterator[_Statements]:
    connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    try:
        yield _Statements(connection)
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")


def _is_corrupt(error: sqlite3.Error) -> bool:
    return _code(error) in _CORRUPT


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
