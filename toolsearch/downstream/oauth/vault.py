"""Where one entry's login is stored."""

import hashlib
import json
import shutil
from abc import ABC, abstractmethod
from pathlib import Path

from mcp.client import oauth as sdk

from toolsearch.config.settings import ServerSettings

ISSUER = "issuer"
"""The kind of key under which a configured client is bound to one authorization server."""
_STAMP = "logged-in"


def login_stamp(server: ServerSettings) -> int | None:
    """A value that changes with each `login` and `logout`, and is cheap enough to poll."""
    try:
        return (folder_of(server) / _STAMP).stat().st_mtime_ns
    except OSError:
        return None


def folder_of(server: ServerSettings) -> Path:
    """Entries share a login only if they agree in all that decides what it may do.

    The name counts, so that two entries for one URL can be two people's accounts. The client's
    secret does not, so that it can be rotated.
    """
    oauth = server.oauth
    parts = [
        server.name,
        server.written_url,
        oauth.client or "",
        sorted({*oauth.scopes}),
        oauth.grant,
    ]
    return folder_for(server, json.dumps(parts))


def folder_for(server: ServerSettings, identity: str) -> Path:
    digest = hashlib.sha256(identity.encode()).hexdigest()
    return server.environment.state_dir / "oauth" / digest[:32]


class Vault(ABC):
    """The SDK's `OAuthStore` for one login."""

    @abstractmethod
    async def get(self, key: sdk.StoreKey, /) -> str | None: ...

    @abstractmethod
    async def compare_and_set(
        self, key: sdk.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool: ...

    @abstractmethod
    async def stamp(self) -> None:
        """Tells running proxies of a login."""

    @abstractmethod
    async def erase(self) -> None: ...

    async def put(self, key: sdk.StoreKey, value: str | None, ttl: int | None = None) -> None:
        """Store `value`, or delete it if None, unless another process writes at the same time."""
        current = await self.get(key)
        if current != value:
            await self.compare_and_set(key, current, value, ttl)


class FileVault(Vault):
    """The SDK's file store in a folder for each login, made at the first write.

    Most servers never ask for a login. Their requests cost one `stat` here and leave no file,
    and a damaged folder costs one server its login rather than all of them.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # A key kept beside the file would protect nothing that the file's mode does not.
        self._store = sdk.FileOAuthStore(self.folder, encryption_key=None)

    async def get(self, key: sdk.StoreKey, /) -> str | None:
        return await self._store.get(key) if self.folder.exists() else None

    async def compare_and_set(
        self, key: sdk.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await self._store.compare_and_set(key, expected, value, ttl)

    async def stamp(self) -> None:
        (self.folder / _STAMP).touch(mode=0o600)

    async def erase(self) -> None:
        if self.folder.exists():
            shutil.rmtree(self.folder)
