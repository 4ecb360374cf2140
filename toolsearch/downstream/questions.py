"""Carries a legacy server's questions (elicitation, sampling, roots) to the client they are for."""

import asyncio
import contextlib
from collections.abc import Iterator

from toolsearch.downstream.calls import Call, Calls
from toolsearch.downstream.roles import AskElsewhere, Caller, Host
from toolsearch.protocol.eras import QUESTIONS
from toolsearch.protocol.messages import INVALID_REQUEST, METHOD_NOT_FOUND, Json, RpcError
from toolsearch.protocol.peer import Incoming

_MAX_OPEN_URLS = 256
_ROOTS_SECONDS = 2
_DIGEST_SECONDS = 0.05
"""Nothing says when a server has applied its roots, and the first call depends on them."""


class Questions:
    def __init__(self, calls: Calls, host: Host) -> None:
        self._calls, self._host = calls, host
        self._held: list[asyncio.Future[Call]] = []
        self._roots: set[asyncio.Task[Json]] = set()
        self._roots_given_at = 0.0
        self._open_urls: dict[str, tuple[Caller, asyncio.Event]] = {}
        self.roots_missed = False
        """The server gave up on its request for roots before a client could be asked."""

    async def answer(self, incoming: Incoming) -> Json:
        if incoming.method == "ping":
            return {}
        if incoming.method not in QUESTIONS:
            raise RpcError(METHOD_NOT_FOUND, "Method not found", incoming.method)
        if incoming.method != "roots/list":
            return await self._ask(incoming)
        asking = asyncio.create_task(self._ask(incoming))
        self._roots.add(asking)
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
            self._roots.discard(asking)
            self._roots_given_at = asyncio.get_running_loop().time()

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
        """Before a call goes out: lets it carry held questions, and lets roots arrive first."""
        carried, self._held = [held for held in self._held if not held.done()], []
        for held in carried:
            held.set_result(call)
        if self._roots:
            await asyncio.wait(self._roots, timeout=None if carried else _ROOTS_SECONDS)
        remaining = self._roots_given_at + _DIGEST_SECONDS - asyncio.get_running_loop().time()
        if remaining > 0:
            await asyncio.sleep(remaining)

    def expect_completion(self, question: Json, caller: Caller) -> asyncio.Event:
        """Remembers who was sent to a URL, since the server may say when that is done."""
        done = asyncio.Event()
        if isinstance(key := question.get("elicitationId"), str):
            self._open_urls[key] = (caller, done)
            if len(self._open_urls) > _MAX_OPEN_URLS:
                del self._open_urls[next(iter(self._open_urls))]
        return done

    def completed(self, incoming: Incoming) -> None:
        if (key := str(incoming.params.get("elicitationId"))) in self._open_urls:
            caller, done = self._open_urls.pop(key)
            caller.notify(incoming.method, incoming.params)
            done.set()

    async def _ask(self, incoming: Incoming, client: object = None) -> Json:
        """`client` is the question's owner, where that was settled on an earlier try."""
        call, sole = self._calls.owner(incoming.related), self._host.sole
        if call is not None and client not in (None, call.caller.client):
            call = None
        if call is None and sole is not None and sole.modern:
            # A modern client can be asked only during a request of its own.
            held: asyncio.Future[Call] = asyncio.get_running_loop().create_future()
            self._held = [*(other for other in self._held if not other.done()), held]
            call = await held
        caller = call.caller if call else sole
        if caller is None:
            raise RpcError(
                INVALID_REQUEST,
                "Refused by toolsearch: it cannot tell which client this question is for. Either "
                "no call is under way, or another client's call is, perhaps waiting for an answer.",
            )
        self.expect_completion(incoming.params, caller)
        if call is None:
            return await caller.ask(incoming.method, incoming.params)
        call.carrying += 1
        try:
            with call.waiting_for_the_user(), self._calls.waiting_for_the_user(incoming.related):
                return await caller.ask(incoming.method, incoming.params)
        except AskElsewhere:
            return await self._ask(incoming, call.caller.client)
        finally:
            call.carrying -= 1
