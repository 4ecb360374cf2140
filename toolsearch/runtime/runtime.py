"""Owns the current snapshot, and everything that it is made from."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Hashable, Iterable

from toolsearch.catalog.listing import Listing
from toolsearch.catalog.tool import Tool
from toolsearch.config.loops import ancestors_with
from toolsearch.config.settings import Config, ServerSettings
from toolsearch.downstream.pool import Pool
from toolsearch.downstream.roles import Host, ServerFailure
from toolsearch.downstream.tasks import Tasks
from toolsearch.exposure.view import Audience
from toolsearch.protocol.messages import Json
from toolsearch.runtime.approvals import Approvals
from toolsearch.runtime.indexer import Indexer
from toolsearch.runtime.learning import Learning
from toolsearch.runtime.listings import Listings
from toolsearch.runtime.search import Searcher
from toolsearch.runtime.snapshot import Snapshot
from toolsearch.runtime.storage import Storage
from toolsearch.skills.library import Library, read_library
from toolsearch.store.store import Store

MAX_STARTS_AT_ONCE = 32
_LAST_SAVE_SECONDS = 3
_LISTING_SECONDS = 10
_log = logging.getLogger(__name__)


class Runtime:
    def __init__(self, config: Config, store: Store) -> None:
        self.config = config
        self.tasks = Tasks()
        self.storage = Storage(store)
        self.listings = Listings(self.storage)
        self.approvals = Approvals(store)
        self.skills = Library()
        self.host = Host(
            self.listings.listing_of,
            self._listed,
            self.listings.note_slow,
            ancestors_with(config.files),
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
                live = [s for s in self.pool.supervisors(name) if s.session and s.session.alive]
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

    async def _listed(self, server: ServerSettings, listing: Listing) -> None:
        current = self.config.servers.get(server.name)
        if current is None or current.launch != server.launch:
            return
        changed = self.listings.take(server, listing)
        self.tasks.start(self.storage.flush())
        if changed:
            for problem in listing.problems:
                _log.warning('Server "%s": %s.', server.name, problem)
            await self.publish()

    async def _write(self) -> None:
        async with self._writing:
            self._next_write = None
            await self._swap()

    async def _swap(self) -> None:
        config, skills, old = self.config, self.skills, self.snapshot
        listings = {name: known.saved.listing for name, known in self.listings.known.items()}
        audiences = list(old.views)

        def build() -> Snapshot:
            held = self.approvals.held(config, listings)
            return Snapshot(config, listings, skills, held, audiences)

        self.snapshot = await asyncio.to_thread(build)
        if self.indexer.latest is not None:
            self.indexer.build(self.snapshot)
        for listener in self.on_snapshot:
            listener(old, self.snapshot)
