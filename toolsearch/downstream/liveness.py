"""Tells a server that is stuck from one that is busy, when a request has gone unanswered.

A server with one thread answers no ping while it writes. Ending it then would leave half a write,
so a process that has read a call is left to finish it.
"""

import asyncio
import contextlib
from typing import Protocol

from toolsearch.catalog.text import one_line
from toolsearch.downstream.server_requests import Call, ServerRequests
from toolsearch.downstream.tasks import Tasks
from toolsearch.downstream.timing import Deadline
from toolsearch.protocol.messages import RpcError, Undelivered
from toolsearch.protocol.peer import Peer

PING_SECONDS = 5
FINISH_SECONDS = 30 * 60
_BUSY_SECONDS = 1.5
"""How long a new call waits to hear that a server is through with one that has timed out."""


class Pinged(contextlib.AbstractContextManager[None, None], Protocol):
    """What this needs of a session. Inside its `with` block, the session is not closed."""

    peer: Peer
    server_requests: ServerRequests
    tasks: Tasks

    @property
    def alive(self) -> bool: ...

    @property
    def remote(self) -> bool: ...

    async def ping(self) -> object: ...

    async def request(self, method: str) -> object: ...

    def lost(self, cause: str) -> None: ...


class Liveness:
    """One session's pings, and the call that its process may still be working on."""

    def __init__(self, session: Pinged) -> None:
        self._session, self._peer = session, session.peer
        self._checks: dict[float, asyncio.Task[None]] = {}
        """Those under way, by the time that each allows."""
        self._ping: asyncio.Task[None] | None = None
        self._ping_id = 0
        self.finishing: asyncio.Task[None] | None = None
        """Ends when the process is through with the calls that nobody waits for any more."""
        self._unfinished: Call | None = None
        """The process has read it, nobody waits for it any more, and no answer has come since."""
        self._silent_at: int | None = None
        """`peer.heard` when the process was found silent over that call."""

    def check(self, seconds: float = PING_SECONDS) -> None:
        """Pings the server. If it stays silent, and has no call to finish, the session ends."""
        if seconds not in self._checks and self._session.alive:
            self._checks[seconds] = self._session.tasks.start(self._check(seconds))

    def abandoned(self, call: Call) -> None:
        """A call that the server has read was cancelled, or has timed out."""
        if self._session.remote or not self._session.alive:
            return
        self._send_ping()  # Only the answer to a later request shows that the call is over.
        if self._unfinished is None:
            self._unfinished, in_use = call, contextlib.ExitStack()
            in_use.enter_context(self._session)
            self.finishing = self._session.tasks.start(self._let_finish(in_use))

    def answered(self, request_id: int) -> None:
        """An answer to a later request says as much as the ping, which some servers ignore."""
        if self._ping is not None and request_id > self._ping_id:
            self._ping.cancel()

    async def admit(self, call: Call) -> None:
        """A server that may be stuck is sent nothing that it could run when it wakes."""
        check = self._checks.get(PING_SECONDS)
        if check and not self._is_busy:
            await asyncio.wait([check], timeout=_BUSY_SECONDS if self._unfinished else None)
            if not self._session.alive:
                raise Undelivered("it has stopped answering", sent=False)
        if self._unfinished and (self._is_busy or (check and not check.done())):
            raise _busy_with(self._unfinished, call)

    @property
    def _is_busy(self) -> bool:
        return self._silent_at == self._peer.heard

    def _send_ping(self) -> asyncio.Task[None]:
        async def ping() -> None:
            with contextlib.suppress(RpcError, Undelivered):
                await self._session.ping()

        self._ping, self._ping_id = self._session.tasks.start(ping()), self._peer.new_id()
        return self._ping

    async def _answers_within(self, seconds: float) -> bool:
        # `abandoned` has just sent one, which may have its answer already.
        ping = self._ping if self._ping and self._unfinished else self._send_ping()
        try:
            async with Deadline(seconds):
                while not ping.done():
                    await asyncio.wait([ping])
                    ping = self._ping or ping
        except TimeoutError:
            return False
        return True

    async def _check(self, seconds: float) -> None:
        heard = self._peer.heard
        try:
            # A server that waits for the user's answer may do nothing else meanwhile.
            if not (await self._answers_within(seconds) or self._peer.handling):
                self._judge(seconds, silent=self._peer.heard == heard)
        finally:
            del self._checks[seconds]

    def _judge(self, seconds: float, *, silent: bool) -> None:
        session, calls = self._session, self._session.server_requests.calls
        # One that has reported progress is busy, until that call stalls too.
        if not silent or any(call.reports_progress for call in calls.values()):
            return
        cause = f"it answered neither a call nor, within {seconds:g} s, a ping"
        if session.remote:  # Its other calls have connections of their own, and may yet end well.
            session.lost(cause)
            return
        unread = {key: call for key, call in calls.items() if call.take_back()}
        working = self._unfinished or next((c for k, c in calls.items() if k not in unread), None)
        if working is None:
            self._peer.close(cause, recorded=cause)
            return
        if self._unfinished:
            self._silent_at = self._peer.heard
            session.tasks.start(self._ask_otherwise())
        for key, call in unread.items():
            self._peer.fail(key, _busy_with(working, call))

    async def _ask_otherwise(self) -> None:
        """A server that is well, and only ignores pings, must not be taken for a busy one."""
        request_id = self._peer.new_id()
        with contextlib.suppress(RpcError):
            await self._session.request("tools/list")
        self.answered(request_id)

    async def _let_finish(self, in_use: contextlib.ExitStack) -> None:
        with in_use:
            try:
                if not await self._answers_within(FINISH_SECONDS) and self._is_busy:
                    minutes = f"{FINISH_SECONDS / 60:g} minutes"
                    cause = f"it has not finished a call that it read {minutes} ago"
                    self._peer.close(cause, recorded=cause)
            finally:
                self._unfinished = self._silent_at = None


def _busy_with(working: Call, refused: Call) -> Undelivered:
    is_own = working.caller.identity == refused.caller.identity
    which = f" ({one_line(str(working.name))})" if is_own else ""
    return Undelivered(
        f"it is still working on an earlier call{which}, and is left to finish that. "
        "Try again later",
        sent=False,
    )
