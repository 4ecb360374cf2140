"""Carries a legacy server's own requests (elicitation, sampling, roots) to the right client."""

import asyncio
import contextlib
import math
import time
from collections.abc import Iterator

from cachetools import FIFOCache, TTLCache
from msgspec.structs import replace

from toolsearch.downstream.interfaces import AskElsewhere, Caller, ProxyCallbacks, Unanswered
from toolsearch.downstream.timing import Deadline
from toolsearch.protocol.eras import SERVER_REQUESTS
from toolsearch.protocol.messages import (
    INTERNAL_ERROR,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    Json,
    RequestId,
    RpcError,
)
from toolsearch.protocol.peer import Delivery, Incoming

ANSWER_SECONDS = 900
"""How long a server request waits for its answer."""
_MAX_OPEN = 1000
_MAX_OPEN_URLS = 256
_SIBLING_SECONDS = 2
"""A request that follows another this soon was sent together with it."""
_ECHO_SECONDS = 30
"""How long a server may still speak of a call that was cancelled or timed out."""
_ROOTS_SECONDS = 2
_APPLY_ROOTS_SECONDS = 0.05
"""Nothing says when a server has applied its roots, and the first call depends on them."""


class Call:
    """One request on behalf of a client. It may take several rounds with the server."""

    def __init__(self, caller: Caller, name: str) -> None:
        self.caller, self.name = caller, name
        self.rounds: list[Delivery] = []
        self.stall = Deadline(None)
        self.slots: asyncio.Semaphore | None = None
        """Set while it counts among its server's calls under way."""
        self.carrying, self.asked_at = 0, 0.0
        """How many open server requests this call carries to its client, and when the last came."""
        self.deserted = False
        """Its client has left a server request unanswered."""
        self.reports_progress = False
        self._waits = 0

    @property
    def sent(self) -> bool:
        """Whether the server may have acted on it."""
        return any(delivery.sent for delivery in self.rounds)

    def take_back(self) -> bool:
        """Withdraws the request that is out. Returns whether the server had not read it."""
        if withdraw := self.rounds[-1].withdraw:
            withdraw()
        return not self.rounds[-1].sent

    def leave_slot(self) -> None:
        if self.slots is not None:
            self.slots.release()
            self.slots = None

    def progressed(self) -> None:
        (self.stall.pause if self._waits else self.stall.restart)()

    @contextlib.contextmanager
    def waiting_for_the_user(self) -> Iterator[None]:
        """A person may take their time without the server counting as stalled."""
        self._waits += 1
        self.progressed()
        try:
            yield
        finally:
            self._waits -= 1
            self.progressed()


class ServerRequests:
    """The calls under way on one session, and the server's requests to their clients."""

    def __init__(self, proxy: ProxyCallbacks, server: str) -> None:
        self._proxy, self._server = proxy, server
        self.calls: dict[RequestId, Call] = {}
        """By the id of the request that is out, which is also its progress token."""
        self.identities: set[str] = set()
        """All who have ever called."""
        self._cancelled: TTLCache[object, None] = TTLCache(math.inf, _ECHO_SECONDS)
        """The client of each call that was cancelled lately."""
        self._open = 0
        self._held: list[asyncio.Future[Call]] = []
        self._roots: dict[asyncio.Task[Json], float] = {}
        """The open requests for roots, and until when calls wait for each."""
        self._roots_given_at = 0.0
        self._open_urls: FIFOCache[str, tuple[Caller, asyncio.Event]] = FIFOCache(_MAX_OPEN_URLS)
        self.roots_missed = False
        """The server gave up on its request for roots before a client could be asked."""

    def cancelled(self, call: Call) -> None:
        """Remembers a call that ended with no answer, since it may be running still, and ask."""
        # A modern HTTP request is a client of its own, so its user's next one would be refused.
        sessionless = call.caller.modern and not self._proxy.only_client
        if self._proxy.has_sessions or not (call.carrying or call.deserted or sessionless):
            self._cancelled[call.caller.client] = None

    def signed(self, method: object, params: Json) -> Json:
        """An elicitation, with the name of the server that asks."""
        message = params.get("message") if method == "elicitation/create" else None
        if isinstance(message, str) and self._proxy.names_servers:
            return {**params, "message": f'Server "{self._server}" asks: {message}'}
        return params

    def owner(self, related: RequestId | None) -> Call | None:
        """The call that a server's message belongs to, or None if that would be a guess.

        A legacy server on stdio names no call, and may speak of one long after its end. So it
        must have served one identity only. A call that waits on a server request is taken to be
        silent, since it may have been abandoned. The rest must come from one client.
        """
        if related is not None:
            return self.calls.get(related)
        if not (calls := list(self.calls.values())) or len(self.identities) > 1:
            return None
        last_asked = max(calls, key=lambda call: call.asked_at)
        siblings = [last_asked] if time.monotonic() - last_asked.asked_at < _SIBLING_SECONDS else []
        if not self._proxy.has_sessions:  # There, a call ends when its client leaves.
            calls = [call for call in calls if not call.carrying] or siblings or calls
        if len({call.caller.client for call in calls} | {*self._cancelled}) > 1:
            return None
        # A call that is already suspended on a request would show the next one only later.
        return min(reversed(calls), key=lambda call: call.carrying)

    async def answer(self, incoming: Incoming) -> Json:
        if incoming.method == "ping":
            return {}
        if incoming.method not in SERVER_REQUESTS:
            raise RpcError(METHOD_NOT_FOUND, "Method not found", incoming.method)
        if self._open >= _MAX_OPEN:
            raise RpcError(INVALID_REQUEST, f"The limit is {_MAX_OPEN:,} open questions.")
        self._open += 1
        incoming = replace(incoming, params=self.signed(incoming.method, incoming.params))
        try:
            async with Deadline(ANSWER_SECONDS):
                roots = incoming.method == "roots/list"
                return await (self._ask_for_roots if roots else self._ask)(incoming)
        except TimeoutError:
            raise RpcError(INTERNAL_ERROR, "The client gave no answer in time.") from None
        finally:
            self._open -= 1

    async def _ask_for_roots(self, incoming: Incoming) -> Json:
        asking = asyncio.create_task(self._ask(incoming))
        self._roots[asking] = time.monotonic() + _ROOTS_SECONDS
        try:
            await asyncio.wait([asking])
            if not asking.cancelled():
                return asking.result()
            self.roots_missed = True
            return {"roots": []}
        except asyncio.CancelledError:
            self.roots_missed = True
            raise
        finally:
            asking.cancel()
            del self._roots[asking]
            self._roots_given_at = time.monotonic()

    @contextlib.contextmanager
    def not_blocking(self) -> Iterator[None]:
        """For a listing, which may be waiting for roots that the client can give only after it.

        The server then gets none, and is told before the next call that they have changed.
        """

        async def give_up() -> None:
            while True:
                await asyncio.sleep(_ROOTS_SECONDS)
                for asking in self._roots:
                    asking.cancel()

        watching = asyncio.create_task(give_up())
        try:
            yield
        finally:
            watching.cancel()

    async def settle(self, call: Call) -> None:
        """Before a call goes out, gives it the held requests and waits for the roots."""
        carried = False
        while self._held:
            if not (held := self._held.pop(0)).done():
                held.set_result(call)
                carried = True
        if self._roots:
            # One that its client has left unanswered must not hold up every later call.
            left = max(self._roots.values()) - time.monotonic()
            await asyncio.wait(self._roots, timeout=None if carried else max(left, 0))
        remaining = self._roots_given_at + _APPLY_ROOTS_SECONDS - time.monotonic()
        if remaining > 0:
            await asyncio.sleep(remaining)

    def expect_completion(self, params: Json, caller: Caller) -> asyncio.Event:
        """Remembers who was sent to a URL, since the server may say when that is done."""
        done = asyncio.Event()
        if isinstance(key := params.get("elicitationId"), str):
            self._open_urls[key] = (caller, done)
        return done

    def completed(self, incoming: Incoming) -> None:
        if (key := str(incoming.params.get("elicitationId"))) in self._open_urls:
            caller, done = self._open_urls.pop(key)
            caller.notify(incoming.method, incoming.params)
            done.set()

    async def _ask(self, incoming: Incoming, client: object = None) -> Json:
        """`client` is the request's owner, where that was settled on an earlier try."""
        call, only_client = self.owner(incoming.related), self._proxy.only_client
        if call is not None and client not in (None, call.caller.client):
            call = None
        if call is None and only_client is not None and only_client.modern:
            # A modern client can be asked only during a request of its own.
            held: asyncio.Future[Call] = asyncio.get_running_loop().create_future()
            self._held = [*(other for other in self._held if not other.done()), held]
            call = await held
        caller = call.caller if call else only_client
        if caller is None:
            raise RpcError(
                INVALID_REQUEST,
                "Refused by toolsearch: it cannot tell which client this question is for. Either "
                "no call is under way, or the server has had another client's calls too.",
            )
        self.expect_completion(incoming.params, caller)
        if call is None:
            return await caller.ask(incoming.method, incoming.params)
        call.carrying, call.asked_at = call.carrying + 1, time.monotonic()
        call.leave_slot()
        try:
            with contextlib.ExitStack() as waiting:
                # The request may belong to any of these, so none of them counts as stalled.
                others = [c for key, c in self.calls.items() if incoming.related in (None, key)]
                for candidate in (call, *others):
                    waiting.enter_context(candidate.waiting_for_the_user())
                return await caller.ask(incoming.method, incoming.params)
        except Unanswered:
            call.deserted = True
            raise
        except AskElsewhere:
            return await self._ask(incoming, call.caller.client)
        finally:
            call.carrying -= 1
