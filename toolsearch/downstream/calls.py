"""The calls under way on one session, and whose they are."""

import asyncio
import contextlib
import time
from collections.abc import Iterator

from toolsearch.downstream.roles import Caller
from toolsearch.protocol.messages import RequestId

_ECHO_SECONDS = 30
"""How long a server may still speak of a call that was cancelled or timed out."""


class Call:
    """One request on behalf of a client. It may take several rounds with the server."""

    def __init__(self, caller: Caller, stall: asyncio.Timeout, stall_seconds: float) -> None:
        self.caller = caller
        self._stall, self._stall_seconds = stall, stall_seconds
        self._questions = 0
        self.carrying = 0
        """Questions that the client was asked in this call's name."""
        self.over = False
        self.begun = False
        """The server has answered a round of it, so it may have acted."""

    def progressed(self) -> None:
        if not self.over and not self._stall.expired():
            now = asyncio.get_running_loop().time()
            self._stall.reschedule(None if self._questions else now + self._stall_seconds)

    @contextlib.contextmanager
    def waiting_for_the_user(self) -> Iterator[None]:
        """A person may take their time without the server counting as stalled."""
        self._questions += 1
        self.progressed()
        try:
            yield
        finally:
            self._questions -= 1
            self.progressed()


class Calls:
    """By the id of the request that is out, which is also its progress token."""

    def __init__(self) -> None:
        self.active: dict[RequestId, Call] = {}
        self._abandoned: dict[object, float] = {}

    @contextlib.contextmanager
    def out(self, request_id: RequestId, call: Call) -> Iterator[None]:
        self.active[request_id] = call
        try:
            yield
        except asyncio.CancelledError:
            self._recently_abandoned()[call.caller.client] = time.monotonic()
            raise
        finally:
            del self.active[request_id]

    def owner(self, related: RequestId | None) -> Call | None:
        """The call that a server's message belongs to, or None if that would be a guess.

        A legacy server on stdio names no call, so all candidates must come from one client.
        """
        if related is not None:
            return self.active.get(related)
        clients = {call.caller.client for call in self.active.values()}
        if len(clients | self._recently_abandoned().keys()) != 1 or not clients:
            return None
        # A call that is already parked on a question would show the next one only later.
        return min(reversed(self.active.values()), key=lambda call: call.carrying)

    @contextlib.contextmanager
    def waiting_for_the_user(self, related: RequestId | None) -> Iterator[None]:
        """For every call that a question may belong to."""
        with contextlib.ExitStack() as waiting:
            for key, call in self.active.items():
                if related in (None, key):
                    waiting.enter_context(call.waiting_for_the_user())
            yield

    def _recently_abandoned(self) -> dict[object, float]:
        horizon = time.monotonic() - _ECHO_SECONDS
        self._abandoned = {client: at for client, at in self._abandoned.items() if at > horizon}
        return self._abandoned
