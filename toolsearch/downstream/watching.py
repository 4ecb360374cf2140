"""Keeps a session subscribed to list changes and to the resources that clients watch."""

import asyncio
import contextlib
from collections.abc import Callable, Collection

from toolsearch.downstream.session import ServerSession
from toolsearch.downstream.timing import Backoff, Deadline
from toolsearch.protocol.eras import LISTS
from toolsearch.protocol.messages import Json, RpcError, Undelivered, object_at

_ACKNOWLEDGE_SECONDS = 2


class Watch:
    """One session's subscriptions: a request for each if legacy, one stream for all if modern."""

    def __init__(self, session: ServerSession, on_gap: Callable[[], object]) -> None:
        """`on_gap` is called when changes may have been missed."""
        self._session, self._on_gap = session, on_gap
        self._uris: frozenset[str] = frozenset()
        self._stream: asyncio.Task[None] | None = None
        self._acknowledged = asyncio.Event()
        self._reopened = self._has_worked = False
        self._turn = asyncio.Lock()

    async def follow(self, uris: Collection[str], *, afresh: bool = False) -> dict[str, RpcError]:
        """Subscribes to exactly `uris`, after any earlier change. Returns the refusals.

        `afresh` is for a server that may have dropped its subscriptions with a stream.
        """
        seconds = self._session.server.start_seconds
        try:
            async with Deadline(seconds), self._turn:
                if not self._session.handshake.modern:
                    return await self._subscribe(frozenset(uris), afresh)
                await self._listen(frozenset(uris))
                return {}
        except TimeoutError:
            # It may only be busy with a call, which has this long.
            self._session.liveness.check(self._session.server.stall_seconds)
            raise Undelivered(f"it gave no answer within {seconds:g} s (startSeconds)") from None

    def acknowledged(self) -> None:
        self._acknowledged.set()
        self._has_worked = True
        if self._reopened:
            self._reopened = False
            self._on_gap()

    def stop(self) -> None:
        if self._stream is not None:
            self._stream.cancel()

    async def _subscribe(self, wanted: frozenset[str], afresh: bool) -> dict[str, RpcError]:
        refused = {}
        for uri in self._uris - wanted:
            self._uris -= {uri}
            with contextlib.suppress(RpcError):
                await self._session.request("resources/unsubscribe", {"uri": uri})
        for uri in wanted if afresh else wanted - self._uris:
            try:
                await self._session.request("resources/subscribe", {"uri": uri})
                self._uris |= {uri}
            except RpcError as error:
                refused[uri] = error
        return refused

    async def _listen(self, uris: frozenset[str]) -> None:
        if self._stream is not None and uris == self._uris:
            return
        declared = self._session.handshake.capabilities
        wanted: Json = {
            f"{kind}ListChanged": True
            for kind in LISTS
            if object_at(declared, kind).get("listChanged")
        }
        if uris:
            wanted["resourceSubscriptions"] = sorted(uris)
        old, self._uris = self._stream, uris
        self._acknowledged.clear()
        self._stream = self._session.tasks.start(self._hold(wanted)) if wanted else None
        try:
            if wanted:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._acknowledged.wait(), _ACKNOWLEDGE_SECONDS)
        finally:
            # Only now, so that no change falls between the two streams.
            if old is not None:
                old.cancel()

    async def _hold(self, wanted: Json) -> None:
        retries = Backoff()
        while self._session.alive:
            try:
                await self._session.request("subscriptions/listen", {"notifications": wanted})
            except RpcError as error:
                # Once it has worked, a refusal is an outage: a gateway may answer 404 meanwhile.
                if not self._has_worked:
                    self._session.log.note(f"subscriptions/listen was refused: {error}")
                    self._acknowledged.set()
                    return
            except Undelivered:
                pass
            await retries.pause()
            self._reopened = True
