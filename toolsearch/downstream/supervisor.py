"""Keeps one server available: starts it once for all who wait, and notices when it is gone."""

import asyncio
import copy
import math
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

from toolsearch.config.settings import ServerSettings
from toolsearch.downstream.binding import bind
from toolsearch.downstream.handshake import open_session
from toolsearch.downstream.interfaces import ProxyCallbacks, ServerFailure, Transport
from toolsearch.downstream.inventory import read_listing
from toolsearch.downstream.lifecycle import TRANSITIONS, Event, State
from toolsearch.downstream.logs import ServerLog
from toolsearch.downstream.secret_commands import SecretValues
from toolsearch.downstream.session import Hooks, ServerSession
from toolsearch.downstream.tasks import Tasks
from toolsearch.downstream.timing import STEADY_SECONDS, Backoff, Deadline
from toolsearch.downstream.watching import Watch
from toolsearch.protocol.eras import LISTS, SUBSCRIPTION_KEY
from toolsearch.protocol.messages import Json, RpcError, Undelivered, object_at
from toolsearch.protocol.peer import Incoming

HANDOVER_SECONDS = 15
_RELIST_PAUSE_SECONDS = 0.05
"""A server that announces changes without end must not keep the proxy busy."""


class Supervisor:
    """Takes one server, for one identity, through the states in `lifecycle`."""

    def __init__(
        self,
        server: ServerSettings,
        identity: str,
        proxy: ProxyCallbacks,
        admit: Callable[[], None],
        headers: Mapping[str, str] | None = None,
        secrets: SecretValues | None = None,
    ) -> None:
        """`admit` is called before each start, and raises if there is no room for it."""
        self.server, self.identity, self._proxy, self._admit = server, identity, proxy, admit
        self.headers = headers or {}
        """The caller's values for `${header:NAME}`. Other values need another supervisor."""
        self.is_replaced = False
        """Its identity has since sent other values, whose listing is the one in force."""
        self._secrets = secrets or SecretValues()
        self.state = State.STOPPED
        self.session: ServerSession | None = None
        self.fault: ServerFailure | None = None
        """Why the server is down, or its tools could not be listed."""
        self.last_used = time.monotonic()
        self.serves_identities = False
        self.watchers: dict[str, list[Callable[[Json], None]]] = {}
        self.backoff = Backoff(first=1, longest=30, free=2)
        """One crash is an accident, and the next call should simply work."""
        self.tasks = Tasks()
        self._closing = Tasks()
        self._open: set[ServerSession] = set()
        """The current session, and retired ones whose calls are still under way."""
        self._starting: asyncio.Task[ServerSession] | None = None
        self._started_at = 0.0
        self._told: Json = {}
        """The client capabilities at its last start."""
        self._renewal: asyncio.Task[None] | None = None
        self._watch: Watch | None = None
        self._login: int | None = None
        self._lacks_login = False
        """Its last start lacked a login, which another replica may have made since."""
        self._outdated: set[str] = set()
        self._relisting: asyncio.Task[None] | None = None

    @property
    def running(self) -> bool:
        return self.state in (State.STARTING, State.RUNNING)

    @property
    def starting(self) -> bool:
        return self.state is State.STARTING

    @property
    def has_old_capabilities(self) -> bool:
        """The server was started before the proxy declared Apps, and has not heard of them."""
        return self.running and self._told != self._proxy.capabilities

    @property
    def listing(self) -> list[asyncio.Task[Any]]:
        """The work under way that will bring a fresh listing."""
        return [task for task in (self._starting, self._relisting) if task and not task.done()]

    @property
    def finishing(self) -> list[asyncio.Task[None]]:
        """The waits for its processes to finish calls that have timed out or were cancelled."""
        waits = (session.liveness.finishing for session in self._open)
        return [wait for wait in waits if wait and not wait.done()]

    @property
    def renewing(self) -> bool:
        """Its remote session was lost, and it is trying to open another."""
        return self._renewal is not None and not self._renewal.done()

    def pause(self) -> float:
        """How long until it may be started again. A login since the last try ends the wait."""
        if self.logged_in_since():
            self.backoff.reset()
        return self.backoff.remaining

    def logged_in_since(self) -> bool:
        return self.fault is not None and self._login != _login_stamp(self.server)

    async def ready(self, modern: bool) -> ServerSession:
        """A live session whose listing is published. Raises `ServerFailure`."""
        while not (self.session and self._suits(self.session, modern)):
            if self.state is State.CLOSED:
                raise ServerFailure(f'Server "{self.server.name}" was stopped for good.')
            if self._starting is None:
                if self.session is not None and not self.session.alive:
                    ended = self.session.peer.ended
                    self._on_end(self.session, ended.result() if ended.done() else "it went away")
                if self.state is State.RUNNING:
                    self._move(Event.STOP)
                if not self._lacks_login and (pause := self.pause()):
                    said = f"{self.fault}\nIt will be tried again in {pause:.1f} s."
                    raise ServerFailure(said, recorded=self.fault.recorded if self.fault else "")
                self._admit()
                self._move(Event.START)
                self._lacks_login = False
                self._told = self._proxy.capabilities
                self._starting = self.tasks.start(self._start(self._era_for(modern)))
            starting = self._starting
            await asyncio.wait([starting])
            if not starting.cancelled():
                return starting.result()
        return self.session

    def reconfigure(self, server: ServerSettings) -> None:
        restart, self.server = server.launch != self.server.launch, server
        if restart:
            self.start_afresh()
        # A session that has served nobody loses nothing by hearing of new capabilities.
        is_used = self.session and (self.session.used or self.session.users)
        if self.has_old_capabilities and not is_used:
            self._move(Event.STOP)

    def start_afresh(self) -> None:
        """Forgets its failures, and gives up its session or start. Calls under way finish."""
        self.fault = None
        self.backoff.reset()
        if self.running:
            self._move(Event.STOP)

    def succeed(self, other: "Supervisor") -> None:
        """Stops another, whose process is to end before this one's starts."""
        self._closing.start(other.stop())

    def refused(self) -> None:
        """The server has turned its key away, so the next call asks for its secrets again."""
        if self.server.secrets:
            self._secrets.forget(self.server)
            self.retire()

    def retire(self) -> None:
        """New calls will get a new session. The old one ends when its calls have."""
        if self._renewal is not None:
            self._renewal.cancel()
        if self.state is State.RUNNING:
            self._move(Event.STOP)

    async def stop(self) -> None:
        self._move(Event.CLOSE)
        await self.tasks.cancel()
        for session in list(self._open):
            self._close(session)
        await self._closing.wait()

    async def follow(self) -> dict[str, RpcError]:
        """Brings the server's subscriptions in line with `watchers`. Returns those it refuses."""
        return await self._watch.follow(self.watchers) if self._watch else {}

    def relist(self, capabilities: Collection[str] = LISTS) -> asyncio.Task[None]:
        self._outdated.update(capabilities)
        if self._relisting is None or self._relisting.done():
            self._relisting = self.tasks.start(self._relist())
        return self._relisting

    def relist_expired(self, capability: str) -> asyncio.Task[None] | None:
        """Reads a running server's list again if its `ttlMs` has run out."""
        fresh_until = self.session.fresh_until if self.session else {}
        if fresh_until.get(capability, math.inf) > time.monotonic():
            return None
        del fresh_until[capability]
        return self.relist([capability])

    def failure(self, what: str, cause: object, log: ServerLog) -> ServerFailure:
        ours = f'Server "{self.server.name}" {what}'
        said = f"{what}: {log.mask(str(cause)).removesuffix('.')}."
        if isinstance(cause, Undelivered) and cause.recorded:
            ours += f": {cause.recorded}"
        elif isinstance(cause, RpcError):
            ours += ": it refused the handshake"
        # What a shared server printed may be about another user's call.
        tail = "" if self.server.serves_everyone and self.serves_identities else log.tail()
        said += f"\nIts last output:\n{tail}" if tail else ""
        failure = ServerFailure(f'Server "{self.server.name}" {said}', recorded=ours)
        failure.cause = said
        return failure

    def report(self, server: ServerSettings, fault: ServerFailure | None = None) -> None:
        """Tells the proxy that the server answered or failed. Being stopped is no failure."""
        if self.state is not State.CLOSED:
            self._proxy.seen(server, fault.recorded if fault else "")

    def _move(self, event: Event, session: ServerSession | None = None) -> None:
        """The only way to change state. The old state's start or session ends with it."""
        self.state = TRANSITIONS[self.state, event]
        if self._starting and self._starting is not asyncio.current_task():
            self._starting.cancel()
        if self.session is not None:
            self.session.retire()
        if self._watch is not None and session is None:
            self._watch.stop()
            self._watch = None
        self.session, self._starting = session, None

    def _suits(self, session: ServerSession, modern: bool) -> bool:
        """A server that speaks both eras loses least in the client's own.

        It is restarted for that only while it has served nobody, and so has no state to lose.
        """
        fixed = session.used or session.users or session.lacks_other_era
        fixed = fixed or self.server.protocol != "auto"
        return session.alive and bool(fixed or session.handshake.modern == self._era_for(modern))

    def _era_for(self, modern: bool) -> bool:
        known = self._proxy.known(self.server, self.identity)
        return modern and not (known and known.legacy_only)

    async def _start(self, modern: bool) -> ServerSession:
        server, log, session = self.server, ServerLog(self.server), None
        hooks = Hooks(self._on_event, self._on_gap, self._on_end, self._close)

        transports: list[Transport] = []

        def new(transport: Transport) -> ServerSession:
            transports.append(transport)
            made = ServerSession(server, transport, log, self._proxy, hooks)
            self._open.add(made)
            return made

        try:
            bound = await bind(server, self.identity, self.headers, self._secrets)
            log = ServerLog(bound)
            self._proxy.used_credentials(bound.credentials)
            if server.transport == "stdio":
                await self._await_last_process()
            async with Deadline(server.start_seconds):
                session = await open_session(bound, self._proxy, modern, new)
            self._watch = Watch(session, self.relist)
            await self._resubscribe(session)
            self._outdated.clear()
            await self._list(session, LISTS)
            if session.peer.ended.done():
                raise session.peer.ending
        except BaseException as error:
            if session is not None:
                session.retire()
            failed = isinstance(error, TimeoutError | RpcError | Undelivered)
            if self._starting is asyncio.current_task():
                self._move(Event.FAIL if failed else Event.STOP)
            if not failed:
                raise
            late = f"it gave no answer within {server.start_seconds:g} s (startSeconds)"
            cause = Undelivered(late, recorded=late) if isinstance(error, TimeoutError) else error
            self.fault = self.failure("could not start", cause, log)
            log.note(f"could not start: {cause}")
            self._login = _login_stamp(server)
            self.backoff.failed()
            if transports:
                self._secrets.forget(server)
                self._lacks_login = transports[-1].needs_own_login
            if self._lacks_login:
                self._proxy.needs_own_login(server)
            self._proxy.failed(server)
            self.report(server, self.fault)
            raise copy.copy(self.fault) from None  # The one that is kept holds no traceback.
        self._move(Event.READY, session)
        log.note(f"started, speaking {session.handshake.version}")
        self.last_used, self._login = time.monotonic(), _login_stamp(server)
        self._started_at = self.last_used
        session.peer.ended.add_done_callback(lambda ended: self._on_end(session, ended.result()))
        if self._outdated:
            self.relist(())
        return session

    async def _await_last_process(self) -> None:
        """The old process may hold a port or a lock, but a long call must not block for good."""
        if finishing := [session.peer.ended for session in self._open if session.alive]:
            await asyncio.wait(finishing, timeout=HANDOVER_SECONDS)
        await self._closing.wait()

    async def _renew(self, modern: bool) -> None:
        """Opens a lost remote session again, since only a session hears of new tools."""
        retries = Backoff()
        while self.state in (State.FAILED, State.STARTING):
            await retries.pause()
            if self.state is State.FAILED and not self.pause():
                try:
                    await self.ready(modern)
                except ServerFailure:
                    self.backoff.reset()  # A call must not be refused for tries that it never made.

    async def _resubscribe(self, session: ServerSession) -> None:
        refused = await self._watch.follow(self.watchers, afresh=True) if self._watch else {}
        for uri, refusal in refused.items():
            session.log.note(f"the subscription to {uri} was not renewed: {refusal}")

    async def _list(self, session: ServerSession, capabilities: Collection[str]) -> None:
        if self._proxy.listed is None:
            return
        known = self._proxy.known(session.server, self.identity)
        with session.server_requests.not_blocking():
            listing, failure = await read_listing(session, known, capabilities)
        if session.peer.ended.done() or (self.is_replaced and known):
            return
        if "tools" in capabilities:
            self.fault = (
                self.failure("is not listed in full", failure, session.log) if failure else None
            )
            self.report(session.server, self.fault)
        if failure is None or listing.tools:
            await self._proxy.listed(session.server, self.identity, listing)
        elif session.transport.needs_own_login:
            self._proxy.needs_own_login(session.server)

    async def _relist(self) -> None:
        while self._outdated and self.session is not None:
            capabilities, self._outdated = self._outdated, set()
            await self._list(self.session, capabilities)
            if self._outdated:
                await asyncio.sleep(_RELIST_PAUSE_SECONDS)

    def _on_gap(self, session: ServerSession) -> None:
        if session is self.session:
            self.tasks.start(self._resubscribe(session))
            self.relist()

    def _on_event(self, session: ServerSession, incoming: Incoming) -> None:
        kind, _, event = incoming.method.removeprefix("notifications/").partition("/")
        if session.retired:
            return
        if event == "list_changed" and kind in LISTS:
            self._proxy.announced(kind)
            self.relist([kind])
        elif (kind, event) == ("subscriptions", "acknowledged") and self._watch is not None:
            self._watch.acknowledged()
        elif (kind, event) == ("resources", "updated"):
            params = {key: value for key, value in incoming.params.items() if key != "_meta"}
            meta = object_at(incoming.params, "_meta")
            if meta := {key: value for key, value in meta.items() if key != SUBSCRIPTION_KEY}:
                params["_meta"] = meta
            uri = str(params.get("uri"))
            for watched, callbacks in self.watchers.items():
                # An update may name a part of the resource that was subscribed to.
                if uri == watched or uri.startswith(watched.rstrip("/") + "/"):
                    for callback in callbacks:
                        callback(params)

    def _on_end(self, session: ServerSession, cause: str) -> None:
        if session is self.session:
            session.log.note(f"stopped: {cause}")
            session.run.died = not session.remote
            if time.monotonic() - self._started_at > STEADY_SECONDS:
                self.backoff.reset()
            self.backoff.failed()
            why = session.peer.ending if session.peer.ended.done() else cause
            if self.backoff.remaining:
                self.fault = self.failure("keeps failing", why, session.log)
            if not session.remote:  # The renewal of a remote session tells how its server is.
                self.report(session.server, self.failure("stopped", why, session.log))
            self._move(Event.FAIL)
            if session.remote and not self.renewing:
                self._renewal = self.tasks.start(self._renew(session.handshake.modern))

    def _close(self, session: ServerSession) -> None:
        if session in self._open:
            self._open.remove(session)
            if session.alive:
                session.log.note("stopped by the proxy")
            self._closing.start(session.close())


def _login_stamp(server: ServerSettings) -> int | None:
    if server.transport == "stdio":
        return None
    from toolsearch.downstream.oauth import login_stamp

    return login_stamp(server)
