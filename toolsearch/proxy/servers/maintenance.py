"""What a serving proxy does at its start and between requests."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from toolsearch.config.settings import Config
from toolsearch.deferral.view import ViewKey
from toolsearch.downstream.interfaces import ServerFailure
from toolsearch.downstream.timing import MAX_STARTS_AT_ONCE, Backoff
from toolsearch.history.tables import USE, drop_expired
from toolsearch.proxy.servers.config_watch import ConfigWatch
from toolsearch.proxy.servers.listings import KeyedListing
from toolsearch.proxy.servers.registry import Registry
from toolsearch.store.database import StoreError
from toolsearch.store.listings import LISTINGS
from toolsearch.store.logins import LOGINS
from toolsearch.store.store import APPROVALS, LEARNED

if TYPE_CHECKING:  # The handshake need not wait for this import.
    from toolsearch.downstream.supervisor import Supervisor

_SLOW_SERVER_SECONDS = 0.4
"""The wait for a server that has kept a client waiting before. The quickest client waits 1 s."""
_STREAK_SECONDS = 3
_LONGEST_WAIT = 3
"""While servers keep arriving, the wait at the start stretches to this many times its length."""
_TICK_SECONDS = 0.4
_SYNC_SECONDS = 1
_REFRESH_SECONDS = 2
_log = logging.getLogger(__name__)


class Maintenance:
    """Lists servers that are unknown or stale, applies edits, and syncs with the store."""

    def __init__(
        self,
        registry: Registry,
        view_key: ViewKey,
        reload_learned: Callable[[str], Awaitable[None]],
        *,
        keep_started: bool,
    ) -> None:
        """`reload_learned` is given an identity whose learned queries have changed in the store."""
        self._reload_learned = reload_learned
        self._registry, self._view_key, self._keep = registry, view_key, keep_started
        self._watch = ConfigWatch(registry.config)
        self._revisions: dict[str, int] = {}
        self._retries: dict[str, Backoff] = defaultdict(lambda: Backoff(first=10, longest=3600))
        """By server, the pause before it may be listed again."""
        self._swept = 0.0

    async def begin(self) -> None:
        """Returns when a client can be told what there is."""
        registry = self._registry
        # A client may start the proxy long before it speaks.
        if (edited := await asyncio.to_thread(self._watch.edited)) and edited != registry.config:
            await registry.apply(edited)
        for line in filter(
            None, [registry.storage.store.database.notice, *registry.config.problems.values()]
        ):
            _log.warning("%s", line)
        unknown = self._unlisted()
        if unknown:
            await self._list_at_start(unknown)
        faults = registry.pool.faults()
        for name in unknown:
            self._retries[name].failed()
            if name in faults:
                _log.warning("%s", faults[name])
        self._start_pinned()
        registry.tasks.start(self._every(_TICK_SECONDS, self._tick))
        registry.tasks.start(self._every(_SYNC_SECONDS, self._sync))
        registry.tasks.start(self._every(_REFRESH_SECONDS, self._refresh))

    async def _list_at_start(self, names: list[str]) -> None:
        """Starts servers that have no saved listing, and waits a bounded time for them.

        Those that are late join afterwards, and are not waited for at the next start.
        """
        registry, keep = self._registry, self._keep and len(names) <= MAX_STARTS_AT_ONCE
        servers = [registry.config.servers[name] for name in names]
        slow = {server.name for server in servers if registry.listings.was_slow(server)}
        names = sorted(names, key=slow.__contains__)
        tasks = {
            name: registry.tasks.start(registry.list_server(name, keep=keep)) for name in names
        }
        wait, start = registry.config.settings.opening_wait_seconds, time.monotonic()
        deadline = start + wait
        pending = {task for name, task in tasks.items() if name not in slow}
        while pending and (left := deadline - time.monotonic()) > 0:
            done, pending = await asyncio.wait(pending, timeout=left, return_when="FIRST_COMPLETED")
            if done:
                streak = time.monotonic() + min(_STREAK_SECONDS, wait)
                deadline = min(max(deadline, streak), start + wait * _LONGEST_WAIT)
        left = start + min(_SLOW_SERVER_SECONDS, wait) - time.monotonic()
        await asyncio.wait(tasks.values(), timeout=left)
        for server in servers:
            if registry.listings.of(server) is None:
                registry.listings.note_slow(server)
        registry.tasks.start(registry.storage.flush())

    async def _drop_private_listings(self) -> None:
        """Drops those whose connection has ended, since the state that they showed has too."""
        registry = self._registry
        gone = [
            (identity, name)
            for identity, name in registry.listings.private
            if name not in registry.personal.servers
            and not any(s.running for s in registry.pool.supervisors(name, identity) if s.identity)
        ]
        for identity, name in gone:
            registry.listings.set_private(identity, name, None)
        if gone:
            await registry.publish()

    async def _every(self, seconds: float, job: Callable[[], Awaitable[None]]) -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await job()
            except StoreError:
                continue  # `Storage` has reported it.
            except Exception:
                _log.exception("Maintenance failed unexpectedly, and will be tried again.")

    async def _tick(self) -> None:
        self._registry.pool.reap_idle()
        await self._drop_private_listings()
        if config := await asyncio.to_thread(self._watch.edited):
            await self._apply(config)

    async def _apply(self, config: Config) -> None:
        registry, old = self._registry, self._registry.config.servers
        running = {s.server.name for s in registry.pool.supervisors() if s.running}
        await registry.apply(config)
        _log.info("The edited config was applied.")
        unlisted = self._unlisted()
        for name, server in config.servers.items():
            changed = name not in old or old[name].launch != server.launch
            if (
                changed
                and name not in registry.personal.servers
                and (name in unlisted or name in running)
            ):
                self._retries.pop(name, None)
                self._retries[name].failed()
                registry.tasks.start(
                    registry.list_server(name, keep=self._keep and name in running)
                )
        self._start_pinned()

    async def _sync(self) -> None:
        """Saves what is unsaved, and takes in what other processes have saved."""
        registry, storage = self._registry, self._registry.storage
        revisions = await storage.run(storage.store.revisions)
        if await storage.flush():
            storage.recovered()
        await storage.run(registry.approvals.restore_if_lost)
        if registry.approvals.unread:
            await registry.publish()
        for topic, number in revisions.items():
            if self._revisions.get(topic) == number:
                continue
            if topic == LISTINGS:
                await self._adopt_listings()
            elif topic == APPROVALS and await storage.run(registry.approvals.reload):
                await registry.publish()
            elif topic == LOGINS and registry.logins:
                await registry.logins.sync()
            elif topic == USE:
                registry.used.reload()
            elif topic.startswith(LEARNED):
                await self._reload_learned(topic.removeprefix(LEARNED))
            self._revisions[topic] = number
        if time.monotonic() - self._swept > 60:
            self._swept = time.monotonic()
            await storage.run(storage.store.drop_expired_results)
            await storage.run(lambda: drop_expired(storage.store))

    async def _adopt_listings(self) -> None:
        registry, changed = self._registry, False
        await registry.listings.read_slow_starts()
        for each in await registry.servers_with_logins(registry.config):
            registry.personal.needs_own_login(each)
        for known in await registry.listings.newer(registry.config.servers.values()):
            server = registry.config.servers.get(known.key.server)
            if server is None or registry.listings.key(server) != known.key:
                continue
            own = registry.listings.of(server)
            if own is not None and own.saved_at >= known.saved.saved_at:
                continue
            # Another proxy's process may be in another state than ours, so ours has the last word.
            if live := [s for s in registry.pool.supervisors(server.name, "") if s.session]:
                registry.tasks.start(self._check(live[0], known))
            else:
                changed |= registry.listings.adopt(known)
        if changed:
            await registry.publish()

    async def _check(self, supervisor: "Supervisor", other: KeyedListing) -> None:
        # One that is under way was asked for by the server, and is saved as any other.
        if busy := supervisor.listing:
            await asyncio.wait(busy, timeout=_REFRESH_SECONDS)
        with self._registry.listings.checking(other):
            await asyncio.wait([supervisor.relist()])

    async def _refresh(self) -> None:
        """One server at a time: those with a listing a day old, or with none."""
        registry = self._registry
        for name in self._visible():
            server = registry.config.servers.get(name)
            if not server or (
                registry.listings.of(server) and not registry.listings.is_stale(name)
            ):
                self._retries.pop(name, None)
                continue
            supervisors = registry.pool.supervisors(name)
            if any(supervisor.starting for supervisor in supervisors):
                continue
            if not self._retries[name].remaining or any(
                supervisor.logged_in_since() for supervisor in supervisors
            ):
                await registry.list_server(name, keep=False)
                self._retries[name].failed()

    def _visible(self) -> list[str]:
        """Less those that only a request can have listed."""
        registry = self._registry
        visible = registry.snapshot.view(self._view_key).servers
        return [
            n
            for n in registry.config.servers
            if n in visible and n not in registry.personal.servers
        ]

    def _unlisted(self) -> list[str]:
        servers, listings = self._registry.config.servers, self._registry.listings
        return [name for name in self._visible() if listings.of(servers[name]) is None]

    def _start_pinned(self) -> None:
        registry = self._registry
        for name in {tool.server for tool in registry.snapshot.view(self._view_key).pinned}:
            server = registry.config.servers.get(name)
            if server is not None and (self._keep or server.serves_everyone):
                with contextlib.suppress(ServerFailure):
                    supervisor = registry.pool.connection(
                        name, modern=registry.prefers_modern
                    ).supervisor
                    registry.tasks.start(supervisor.ready(registry.prefers_modern))
