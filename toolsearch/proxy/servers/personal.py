"""The servers that only a caller's own credentials can list, and each identity's listing."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from dataclasses import dataclass, field
from typing import Any

from toolsearch.catalog.listing import Listing
from toolsearch.config.settings import Config, ServerSettings
from toolsearch.downstream.caller_headers import check_values, header_values
from toolsearch.downstream.interfaces import Caller, Headers, ServerFailure
from toolsearch.downstream.pool import Pool
from toolsearch.downstream.tasks import Tasks
from toolsearch.downstream.timing import Backoff, StartQueue
from toolsearch.protocol.messages import encode
from toolsearch.proxy.servers.approvals import definitions
from toolsearch.proxy.servers.listings import STALE_SECONDS, Listings
from toolsearch.proxy.session import Session
from toolsearch.proxy.snapshot import Snapshot
from toolsearch.proxy.storage import Storage
from toolsearch.store.database import StoreError
from toolsearch.store.listings import personal_name
from toolsearch.store.records import ListingKey

_SHORTEST_KEY = 6


@dataclass
class _Attempt:
    """The last try to list one server for one identity."""

    key: ListingKey
    values: dict[str, str]
    """Those of the caller's headers."""
    modern: bool
    task: asyncio.Task[None] = field(init=False)
    began: float = field(default_factory=time.monotonic)
    retry: Backoff = field(default_factory=lambda: Backoff(first=10, longest=3600))

    def headers(self, name: str) -> list[str]:
        return [self.values[name]] if name in self.values else []


class PersonalListings:
    """Lists such a server at an identity's first request, and whenever its key changes.

    The listing is in force, and is saved, for that identity alone. Where the proxy has just one
    user, it is the ordinary listing.
    """

    def __init__(
        self,
        listings: Listings,
        storage: Storage,
        pool: Pool,
        tasks: Tasks,
        snapshot: Callable[[], Snapshot],
        publish: Callable[[], Coroutine[Any, Any, None]],
        note_credentials: Callable[[Iterable[str]], None],
    ) -> None:
        self._listings, self._storage, self._pool, self._tasks = listings, storage, pool, tasks
        self._snapshot, self._publish, self._note_credentials = snapshot, publish, note_credentials
        self.servers: dict[str, ServerSettings] = {}
        """Those that only a request can have listed."""
        self._config = Config()
        self._attempts: dict[tuple[str, str], _Attempt] = {}
        """By identity and server, as is the next."""
        self._listed_at: dict[tuple[str, str], float] = {}
        self._starts = StartQueue()

    def reconfigure(self, config: Config, with_logins: Iterable[ServerSettings] = ()) -> None:
        """`with_logins` are servers that are now known to take each identity's own login."""
        self._config = config
        self._listings.reconfigure(config.servers, with_logins)
        self.servers = {
            name: server
            for name, server in config.servers.items()
            if any(server.caller_headers.values()) or self._listings.is_personal(server)
        }
        for owned in [owned for owned in self._attempts if owned[1] not in self.servers]:
            self._drop(owned)

    def needs_own_login(self, server: ServerSettings) -> None:
        if not self._listings.is_personal(server):
            self.reconfigure(self._config, [server])
            self._tasks.start(self._publish())

    def prepare(self, session: Session, caller: Caller) -> Awaitable[object] | None:
        """What a request must wait for, if anything, to see the tools that its caller has."""
        if not self.servers:
            return None
        view, waits = self._snapshot().view_of(session), {}
        for name, server in self.servers.items():
            if name in view.servers and (attempt := self._attempt(server, caller)):
                left = attempt.began + view.settings.opening_wait_seconds - time.monotonic()
                if left > 0 and not attempt.task.done():
                    waits[attempt.task] = left
        return asyncio.wait(waits, timeout=max(waits.values())) if waits else None

    async def take(self, server: ServerSettings, identity: str, listing: Listing) -> None:
        """Takes what an identity's connection has just listed."""
        owned, now, store = (identity, server.name), time.time(), self._storage.store
        changed = self._listings.set_private(*owned, listing)
        if not changed and not self._is_stale(owned):
            return
        self._listed_at[owned] = now
        key = self._key(server, identity)
        supervisors = self._pool.supervisors(server.name, identity)

        def write() -> None:
            if server.hold_changes and not store.has_approvals(server.name):
                store.approve(server.name, definitions(listing), only_if_first=True)
            store.save_listing(key, listing, now)

        if not any(quotes_any(listing, s.headers.values()) for s in supervisors):
            self._storage.save(key.server, write)
            self._tasks.start(self._storage.flush())
        if changed:
            await self._publish()

    async def renew(self, name: str, identity: str, is_logged_in: bool) -> None:
        """After a login or a logout, drops the identity's connection, and lists the server anew.

        A replica may hear of a login during the first call that uses it. So after a login the
        listing stays in force until the new one has come.
        """
        self._pool.start_afresh(name, identity)
        if (server := self._config.servers.get(name)) is None:
            return
        if is_logged_in:
            self.needs_own_login(server)
        kept = self._listings.private.get((identity, name)) if is_logged_in else None
        last = self._erase(server, identity)
        self._listings.set_private(identity, name, kept)
        if last:
            again = _Attempt(self._listings.key(server), last.values, last.modern)
            self._begin(server, identity, again, use_saved=False)
        await asyncio.gather(self._publish(), self._storage.flush())

    def forget(self, identity: str) -> None:
        """For an identity whose token was withdrawn, since its name may go to someone else."""
        for server in self.servers.values():
            self._erase(server, identity)
        self._tasks.start(self._publish())

    def _attempt(self, server: ServerSettings, caller: Caller) -> _Attempt | None:
        """The try that serves this request, which is begun if it is due."""
        owned, key = (caller.identity, server.name), self._listings.key(server)
        last = self._attempts.get(owned)
        try:
            values = header_values(server, caller.headers)
            if last and (last.key, last.values) == (key, values):
                if last.task.done() and self._is_due(server, caller.identity, last):
                    self._begin(server, caller.identity, last, use_saved=False)
                return last
            check_values(server, values)
        except ServerFailure:
            # A call to the server says what its request lacks. A saved listing needs no header.
            if last or not caller.identity:
                return None
            values = {}
        self._note_credentials(values.values())
        attempt = _Attempt(key, values, caller.modern)
        self._begin(server, caller.identity, attempt, use_saved=not last or last.values == values)
        return attempt

    def _is_due(self, server: ServerSettings, identity: str, last: _Attempt) -> bool:
        if identity:
            current = not self._is_stale((identity, server.name))
        else:
            current = bool(self._listings.of(server)) and not self._listings.is_stale(server.name)
        return not current and not last.retry.remaining

    def _begin(
        self, server: ServerSettings, identity: str, attempt: _Attempt, *, use_saved: bool
    ) -> None:
        async def run() -> None:
            if not (use_saved and await self._adopt_saved(server, identity)):
                await self._list(server.name, identity, attempt.modern, attempt.headers)
                attempt.retry.failed()  # It matters only if there is still no listing.

        self._attempts[identity, server.name] = attempt
        attempt.task = self._tasks.start(run())

    async def _adopt_saved(self, server: ServerSettings, identity: str) -> bool:
        if not identity:
            return self._listings.of(server) is not None
        owned, key = (identity, server.name), self._key(server, identity)
        attempt = self._attempts.get(owned)
        try:
            found = await self._storage.run(lambda: self._storage.store.listings({key: None}))
        except StoreError:
            return False
        saved = found.get(key)
        if saved is None or not saved.exact or self._attempts.get(owned) is not attempt:
            return False
        if saved.saved_at > self._listed_at.get(owned, 0):
            self._listings.set_private(*owned, saved.listing)
            self._listed_at[owned] = saved.saved_at
            await self._publish()
        return True

    async def _list(self, name: str, identity: str, modern: bool, headers: Headers) -> None:
        """A server that is started only for this is stopped again, so that it costs nothing."""
        async with self._starts.place():
            with contextlib.suppress(ServerFailure):
                connection = self._pool.connection(name, identity, modern, headers)
                supervisor = connection.supervisor
                running = supervisor.session
                session = await supervisor.ready(modern)
                if session is running:
                    await asyncio.shield(supervisor.relist())
                elif not session.used and connection.idle_seconds:
                    supervisor.retire()

    def _is_stale(self, owned: tuple[str, str]) -> bool:
        return abs(time.time() - self._listed_at.get(owned, 0)) > STALE_SECONDS

    def _drop(self, owned: tuple[str, str]) -> _Attempt | None:
        self._listings.set_private(*owned, None)
        self._listed_at.pop(owned, None)
        return self._attempts.pop(owned, None)

    def _erase(self, server: ServerSettings, identity: str) -> _Attempt | None:
        saved_as = self._key(server, identity).server
        self._storage.save(saved_as, lambda: self._storage.store.drop_listings(saved_as))
        return self._drop((identity, server.name))

    def _key(self, server: ServerSettings, identity: str) -> ListingKey:
        name = personal_name(server.name, self._storage.store.digest(identity))
        return self._listings.key(server)._replace(server=name)


def quotes_any(listing: Listing, values: Iterable[str]) -> bool:
    """Whether a listing has a header's value in it, and so must not be saved."""
    quoted = [encode(value)[1:-1] for value in values if len(value) >= _SHORTEST_KEY]
    text = encode([listing.to_json(), [*listing.tools]]) if quoted else b""
    return any(value in text for value in quoted)
