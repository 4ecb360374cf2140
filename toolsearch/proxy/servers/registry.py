"""The configured servers, and the current snapshot that is made from their listings."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from toolsearch.catalog.listing import Listing
from toolsearch.catalog.names.public import SEPARATOR, valid_prefix
from toolsearch.catalog.text import one_line
from toolsearch.config.loops import ancestors_with
from toolsearch.config.settings import Config, ServerSettings
from toolsearch.deferral.access import matches
from toolsearch.deferral.view import BuiltinTool, View
from toolsearch.downstream.interfaces import (
    ABOUT_CREDENTIALS,
    Caller,
    ProxyCallbacks,
    ServerFailure,
)
from toolsearch.downstream.pool import Pool
from toolsearch.downstream.tasks import Tasks
from toolsearch.downstream.timing import StartQueue
from toolsearch.errors import KeyProblem
from toolsearch.protocol.messages import Json
from toolsearch.proxy.servers.approvals import Approvals
from toolsearch.proxy.servers.health import HealthRecord
from toolsearch.proxy.servers.listings import Listings
from toolsearch.proxy.servers.logins import ServiceLogins
from toolsearch.proxy.servers.personal import PersonalListings, quotes_any
from toolsearch.proxy.servers.relisting import Relisting
from toolsearch.proxy.servers.used import UsedServers
from toolsearch.proxy.session import Session
from toolsearch.proxy.snapshot import Snapshot
from toolsearch.proxy.storage import Storage
from toolsearch.skills.library import Library, read_library
from toolsearch.store.database import StoreError

_RECHECK_SECONDS = 0.5
_MAX_CREDENTIALS = 10_000
_log = logging.getLogger(__name__)


class Registry:
    """One writer builds each snapshot and swaps it in, so a request reads one consistent state."""

    def __init__(
        self,
        config: Config,
        storage: Storage,
        tasks: Tasks,
        builtins: Iterable[BuiltinTool],
        *,
        uses_host: bool,
    ) -> None:
        """`builtins` is read anew for each snapshot."""
        self.config, self.storage, self.tasks, self._builtins = config, storage, tasks, builtins
        self.listings, self.approvals = Listings(storage), Approvals(storage.store)
        self._callbacks = ProxyCallbacks(
            self.listings.seen_by,
            self._listed,
            self._failed,
            used_credentials=self._note_credentials,
            ancestors=ancestors_with(config),
            uses_host=uses_host,
        )
        self.health, self.used = HealthRecord(storage), UsedServers(storage, tasks)
        self._callbacks.seen = self._seen
        self.pool = Pool(config, self._callbacks)
        self.relisting = Relisting(self.pool, tasks)
        self.logins: ServiceLogins | None = None
        """Set by the HTTP service, before `load`."""
        self.personal = PersonalListings(
            self.listings,
            storage,
            self.pool,
            tasks,
            lambda: self.snapshot,
            self.publish,
            self._note_credentials,
        )
        self._callbacks.needs_own_login = self.personal.needs_own_login
        self._skills = Library()
        self.snapshot = Snapshot(replace(config, servers={}), {}, self._skills, (), frozenset())
        """It is empty until `load`."""
        self.on_snapshot: list[Callable[[Snapshot, Snapshot], None]] = []
        """Called with the old snapshot and the new."""
        self._applying, self._writing = asyncio.Lock(), asyncio.Lock()
        self._next_write: asyncio.Task[None] | None = None
        """A write that has not read its inputs yet, so all who publish meanwhile can share it."""
        self._masker: tuple[object, Callable[[str], str]] | None = None
        self._credentials: tuple[str, ...] = ()
        """The latest values of headers and secrets. It is replaced whole, since threads read it."""
        self._rechecking: set[str] = set()
        self._starts = StartQueue()

    @property
    def only_client(self) -> Caller | None:
        """The proxy's only client, if it has just one. It gets what servers say between calls."""
        return self._callbacks.only_client

    @only_client.setter
    def only_client(self, caller: Caller) -> None:
        self._callbacks.only_client = caller

    @property
    def prefers_modern(self) -> bool:
        """The era in which a server is started when no call decides it."""
        return self.only_client is not None and self.only_client.modern

    @property
    def has_identities(self) -> bool:
        return self._callbacks.logins is not None

    def view_of(self, session: Session) -> View:
        return self.snapshot.view_of(session)

    async def note_used_servers(self, session: Session) -> None:
        """Settles, once for a session, which servers its resident text names first."""
        if session.servers_first is None:
            session.servers_first = await self.used.order(session, self.config.settings)

    def mask(self, text: str) -> str:
        """Hides the config's secrets in text that is about to be saved. It is for a thread."""
        from toolsearch.downstream.masking import config_masker

        known, made_of = self._masker, (self.config, self._credentials)
        if known is None or known[0] != made_of:
            known = self._masker = (made_of, config_masker(*made_of))
        return known[1](text)

    async def load(self, capabilities: Json) -> None:
        """Makes the first snapshot from what is saved. Servers will be told `capabilities`."""
        self._callbacks.capabilities = self.listings.capabilities = capabilities
        await self.listings.read_slow_starts()
        await self.apply()

    async def apply(self, edited: Config | None = None) -> None:
        async with self._applying:  # A service loads again for Apps, which must not undo an edit.
            config = edited or self.config
            # As in the service itself, no edit turns authentication off.
            if config.settings.service.needs_token:
                self._callbacks.logins = self.logins
            self.listings.has_identities = self.has_identities
            with_logins = await self.servers_with_logins(config)
            unknown = [server for server in config.servers.values() if not self.listings.of(server)]
            saved = await self.listings.newer(s for s in unknown if s not in with_logins)
            if config.settings.skills:
                self._skills = await asyncio.to_thread(read_library, config.settings.skills)
            self.config = config
            self.pool.reconfigure(config)
            self.personal.reconfigure(config, with_logins)
            for known in saved:
                self.listings.adopt(known)
        await self.publish()

    async def servers_with_logins(self, config: Config) -> list[ServerSettings]:
        """Behind authentication, the servers that a login makes personal."""
        if self.logins is None or not self.has_identities:
            return []
        return await self.logins.in_use(config.servers.values())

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

    async def ask_again_for(
        self, session: Session, names: Iterable[str], capability: str, caller: Caller
    ) -> None:
        """Lists the servers that these unknown tools or prompts could be from, before a refusal.

        A bare name could be any server's, so it starts none.
        """
        view = self.view_of(session)
        live = [s.server.name for s in self.pool.supervisors(None, session.identity) if s.running]
        servers = {
            server
            for name in names
            for server in view.servers_for(name) or ([] if SEPARATOR in name else live)
            if server in view.servers and server in self.config.servers
            # A tool that a rule forbids is known well enough.
            if capability != "tools" or not view.servers[server].tools.has_taken(name)
        }
        await self.relisting.for_a_name(servers, capability, caller)

    async def absent_server_may_have(
        self, session: Session, name: str, *, if_never_listed: bool
    ) -> bool:
        """Whether a bare name could mean a server that is down, faulty or switched off."""
        if not (absent := self.snapshot.of(session.identity).absent):
            return False
        try:
            saved = await self.storage.run(lambda: self.storage.store.saved_tool_names(absent))
        except StoreError:
            return True
        return any(name in saved[each] if each in saved else if_never_listed for each in absent)

    def left_out(self, view: View, named: str | None = None) -> list[ServerFailure]:
        """Why servers that the view would have are missing: their entries are faulty."""

        def failure(name: str, fault: KeyProblem) -> ServerFailure:
            ours = f'Server "{name}" is left out of the config'
            said = one_line(f"{ours}: {fault.key}: {fault.cause}", 400)
            return ServerFailure(said, recorded=ours)

        return [
            failure(name, fault)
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
                found[name] = str(live[name])
            elif server and self.listings.was_slow(server) and self.listings.of(server):
                found[name] = f'Server "{name}" could not start when it was last tried.'
        return found

    def _seen(self, server: ServerSettings, fault: str) -> None:
        """A server that refuses one person's key or login is not down for that."""
        if not (self.listings.is_personal(server) and any(s in fault for s in ABOUT_CREDENTIALS)):
            self.health.note(server, fault)

    def _failed(self, server: ServerSettings) -> None:
        if not self.listings.is_personal(server):  # One person's wrong key says nothing to others.
            self.listings.note_slow(server)

    def _note_credentials(self, values: Iterable[str]) -> None:
        if new := [value for value in values if value not in self._credentials]:
            self._credentials = (*self._credentials, *new)[-_MAX_CREDENTIALS:]

    async def _listed(self, server: ServerSettings, identity: str, listing: Listing) -> None:
        current = self.config.servers.get(server.name)
        if current is None or current.launch != server.launch:
            return
        if self.listings.is_personal(server):
            if identity:
                await self.personal.take(server, identity, listing)
            return
        if identity and not listing.offers_the_same(self.listings.listing_of(server)):
            await self._listed_privately(server.name, identity, listing)
            return
        changed = self.listings.set_private(identity, server.name, None)
        # A server that has not heard of Apps lists what the next start must not give to a host.
        unfit = any(
            s.has_old_capabilities or quotes_any(listing, s.headers.values())
            for s in self.pool.supervisors(server.name, identity)
        )
        changed |= self.listings.take(server, listing, save=not unfit)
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

        if self.listings.set_private(identity, name, listing):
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
            if before.is_made_of(config, listings, skills, [*self._builtins], held, owner):
                return before if owner else before.without_private()
            return Snapshot(
                config, listings, skills, self._builtins, held, [*before.views], owner, like
            )

        def build() -> Snapshot:
            snapshot = made(listings, old, old, "")
            for identity, own in private.items():
                if any(listings.get(name) != listing for name, listing in own.items()):
                    snapshot.private[identity] = made(
                        listings | own, old.of(identity), snapshot, identity
                    )
            return snapshot

        self.snapshot = await asyncio.to_thread(build)
        for listener in self.on_snapshot:
            listener(old, self.snapshot)
