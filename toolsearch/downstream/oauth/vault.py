"""Where one server's tokens are kept."""

import hashlib
import shutil

from mcp.client.oauth import FileOAuthStore, StoreKey

from toolsearch.config.settings import ServerSettings

_STAMP = "logged-in"


def login_stamp(server: ServerSettings) -> int | None:
    """A value that changes with each `login` and `logout`, and is cheap enough to poll."""
    try:
        return (Vault(server).folder / _STAMP).stat().st_mtime_ns
    except OSError:
        return None


class Vault:
    """The SDK's file store in a folder for each server, made at the first write.

    Most servers never ask for a login. Their requests cost one `stat` here and leave no file,
    and a damaged folder costs one server its login rather than all of them.
    """

    def __init__(self, server: ServerSettings) -> None:
        # The name counts, so that two entries for one URL can be two people's accounts.
        identity = hashlib.sha256(f"{server.name}\0{server.url}".encode()).hexdigest()
        self.folder = server.environment.state_dir / "oauth" / identity[:32]
        # A key kept beside the file would protect nothing that the file's mode does not.
        self._store = FileOAuthStore(self.folder, encryption_key=None)

    async def get(self, key: StoreKey, /) -> str | None:
        return await self._store.get(key) if self.folder.exists() else None

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await self._store.compare_and_set(key, expected, value, ttl)

    async def put(self, key: StoreKey, value: str | None, ttl: int | None = None) -> None:
        """Store `value`, or delete it if None, unless another process writes at the same time."""
        current = await self.get(key)
        if current != value:
            await self.compare_and_set(key, current, value, ttl)

    def stamp(self) -> None:
        (self.folder / _STAMP).touch(mode=0o600)

    def erase(self) -> None:
        if self.folder.exists():
            shutil.rmtree(self.folder)
