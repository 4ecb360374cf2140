"""How each server was when any proxy last had to do with it."""

import contextlib
import time
from collections.abc import Collection

from toolsearch.config.settings import ServerSettings
from toolsearch.proxy.servers.listings import folder_of, names_something_in_its_folder
from toolsearch.proxy.storage import Storage
from toolsearch.store.database import StoreError
from toolsearch.store.records import Health


class HealthRecord:
    """A call only leaves a note in memory. The store's thread saves the notes at each flush."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self._store = storage, storage.store
        self._own: dict[str, tuple[ServerSettings, Health]] = {}
        """By server, what this proxy saw last."""
        self._saved: dict[str, Health] = {}
        """Only the store's thread touches it."""

    def note(self, server: ServerSettings, fault: str) -> None:
        self._own[server.name] = server, Health(time.time(), fault)
        # A new object, so that a flush that is under way does not count it as done.
        self._storage.save("health", lambda: self._save())

    async def latest(self, servers: Collection[ServerSettings]) -> dict[str, Health]:
        """By name. A server that no proxy has met with its present entry is left out."""

        def read() -> dict[str, Health]:
            saved = self._store.health()
            return {s.name: saved[key] for s in servers if (key := self._key(s)) in saved}

        found: dict[str, Health] = {}
        with contextlib.suppress(StoreError):
            found = await self._storage.run(read)
        for server in servers:
            met, own = self._own.get(server.name, (None, None))
            if met and own and met.launch == server.launch:
                found[server.name] = max(own, found.get(server.name, own))
        return found

    def _save(self) -> None:
        own = self._own.copy()
        unsaved = [each for name, each in own.items() if self._saved.get(name) is not each[1]]
        self._store.save_health({self._key(server): health for server, health in unsaved})
        self._saved.update((server.name, health) for server, health in unsaved)

    def _key(self, server: ServerSettings) -> str:
        """`python server.py` is another program in each folder, and has a health in each."""
        folder = folder_of(server) if names_something_in_its_folder(server) else ""
        return self._store.digest([server.name, server.launch, folder])
