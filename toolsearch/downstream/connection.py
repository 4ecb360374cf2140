"""Requests to one server on behalf of clients: the queue, the deadlines, and what is retried."""

import asyncio
import time
from collections.abc import Callable

from toolsearch.downstream.interfaces import UNAUTHORIZED, Caller, ServerFailure, ServerRun
from toolsearch.downstream.rounds import exchange
from toolsearch.downstream.server_requests import Call
from toolsearch.downstream.session import ServerSession
from toolsearch.downstream.supervisor import Supervisor
from toolsearch.downstream.timing import Deadline
from toolsearch.protocol.messages import HEADER_MISMATCH, Json, RpcError, Undelivered
from toolsearch.protocol.plain import NOT_RUN, UNKNOWN

Check = Callable[[ServerRun], Json]
MAX_ACTIVE = 64
MAX_WAITING = 256
_QUEUE_SECONDS = 300


class _Queue:
    """Counts the requests that are inside its block, and refuses one too many."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor, self.length = supervisor, 0

    def __enter__(self) -> None:
        if self.length >= MAX_ACTIVE + MAX_WAITING:
            raise ServerFailure(
                f'Server "{self._supervisor.server.name}" is busy: its queue is at the limit of '
                f"{MAX_ACTIVE + MAX_WAITING} calls. This one was not sent; try again later."
            )
        self.length += 1

    def __exit__(self, *_: object) -> None:
        self.length -= 1
        self._supervisor.last_used = time.monotonic()


class Connection:
    """The queue of one identity's requests to one server."""

    def __init__(self, supervisor: Supervisor) -> None:
        self.supervisor = supervisor
        self._slots = asyncio.Semaphore(MAX_ACTIVE)
        self._queue = _Queue(supervisor)

    @property
    def idle_seconds(self) -> float:
        supervisor = self.supervisor
        busy = self._queue.length or supervisor.watchers or supervisor.starting
        return 0 if busy or supervisor.finishing else time.monotonic() - supervisor.last_used

    async def request(
        self,
        method: str,
        params: Json,
        caller: Caller,
        check: Check = lambda run: {},
        on_sent: Callable[[], None] = lambda: None,
    ) -> Json:
        """The server's result. Raises its own `RpcError`, or `ServerFailure`.

        `check` runs just before sending, when the server is up and its listing fresh. It returns
        the tool's definition, or raises to stop the call. `on_sent` runs when the request ends,
        even by cancellation, if the server may have acted on it.
        """
        call = Call(caller, params.get("name", method))
        self.supervisor.serves_identities |= bool(caller.identity)
        try:
            with self._queue:
                await self.supervisor.ready(caller.modern)
                return await self._in_time(method, params, call, check)
        except ServerFailure as failure:
            # A client that relays the rounds itself brings the state of one that has run.
            sent = call.sent or params.get("requestState") is not None
            fate = UNKNOWN if sent else NOT_RUN
            recorded = f"{fate} {failure.recorded or failure}"
            raise ServerFailure(f"{fate} {failure}", recorded=recorded) from None
        finally:
            if call.sent:
                on_sent()

    async def subscribe(self, uri: str, modern: bool, callback: Callable[[Json], None]) -> None:
        supervisor = self.supervisor
        with self._queue:
            session = await supervisor.ready(modern)
            session.used = True
            supervisor.watchers.setdefault(uri, []).append(callback)
            try:
                refused = await supervisor.follow()
                if uri in refused:
                    raise refused[uri]
            except BaseException as error:
                self.unsubscribe(uri, callback)
                if isinstance(error, Undelivered):
                    raise supervisor.failure("did not subscribe", error, session.log) from None
                raise

    def unsubscribe(self, uri: str, callback: Callable[[Json], None]) -> None:
        watchers = self.supervisor.watchers
        if callback in watchers.get(uri, ()):
            watchers[uri].remove(callback)
            if not watchers[uri]:
                del watchers[uri]
                self.supervisor.tasks.start(self.supervisor.follow())

    async def _in_time(self, method: str, params: Json, call: Call, check: Check) -> Json:
        server = self.supervisor.server
        try:
            async with Deadline(server.timeout_seconds):
                await self._take_slot(call)
                return await self._send(method, params, call, check)
        except TimeoutError:
            raise self._timed_out(
                call, f" after {server.timeout_seconds:g} s (its timeout)"
            ) from None
        except asyncio.CancelledError:
            # Most clients give up before `stallSeconds`, and a stuck server must still be noticed.
            if call.rounds and self.supervisor.session is not None:
                self.supervisor.session.liveness.check(server.stall_seconds)
            raise
        finally:
            call.leave_slot()

    async def _send(self, method: str, params: Json, call: Call, check: Check) -> Json:
        """Only a call that certainly did not run is sent again, and once for each cause."""
        supervisor, may_reconnect, may_relist = self.supervisor, True, method == "tools/call"
        while True:
            session = await supervisor.ready(call.caller.modern)
            try:
                with session:
                    supervisor.relist_expired("tools")
                    if supervisor.server.hold_changes:
                        await self._await_listing()
                    result = await self._converse(session, method, params, call, check(session.run))
            except Undelivered as error:
                if not call.sent and may_reconnect and not session.alive:
                    may_reconnect = False
                    continue
                what = "gave no answer" if call.sent else "did not take the call"
                failure = supervisor.failure(what, error, session.log)
                if session.remote:  # A local server's failure is reported when its process ends.
                    session.log.note(f"{what}: {error.recorded or 'the connection failed'}")
                    supervisor.report(session.server, failure)
                    if UNAUTHORIZED in error.recorded and session is supervisor.session:
                        supervisor.refused()
                raise failure from None
            except RpcError as error:
                self._answered(session)
                if not (may_relist and error.code == HEADER_MISMATCH and session.mirrors_headers):
                    raise
                may_relist = call.rounds[-1].sent = False
                if call.sent:
                    raise
                # The headers were mirrored from a schema that has changed since it was listed.
                relisting = supervisor.relist(["tools"])
                await asyncio.wait([relisting], timeout=session.server.start_seconds)
                continue
            self._answered(session)
            return result

    def _answered(self, session: ServerSession) -> None:
        self.supervisor.backoff.reset()
        if session.alive:
            self.supervisor.report(session.server, self.supervisor.fault)

    async def _await_listing(self) -> None:
        """A changed list must be read before the call is checked against what was approved."""
        server, listing = self.supervisor.server, self.supervisor.listing
        if listing and (await asyncio.wait(listing, timeout=server.start_seconds))[1]:
            raise ServerFailure(
                f'Server "{server.name}" keeps changing its lists, so its tools cannot be checked '
                "against what was approved."
            )

    async def _converse(
        self, session: ServerSession, method: str, params: Json, call: Call, tool: Json
    ) -> Json:
        seconds = self.supervisor.server.stall_seconds
        try:
            async with Deadline(seconds) as call.stall:
                return await exchange(session, method, params, call, tool)
        except TimeoutError:
            how = f": no answer and no progress for {seconds:g} s (stallSeconds)"
            raise self._timed_out(call, how) from None

    def _timed_out(self, call: Call, how: str) -> ServerFailure:
        if self.supervisor.session is not None:
            self.supervisor.session.liveness.check()
        step = "The server was told to stop" if call.sent else "It was not sent, and never will be"
        name = self.supervisor.server.name
        return ServerFailure(f'The call to server "{name}" timed out{how}. {step}.')

    async def _take_slot(self, call: Call) -> None:
        """A place among the calls under way. A call gives it up early to wait for its user."""
        try:
            if self._slots.locked():
                async with Deadline(_QUEUE_SECONDS):
                    await self._slots.acquire()
            else:
                await self._slots.acquire()
        except TimeoutError:
            raise self._timed_out(call, f" after {_QUEUE_SECONDS} s in its queue") from None
        call.slots = self._slots
