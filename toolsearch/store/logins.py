"""The logins of a service's identities, encrypted. Unlike a listing, none can be made again."""

import hashlib
import json
import os
import time
from functools import cached_property
from typing import NamedTuple

from toolsearch.config.environment import SECRET_KEY
from toolsearch.errors import DamagedLogin, SecretKeyError
from toolsearch.store.database import Database, StoreError, Transaction
from toolsearch.store.queries import Queries, revise, storable

LOGINS = "logins"
"""The topic of `revisions` that counts logins and logouts."""
_SHORTEST_KEY = 16
_NONCE_BYTES = 12
_STAMP = "logged-in"
_ROW = "identity = ? AND server = ? AND login = ? AND key = ?"
_WRONG_KEY = (
    f"the service's {SECRET_KEY} is not the key that its logins were encrypted with. They are "
    "kept as they are. Whoever runs the service must start it with the right key"
)


class Row(NamedTuple):
    """Names one value. Its encryption is bound to all four parts."""

    identity: str
    server: str
    login: str
    """A digest of the entry's settings that decide what the login may do."""
    key: str

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(map(storable, self))


class _Cipher:
    """AES-256-GCM, under a key that scrypt derives from the secret."""

    def __init__(self, secret: str) -> None:
        # Only a service that has logins waits for these imports.
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

        derived = Scrypt(b"toolsearch logins", 64, n=2**14, r=8, p=1).derive(os.fsencode(secret))
        self._aes = AESGCM(derived[:32])
        self.key_id = hashlib.sha256(derived[32:]).hexdigest()[:16]
        """Tells a wrong key from a damaged row."""

    def encrypt(self, row: Row, value: str) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._aes.encrypt(nonce, value.encode(), json.dumps(row).encode())

    def decrypt(self, row: Row, body: bytes) -> str:
        from cryptography.exceptions import InvalidTag

        nonce, sealed = body[:_NONCE_BYTES], body[_NONCE_BYTES:]
        try:
            return self._aes.decrypt(nonce, sealed, json.dumps(row).encode()).decode()
        except (InvalidTag, ValueError, TypeError):
            raise DamagedLogin("your stored login to it is damaged") from None


class LoginQueries(Queries):
    """All lasting rows have one key: while they exist, no other key can read or write anything.

    A row that expires is a step of a login under way, and counts as absent under another key.
    """

    def __init__(self, database: Database, secret: str) -> None:
        super().__init__(database)
        self._secret = secret.strip()

    def get(self, row: Row) -> str | None:
        with self.database.transaction(write=False) as db:
            return self._value(db, row)

    def compare_and_set(
        self, row: Row, expected: str | None, value: str | None, seconds: float | None
    ) -> bool:
        """Stores `value` for that long, or deletes the row, if `get` would give `expected`."""
        self._require_writable()
        with self.database.transaction(write=True) as db:
            if self._value(db, row) != expected:
                return False
            self._put(db, row, value, seconds)
            return True

    def stamp(self, identity: str, server: str, login: str) -> None:
        """Tells every replica that this identity has logged in."""
        self._require_writable()
        with self.database.transaction(write=True) as db:
            self._put(db, Row(identity, server, login, _STAMP), "", None)
            revise(db, LOGINS)

    def stamps(self) -> dict[tuple[str, str], bytes]:
        """By identity and server, a value that is new after each login. It needs no key."""
        found: dict[tuple[str, str], bytes] = {}
        query = "SELECT identity, server, body FROM logins WHERE key = ? ORDER BY login"
        for identity, server, body in self._read(query, (_STAMP,)):
            found[identity, server] = found.get((identity, server), b"") + body
        return found

    def erase(self, identity: str, server: str) -> bool:
        """Deletes an identity's logins to a server, under any settings. False if it had none."""
        rows, owner = "FROM logins WHERE identity = ? AND server = ?", (identity, server)
        if not self._read(f"SELECT 1 {rows} LIMIT 1", [*map(storable, owner)]):
            return False
        self._require_writable()
        with self.database.transaction(write=True) as db:
            self._check_key(db)
            db.run(f"DELETE {rows}", [*map(storable, owner)])
            revise(db, LOGINS)
        return True

    def check_key(self) -> None:
        """Raises `SecretKeyError` unless a login could be stored."""
        with self.database.transaction(write=False) as db:
            self._check_key(db)

    @cached_property
    def _cipher(self) -> _Cipher:
        if len(self._secret) < _SHORTEST_KEY:
            fault = f"has under {_SHORTEST_KEY} characters" if self._secret else "is not set"
            raise SecretKeyError(
                f"the service can neither read nor store logins, since its {SECRET_KEY} {fault}. "
                "Whoever runs the service must set it, at first to the output of "
                "`openssl rand -hex 32`, and then keep it"
            )
        return _Cipher(self._secret)

    def _require_writable(self) -> None:
        # An index that is served from memory would lose a login, or a refresh token's successor.
        if not self.database.durable:
            self._read("SELECT 1")  # This tries the file again, or raises with the cause.
        if not self.database.durable:
            raise StoreError(self.database.notice)

    def _check_key(self, db: Transaction) -> None:
        other = "SELECT 1 FROM logins WHERE expires_at IS NULL AND key_id <> ? LIMIT 1"
        if db.run(other, (self._cipher.key_id,)):
            raise SecretKeyError(_WRONG_KEY)

    def _value(self, db: Transaction, row: Row) -> str | None:
        query = f"SELECT expires_at, key_id, body FROM logins WHERE {_ROW}"
        for expires_at, key_id, body in db.run(query, row.columns):
            if expires_at is not None and expires_at <= time.time():
                return None
            if key_id == self._cipher.key_id:
                return self._cipher.decrypt(row, body)
            if expires_at is None:
                raise SecretKeyError(_WRONG_KEY)
        return None

    def _put(self, db: Transaction, row: Row, value: str | None, seconds: float | None) -> None:
        self._check_key(db)
        now, cipher = time.time(), self._cipher
        db.run(f"DELETE FROM logins WHERE ({_ROW}) OR expires_at <= ?", (*row.columns, now))
        if value is not None:
            end = None if seconds is None else now + seconds
            db.run(
                "INSERT INTO logins VALUES (?, ?, ?, ?, ?, ?, ?)",
                (*row.columns, end, cipher.key_id, cipher.encrypt(row, value)),
            )
