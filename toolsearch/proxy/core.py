"""What all clients of one proxy share, and the one place where it is put together."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Self

from cachetools import LRUCache
from msgspec.structs import replace

from toolsearch.catalog.listing import Listing
from toolsearch.catalog.names import valid_prefix
from toolsearch.catalog.text import one_line
from toolsearch.config.loops import ancestors_with
from toolsearch.config.settings import Config, ServerSettings
from toolsearch.deferral.access import matches
from toolsearch.deferral.view import Audience, View
from toolsearch.downstream.interfaces import Caller, ProxyCallbacks, ServerFailure
from toolsearch.downstream.pool import Pool
from toolsearch.downstream.tasks import Tasks
from toolsearch.downstream.timing import StartQueue
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json
from toolsearch.proxy.calls.call import CallRecord
from toolsearch.proxy.calls.links import Links
from toolsearch.proxy.calls.recorder import Recorder
from toolsearch.proxy.client_memory import ClientMemory
from toolsearch.proxy.maintenance import Maintenance
from toolsearch.proxy.search.indexer import Indexer
from toolsearch.proxy.search.learning import Learning
from toolsearch.proxy.servers.approvals import Approvals
from toolsearch.proxy.servers.listings import Listings
from toolsearch.proxy.servers.relisting import Relisting
from toolsearch.proxy.snapshot import Snapshot
from toolsearch.proxy.storage import Storage
from toolsearch.skills.library import Library, read_library
from toolsearch.store.opening import open_store

if TYPE_CHECKING:
    from toolsearch.proxy.calls.result_shapes import ResultShapes
    from toolsearch.scripts.sandbox import Sandbox

_LAST_SAVE_SECONDS = 3
_MAX_CLIENTS = 10_000
_RECHECK_SECONDS = 0.5
_log = logging.getLogger(__name__)


class ProxyCore:
    """The servers, the store, the index, and the current snapshot that is made from them.

    One writer builds each snapshot and swaps it in, so a request reads one consistent state.
    """

    def __init__(self, config: Config, index: str | os.PathLike[str] | None = None) -> None:
        store = open_store(os.fspath(index or ""), config.environment)
        self.config = config
        self.tasks = Tasks()
        self.storage = Storage(store)
        self.listings = Listings(self.storage)
        self.approvals = Approvals(store)
        self.links = Links()
        self.indexer = Indexer(self.storage)
        self.learning = Learning(self.storage, self.tasks, self.mask)
        self.search_threads = ThreadPoolExecutor(2, "search")
        """Its own, so that a search never queues behind a listing or a log."""
        self._skills = Library()
        self._host = ProxyCallbacks(
            self.listings.seen_by, self._listed, self.listings.note_slow, ancestors_with(config)
        )
        self._host.names_servers = config.settings.role != "wrapper"
        self.pool = Pool(config, self._host)
        self.relisting = Relisting(self.pool, self.tasks)
        self.memories: LRUCache[tuple[str, str], ClientMemory] = LRUCache(_MAX_CLIENTS)
        """By identity and the name that it gives itself, for a client that has no session."""
        self.snapshot = Snapshot(replace(config, servers={}), {}, self._skills, frozenset())
        """It has no servers until `load`."""
        self.on_snapshot: list[Callable[[Snapshot, Snapshot], None]] = []
        """Called with the old snapshot and the new."""
        self.recorders: list[Callable[[CallRecord], None]] = [Recorder(self.storage, self.mask)]
        """Told of every call that has ended."""
        self._writing = asyncio.Lock()
        self._next_write: asyncio.Task[None] | None = None
        """A write that has not read its inputs yet, so all who publish meanwhile can share it."""
        self._sandbox: Sandbox | None = None
        self._masker: tuple[Config, Callable[[str], str]] | None = None
        self._rechecking: set[str] = set()
        self._starts = StartQueue()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """For a process that lives on, so it also waits for the threads."""

        async def finish() -> None:
            await self.close()
            await asyncio.gather(self.indexer.wait_until_stopped(), self.storage.wait_closed())

        await asyncio.shield(finish())

    @property
    def sole_caller(self) -> Caller | None:
        """The proxy's only client, if it has just one. It gets what servers say between calls."""
        return self._host.only_client

    @sole_caller.setter
    def sole_caller(self, caller: Caller) -> None:
        self._host.only_client = caller

    @property
    def prefers_modern(self) -> bool:
        """The era in which a server is started when no call decides it."""
        return self.sole_caller is not None and self.sole_caller.modern

    @property
    def sandbox(self) -> "Sandbox":
        """Where scripts run. It is imported for the first of them."""
        if self._sandbox is None:
            try:
                from toolsearch.scripts.sandbox import Sandbox
            except ImportError as error:
                raise ToolsearchError(
                    f"Scripts need pydantic-monty, which has no build for some platforms: {error}."
                ) from None
            self._sandbox = Sandbox()
        return self._sandbox

    def mask(self, text: str) -> str:
        """Hides the config's secrets in text that is about to be saved. It is for a thread."""
        from toolsearch.downstream.masking import config_masker

        known, config = self._masker, self.config
        if known is None or known[0] is not config:
            known = self._masker = (config, config_masker(config))
        return known[1](text)

    @cached_property
    def result_shapes(self) -> "ResultShapes":
        from toolsearch.proxy.calls.result_shapes import ResultShapes

        return ResultShapes(self.storage)

    async def load(self, capabilities: Json) -> None:
        """Makes the first snapshot from what is saved. Servers will be told `capabilities`."""
        self._host.capabilities = self.listings.capabilities = capabilities
        await self.listings.read_slow_starts()
        await self.apply(self.config)

    async def start(self, capabilities: Json, audience: Audience, *, keep: bool = True) -> None:
        """Returns when clients can be served, and from then on keeps the snapshot current.

        It starts only servers that `audience` can see. Without `keep`, which is for clients that
        have processes of their own, it stops each again once it is listed.
        """
        await self.load(capabilities)
        await Maintenance(self, audience, keep_started=keep).begin()

    def keep_indexed(self, audiences: Callable[[], Iterable[Audience]]) -> None:
        """Builds the index ahead of searches. While no audience can search, no model is loaded."""

        def build(*_: Snapshot) -> None:
            if any(self.snapshot.view(audience).searchable for audience in audiences()):
                self.indexer.build(self.snapshot)

        self.on_snapshot.append(build)
        build()

    async def apply(self, config: Config) -> None:
        unknown = [server for server in config.servers.values() if not self.listings.of(server)]
        saved = await self.listings.newer(unknown)
        if config.settings.skills:
            self._skills = await asyncio.to_thread(read_library, config.settings.skills)
        self.config = config
        self.pool.reconfigure(config)
        self.listings.keep_only(config.servers)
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
        async with self._starts.place():
            with contextlib.suppress(ServerFailure):
                live = [s for s in self.pool.supervisors(name, "") if s.session and s.session.alive]
                if live:
                    await asyncio.shield(live[0].relist())
                    return
                connection = self.pool.connection(name, modern=self.prefers_modern)
                session = await connection.supervisor.ready(self.prefers_modern)
                if not keep and not session.used and connection.idle_seconds:
                    connection.supervisor.retire()

    def left_out(self, view: View, named: str | None = None) -> list[str]:
        """Why servers that the view would have are missing: their entries are faulty."""
        return [
            one_line(f'Server "{name}" is left out of the config: {fault.key}: {fault.cause}', 400)
            for name, fault in self.config.problems.items()
            if matches(view.profile.servers, name)
            and (named is None or named.lower() in (name.lower(), valid_prefix(name).lower()))
        ]

    def faults(self, identity: str, servers: Iterable[str]) -> dict[str, str]:
        """Why each of these is down, as far as is known without starting it."""
        live, found = self.pool.faults(identity), {}
        for name in servers:
            server = self.config.servers.get(name)
            if name in live:
                found[name] = live[name]
            elif server and self.listings.was_slow(server) and self.listings.of(server):
                found[name] = f'Server "{name}" could not start when it was last tried.'
        return found

    async def close(self) -> None:
        """Stops the servers, and saves what is unsaved."""

        async def save() -> None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LAST_SAVE_SECONDS):
                    await self.learning.settle()
                    await self.tasks.cancel()
                    await self.storage.flush()
            await self.tasks.cancel()

        if self._sandbox is not None:
            await self._sandbox.close()
        await asyncio.gather(save(), self.pool.close())
        self.indexer.stop()
        self.search_threads.shutdown(wait=False, cancel_futures=True)
        self.storage.close()

    async def _listed(self, server: ServerSettings, identity: str, listing: Listing) -> None:
        current = self.config.servers.get(server.name)
        if current is None or current.launch != server.launch:
            return
        if identity and not listing.offers_the_same(self.listings.listing_of(server)):
            await self._listed_privately(server.name, identity, listing)
            return
        changed = self.listings.private.pop((identity, server.name), None) is not None
        changed |= self.listings.take(server, listing)
        self.tasks.start(self.storage.flush())
        if changed:
            for problem in listing.problems:
                _log.warning('Server "%s": %s.', server.name, problem)
            await self.publish()

    async def _listed_privately(self, name: str, identity: str, listing: Listing) -> None:
        """Keeps a listing private to its identity, unless an anonymous connection lists the same.

        Otherwise one user's state, such as the names of their projects, could reach the others.
        """

        async def recheck() -> None:
            await asyncio.sleep(_RECHECK_SECONDS)
            self._rechecking.discard(name)
            await self.list_server(name, keep=False)

        if self.listings.private.get((identity, name)) != listing:
            self.listings.private[identity, name] = listing
            if name not in self._rechecking:
                self._rechecking.add(name)
                self.tasks.start(recheck())
            await self.publish()

    async def _write(self) -> None:
        async with self._writing:
            self._next_write = None
            await self._swap()

    async def _swap(self) -> None:
        config, skills, old = self.config, self._skills, self.snapshot
        listings = {name: known.saved.listing for name, known in self.listings.known.items()}
        private: dict[str, dict[str, Listing]] = {}
        for (identity, name), listing in self.listings.private.items():
            if name in config.servers:
                private.setdefault(identity, {})[name] = listing

        def made(
            listings: dict[str, Listing], before: Snapshot, like: Snapshot, owner: str
        ) -> Snapshot:
            held = self.approvals.held(config, listings)
            if before.is_made_of(config, listings, skills, held, owner):
                return before if owner else before.without_private()
            return Snapshot(config, listings, skills, held, list(before.views), owner, like)

        def build() -> Snapshot:
            snapshot = made(listings, old, old, "")
            for identity, own in private.items():
                if any(listings.get(name) != listing for name, listing in own.items()):
                    snapshot.private[identity] = made(
                        listings | own, old.of(identity), snapshot, identity
                    )
            return snapshot

        self.snapshot = await asyncio.to_thread(build)
        if self.indexer.started:
            self.indexer.follow(self.snapshot)
        for listener in self.on_snapshot:
            listener(old, self.snapshot)
