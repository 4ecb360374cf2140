"""Owns the current snapshot, and everything that it is made from."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Hashable, Iterable

from toolsearch.catalog.listing import Listing
from toolsearch.catalog.tool import Tool
from toolsearch.config.loops import ancestors_with
from toolsearch.config.settings import Config, ServerSettings
from toolsearch.deferral.view import Audience
from toolsearch.downstream.pool import Pool
from toolsearch.downstream.roles import Host, ServerFailure
from toolsearch.downstream.tasks import Tasks
from toolsearch.protocol.messages import Json
from toolsearch.proxy.approvals import Approvals
from toolsearch.proxy.indexer import Indexer
from toolsearch.proxy.learning import Learning
from toolsearch.proxy.listings import Listings
from toolsearch.proxy.search import Searcher
from toolsearch.proxy.snapshot import Snapshot
from toolsearch.proxy.storage import Storage
from toolsearch.skills.library import Library, read_library
from toolsearch.store.store import Store

MAX_STARTS_AT_ONCE = 32
_LAST_SAVE_SECONDS = 3
_LISTING_SECONDS = 10
_RECHECK_SECONDS = 0.5
_log = logging.getLogger(__name__)


class ProxyCore:
    def __init__(self, config: Config, store: Store) -> None:
        self.config = config
        self.tasks = Tasks()
        self.storage = Storage(store)
        self.listings = Listings(self.storage)
        self.approvals = Approvals(store)
        self.skills = Library()
        self.host = Host(
            self._listing_for,
            self._listed,
            self.listings.note_slow,
            ancestors_with(config),
        )
        self.pool = Pool(config, self.host)
        self.indexer = Indexer(self.storage)
        self.learning = Learning(self.storage, self.tasks)
        self.searcher = Searcher(self.indexer, self.learning)
        self.snapshot = Snapshot(config, {}, self.skills, frozenset())
        self.on_snapshot: list[Callable[[Snapshot, Snapshot], None]] = []
        """Called with the old snapshot and the new."""
        self.modern = False
        """The era in which servers are started when no call decides it."""
        self._writing = asyncio.Lock()
        self._next_write: asyncio.Task[None] | None = None
        """It has not read its inputs yet, so all who publish until it does can share it."""
        self._private: dict[str, dict[str, Listing]] = {}
        """By identity and server, what its own connection lists where that differs."""
        self._rechecking: set[str] = set()
        self._starts = asyncio.Semaphore(MAX_STARTS_AT_ONCE)

    async def load(self, capabilities: Json, *, modern: bool = False) -> None:
        """Makes the first snapshot from what is saved. It starts no server."""
        self.host.capabilities = self.listings.capabilities = capabilities
        self.modern = modern
        await self.listings.read_slow_starts()
        await self.apply(self.config)

    async def apply(self, config: Config) -> None:
        unknown = [server for server in config.servers.values() if not self.listings.of(server)]
        saved = await self.listings.newer(unknown)
        if config.settings.skills:
            self.skills = await asyncio.to_thread(read_library, config.settings.skills)
        self.config = config
        self.pool.reconfigure(config)
        for name in self.listings.known.keys() - config.servers.keys():
            del self.listings.known[name]
        for known in saved:
            self.listings.adopt(known)
        await self.publish()

    async def publish(self) -> None:
        """Returns when the snapshot shows everything that was known at the call."""
        if self._next_write is None:
            self._next_write = self.tasks.start(self._write())
        await asyncio.shield(self._next_write)

    async def list_server(self, name: str, *, keep: bool) -> None:
        """Lists a server afresh. If that takes starting it, it is stopped again unless `keep`."""
        async with self._starts:
            with contextlib.suppress(ServerFailure):
                live = [s for s in self.pool.supervisors(name, "") if s.session and s.session.alive]
                if live:
                    await asyncio.shield(live[0].relist())
                    return
                connection = self.pool.connection(name, modern=self.modern)
                session = await connection.supervisor.ready(self.modern)
                if not keep and not session.used and connection.idle_seconds:
                    connection.supervisor.retire()

    async def await_listings(self, servers: Iterable[str]) -> None:
        """Waits a while for those that are starting or being listed."""
        busy = [task for name in servers for s in self.pool.supervisors(name) for task in s.listing]
        if busy:
            await asyncio.wait(busy, timeout=_LISTING_SECONDS)

    def faults(self, identity: str, servers: Iterable[str]) -> dict[str, str]:
        """Why each of these is down, as far as is known without starting it."""
        live, found = self.pool.faults(identity), {}
        for name in servers:
            server = self.config.servers.get(name)
            if name in live:
                found[name] = live[name]
            elif server and self.listings.of(server) and self.listings.was_slow(server):
                found[name] = f'Server "{name}" could not start when it was last tried.'
        return found

    def called(self, tool: Tool, identity: str, client: Hashable, *, hidden: bool) -> None:
        """Records a successful call. `hidden` says that this client had to look for the tool."""
        self.storage.count_call(tool.server, tool.name, identity)
        build = self.indexer.latest
        if self.config.settings.learn and build is not None and build.ranker is not None:
            query = self.learning.query_for(client, tool, even_if_missed=hidden)
            if query is not None:
                self.learning.learn(identity, build.ranker, query, tool)

    def warm(self, audiences: Iterable[Audience]) -> None:
        """Starts on the index, if one of these can search. Otherwise no model is ever loaded."""
        if any(self.snapshot.view(audience).searchable for audience in audiences):
            self.indexer.build(self.snapshot)

    async def close(self) -> None:
        async def save() -> None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LAST_SAVE_SECONDS):
                    await self.learning.settle()
                    await self.tasks.cancel()
                    await self.storage.flush()
            await self.tasks.cancel()

        await asyncio.gather(save(), self.pool.close())
        self.searcher.close()
        self.storage.close()

    async def drop_private_listings(self) -> None:
        """Those whose connection has ended, and its state with it."""
        gone = [
            (identity, name)
            for identity, listings in self._private.items()
            for name in listings
            if not any(s.running for s in self.pool.supervisors(name, identity) if s.identity)
        ]
        for identity, name in gone:
            del self._private[identity][name]
        if gone:
            await self.publish()

    def _listing_for(self, server: ServerSettings, identity: str) -> Listing | None:
        return self._private.get(identity, {}).get(server.name) or self.listings.listing_of(server)

    async def _listed(self, server: ServerSettings, identity: str, listing: Listing) -> None:
        current = self.config.servers.get(server.name)
        if current is None or current.launch != server.launch:
            return
        if identity and not listing.offers_the_same(self.listings.listing_of(server)):
            await self._listed_privately(server.name, identity, listing)
            return
        changed = self._private.get(identity, {}).pop(server.name, None) is not None
        changed |= self.listings.take(server, listing)
        self.tasks.start(self.storage.flush())
        if changed:
            for problem in listing.problems:
                _log.warning('Server "%s": %s.', server.name, problem)
            await self.publish()

    async def _listed_privately(self, name: str, identity: str, listing: Listing) -> None:
        """It may show one user's state. Only what nobody's connection lists too is for all."""

        async def recheck() -> None:
            await asyncio.sleep(_RECHECK_SECONDS)
            self._rechecking.discard(name)
            await self.list_server(name, keep=False)

        own = self._private.setdefault(identity, {})
        if own.get(name) != listing:
            own[name] = listing
            if name not in self._rechecking:
                self._rechecking.add(name)
                self.tasks.start(recheck())
            await self.publish()

    async def _write(self) -> None:
        async with self._writing:
            self._next_write = None
            await self._swap()

    async def _swap(self) -> None:
        config, skills, old = self.config, self.skills, self.snapshot
        listings = {name: known.saved.listing for name, known in self.listings.known.items()}
        private = {
            identity: {**listings, **differing}
            for identity, own in self._private.items()
            if (differing := {n: own[n] for n in own.keys() & config.servers.keys()})
        }

        def made(listings: dict[str, Listing], before: Snapshot, owner: str) -> Snapshot:
            held = self.approvals.held(config, listings)
            if before.is_made_of(config, listings, skills, held, owner):
                return before if owner else before.without_private()
            return Snapshot(config, listings, skills, held, list(before.views), owner)

        def build() -> Snapshot:
            snapshot = made(listings, old, "")
            for identity, own in private.items():
                if own != listings:
                    snapshot.private[identity] = made(own, old.of(identity), identity)
            return snapshot

        self.snapshot = await asyncio.to_thread(build)
        if self.indexer.latest is not None:
            self.indexer.build(self.snapshot)
        for listener in self.on_snapshot:
            listener(old, self.snapshot)
