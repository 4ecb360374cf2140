"""Requests to one server on behalf of clients: the queue, the deadlines, and what is retried."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator

from toolsearch.downstream.questions import Call
from toolsearch.downstream.roles import Caller, ServerFailure
from toolsearch.downstream.rounds import exchange
from toolsearch.downstream.session import ServerSession
from toolsearch.downstream.supervisor import Supervisor
from toolsearch.protocol.messages import Json, RpcError, Undelivered

MAX_ACTIVE = 64
MAX_WAITING = 256


class Connection:
    """The queue of one identity's requests to one server."""

    def __init__(self, supervisor: Supervisor) -> None:
        self.supervisor = supervisor
        self._slots = asyncio.Semaphore(MAX_ACTIVE)
        self._requests = 0

    @property
    def idle_seconds(self) -> float:
        busy = self._requests or self.supervisor.watchers or self.supervisor.starting
        return 0 if busy else time.monotonic() - self.supervisor.last_used

    async def request(
        self, method: str, params: Json, caller: Caller, check: Callable[[], Json] = dict
    ) -> Json:
        """The server's result. Raises its own `RpcError`, or `ServerFailure`.

        `check` runs just before sending, when the server is up and its listing fresh. It returns
        the tool's definition, or raises to stop the call.
        """
        name, limit = self.supervisor.server.name, self.supervisor.server.timeout_seconds
        with self._queued():
            await self.supervisor.ready(caller.modern)
            try:
                async with asyncio.timeout(limit), self._slots:
                    return await self._send(method, params, caller, check)
            except TimeoutError:
                raise ServerFailure(
                    f'The call to server "{name}" timed out after {limit:g} s (its timeout). '
                    "The server was told to stop; the outcome is unknown."
                ) from None

    async def subscribe(self, uri: str, modern: bool, callback: Callable[[Json], None]) -> None:
        supervisor = self.supervisor
        with self._queued():
            session = await supervisor.ready(modern)
            session.used = True
            supervisor.watchers.setdefault(uri, []).append(callback)
            try:
                refused = await asyncio.wait_for(supervisor.follow(), session.server.start_seconds)
                if uri in refused:
                    raise refused[uri]
            except BaseException as error:
                self.unsubscribe(uri, callback)
                if isinstance(error, TimeoutError | Undelivered):
                    said = supervisor.describe("did not subscribe", error, session.log)
                    raise ServerFailure(said) from None
                raise

    def unsubscribe(self, uri: str, callback: Callable[[Json], None]) -> None:
        watchers = self.supervisor.watchers
        if callback in watchers.get(uri, ()):
            watchers[uri].remove(callback)
            if not watchers[uri]:
                del watchers[uri]
                self.supervisor.tasks.start(self.supervisor.follow())

    async def _send(
        self, method: str, params: Json, caller: Caller, check: Callable[[], Json]
    ) -> Json:
        supervisor, may_retry = self.supervisor, True
        while True:
            session = await supervisor.ready(caller.modern)
            try:
                with session.in_use():
                    if supervisor.server.hold_changes:
                        await self._await_listing()
                    result = await self._converse(session, method, params, caller, check())
            except Undelivered as error:
                # Only what certainly never arrived is sent again.
                if not error.sent and may_retry and not session.alive:
                    may_retry = False
                    continue
                what = "gave no answer" if error.sent else "did not take the call"
                said = supervisor.describe(what, error, session.log)
                if error.sent:
                    said = f"The outcome is unknown, and the call was not sent again. {said}"
                raise ServerFailure(said) from None
            except RpcError:
                supervisor.backoff.reset()
                raise
            supervisor.backoff.reset()
            return result

    async def _await_listing(self) -> None:
        """A changed list must be read before the call is checked against what was approved."""
        server, listing = self.supervisor.server, self.supervisor.listing
        if listing and (await asyncio.wait(listing, timeout=server.start_seconds))[1]:
            raise ServerFailure(
                f'Server "{server.name}" keeps changing its lists, so its tools cannot be checked '
                "against what was approved. The call was not sent."
            )

    async def _converse(
        self, session: ServerSession, method: str, params: Json, caller: Caller, tool: Json
    ) -> Json:
        server = self.supervisor.server
        try:
            async with asyncio.timeout(server.stall_seconds) as stall:
                call = Call(caller, stall, server.stall_seconds)
                try:
                    return await exchange(session, method, params, call, tool)
                except Undelivered as error:
                    raise Undelivered(str(error), sent=error.sent or call.begun) from None
                finally:
                    call.over = True
        except TimeoutError:
            raise ServerFailure(
                f'The call to server "{server.name}" timed out: no answer and no progress for '
                f"{server.stall_seconds:g} s (stallSeconds). The server was told to stop; "
                "the outcome is unknown."
            ) from None

    @contextlib.contextmanager
    def _queued(self) -> Iterator[None]:
        if self._requests >= MAX_ACTIVE + MAX_WAITING:
            raise ServerFailure(
                f'Server "{self.supervisor.server.name}" is busy: its queue is at the limit of '
                f"{MAX_ACTIVE + MAX_WAITING} calls. This one was not sent; try again later."
            )
        self._requests += 1
        try:
            yield
        finally:
            self._requests -= 1
            self.supervisor.last_used = time.monotonic()
