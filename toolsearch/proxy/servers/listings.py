"""The listing that is in force for each server, live or saved."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from toolsearch.catalog.listing import Listing
from toolsearch.child.folders import names_something_in
from toolsearch.config.settings import ServerSettings
from toolsearch.protocol.messages import Json
from toolsearch.proxy.servers.approvals import definitions
from toolsearch.proxy.storage import Storage
from toolsearch.store.database import StoreError
from toolsearch.store.records import ListingKey, SavedListing

STALE_SECONDS = 24 * 3600
_RESAVE_SECONDS = 3600
"""An unchanged listing is saved again only to show that it is still fresh."""


class KeyedListing(Struct, frozen=True):
    """A listing, with the launch settings and the folder that it was made with."""

    key: ListingKey
    saved: SavedListing


class Listings:
    """Keeps each server's latest listing, and saves it for the next start."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self._store = storage, storage.store
        self.known: dict[str, KeyedListing] = {}
        """After an edit of its launch settings, a server's old listing stands in for the new."""
        self.private: dict[tuple[str, str], Listing] = {}
        """By identity and server, what its own connection lists where that differs."""
        self.has_identities = False
        self._own_logins: dict[str, ServerSettings] = {}
        self.capabilities: Json = {}
        self._slow: set[str] = set()
        self._keys: dict[str, tuple[ServerSettings, ListingKey]] = {}
        """By server, with the settings that it was made of."""
        self._keyed_with: tuple[Json, str] | None = None
        self._checking: dict[str, float] = {}
        """The servers that are listed since another proxy saved a listing, and when it did."""

    def key(self, server: ServerSettings) -> ListingKey:
        if (shared := (self.capabilities, self._store.database.salt)) != self._keyed_with:
            self._keyed_with, self._keys = shared, {}
        known = self._keys.get(server.name)
        if known is None or known[0] is not server:
            hashes = map(self._store.digest, (server.launch, folder_of(server), self.capabilities))
            known = self._keys[server.name] = (server, ListingKey(server.name, *hashes))
        return known[1]

    def is_personal(self, server: ServerSettings) -> bool:
        """Whether a server is listed for each identity, and has no listing for all."""
        asked = self._own_logins.get(server.name)
        has_logins = asked is not None and asked.launch == server.launch
        return (
            self.has_identities and not server.serves_everyone and (server.personal or has_logins)
        )

    def reconfigure(
        self, servers: Mapping[str, ServerSettings], with_logins: Iterable[ServerSettings]
    ) -> None:
        """`with_logins` are servers that are now known to take each identity's own login."""
        self._own_logins |= {server.name: server for server in with_logins}
        common = {name for name, server in servers.items() if not self.is_personal(server)}
        for by_server in (self.known, self._keys):
            for name in by_server.keys() - common:
                del by_server[name]

    def set_private(self, identity: str, name: str, listing: Listing | None) -> bool:
        """Returns whether that changed what the identity sees. None drops its own listing."""
        before = self.private.get((identity, name))
        if listing is None:
            self.private.pop((identity, name), None)
        else:
            self.private[identity, name] = listing
        return before != listing

    def of(self, server: ServerSettings) -> SavedListing | None:
        """The listing made with the server's present launch settings."""
        known = self.known.get(server.name)
        return known.saved if known and known.key == self.key(server) else None

    def listing_of(self, server: ServerSettings) -> Listing | None:
        saved = self.of(server)
        return saved.listing if saved else None

    def seen_by(self, server: ServerSettings, identity: str) -> Listing | None:
        return self.private.get((identity, server.name)) or self.listing_of(server)

    def is_stale(self, name: str) -> bool:
        known = self.known.get(name)
        return known is not None and abs(time.time() - known.saved.saved_at) > STALE_SECONDS

    async def newer(self, servers: Iterable[ServerSettings]) -> list[KeyedListing]:
        """What the store has for these servers that is newer than what is in force."""
        by_key = {self.key(server): server for server in servers if not self.is_personal(server)}
        known = {key: self.of(server) for key, server in by_key.items()}

        def read() -> list[KeyedListing]:
            return [
                KeyedListing(key, saved)
                for key, saved in self._store.listings(known).items()
                if not (saved.borrowed and names_something_in_its_folder(by_key[key]))
            ]

        try:
            return await self._storage.run(read)
        except StoreError:
            return []

    @contextlib.contextmanager
    def checking(self, other: KeyedListing) -> Iterator[None]:
        """For the time in which a server is listed because another proxy has saved `other`.

        What it lists is not saved in turn, or two proxies whose processes never agree would
        have each other list it for ever.
        """
        name, saved_at = other.key.server, other.saved.saved_at
        if known := self.known.get(name):
            saved_at = max(saved_at, known.saved.saved_at)
            self.known[name] = replace(known, saved=replace(known.saved, saved_at=saved_at))
        self._checking[name] = saved_at
        try:
            yield
        finally:
            self._checking.pop(name, None)

    def adopt(self, known: KeyedListing) -> bool:
        """Whether that changed the listing."""
        before, self.known[known.key.server] = self.known.get(known.key.server), known
        return before is None or before.saved.listing != known.saved.listing

    def take(self, server: ServerSettings, listing: Listing, *, save: bool = True) -> bool:
        """Takes what a server has just listed. Returns whether it differs from what was known."""
        key, before, now = self.key(server), self.of(server), time.time()
        listing = replace(listing, portable=not names_something_in_its_folder(server))
        if before and (saved_at := self._checking.pop(server.name, None)) is not None:
            return self.adopt(
                KeyedListing(key, replace(before, listing=listing, saved_at=saved_at))
            )
        fresh = before and before.exact and 0 <= now - before.saved_at < _RESAVE_SECONDS
        if key.launch in self._slow:
            self._slow.discard(key.launch)
            self._storage.save(key.launch, lambda: None)  # In place of a note that is unsaved.
        elif before and fresh and before.listing == listing:
            return False
        first = before.listing if before else listing

        def write() -> None:
            if not self._store.has_approvals(server.name):
                self._store.approve(server.name, definitions(first), only_if_first=True)
            self._store.save_listing(key, listing, now)

        if save:
            self._storage.save(key, write)
        return self.adopt(KeyedListing(key, SavedListing(listing, now, exact=save)))

    async def read_slow_starts(self) -> None:
        with contextlib.suppress(StoreError):
            self._slow = await self._storage.run(self._store.slow_starts)

    def was_slow(self, server: ServerSettings) -> bool:
        """It failed to start, or kept a client waiting, and has not been listed since."""
        return bool(self._slow) and self.key(server).launch in self._slow

    def note_slow(self, server: ServerSettings) -> None:
        key = self.key(server)
        if key.launch not in self._slow:
            self._slow.add(key.launch)
            self._storage.save(key.launch, lambda: self._store.save_slow_start(key.launch))


def folder_of(server: ServerSettings) -> str:
    """Empty for a remote server, and for a folder that has been deleted."""
    environment = server.environment
    try:
        folder = os.path.abspath(environment.folder / environment.expand_home(server.cwd or ""))
    except OSError:
        return ""
    return folder if server.transport == "stdio" else ""


def names_something_in_its_folder(server: ServerSettings) -> bool:
    texts = (server.command, *server.args, *server.env.values())
    return names_something_in(folder_of(server), texts)
