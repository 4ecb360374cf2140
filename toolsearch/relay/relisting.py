"""Reads a running server's lists again, and tells the client of those that have changed."""

from __future__ import annotations

import contextlib
import time

from toolsearch.relay.lists import Lists
from toolsearch.relay.subscriptions import Streams
from toolsearch.relay.wire import SUBSCRIPTION_KEY, Failure, Request, line_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from toolsearch.relay.session import Session

_LIST_SECONDS = 10
"""For a running server's tools, which a call waits for."""
_PAUSE_SECONDS = 0.05
"""A server that announces changes without end must not keep the relay busy."""


class Relisting:
    """Only the relay's worker reads a list. Any thread may call `is_newly_due`."""

    def __init__(self, lists: Lists, streams: Streams, send: Callable[[bytes], None]) -> None:
        self._lists, self._streams, self._send = lists, streams, send
        self._is_due = False

    def is_newly_due(self, *kinds: str) -> bool:
        """Marks these lists as outdated. If it returns True, `catch_up` must be scheduled."""
        self._lists.outdated.update(kinds)
        was_due, self._is_due = self._is_due, True
        return not was_due

    def catch_up(self, session: Session | None, start_seconds: float) -> None:
        self._is_due, hello = False, self._lists.hello
        # A legacy server may not be asked before the client's `initialized`.
        if session and hello and (hello.modern or session.is_initialized):
            self.try_to_read(session, start_seconds)
            if self._lists.outdated:
                time.sleep(_PAUSE_SECONDS)

    def try_to_read(self, session: Session, start_seconds: float) -> None:
        """A list that cannot be read keeps its last good state."""
        if self._lists.hello and self._lists.outdated:
            seconds = _LIST_SECONDS if self._lists.listing else start_seconds
            with contextlib.suppress(Failure, TimeoutError):
                self.read(session, self._lists.hello, time.monotonic() + seconds)

    def read(self, session: Session, hello: Request, deadline: float) -> None:
        """Raises `Failure` or `TimeoutError`."""
        for kind in self._lists.read(session, hello, deadline):
            method = f"notifications/{kind}/list_changed"
            if not hello.modern:
                self._send(line_of(method=method))
            for key in self._streams.wanting(kind):
                self._send(line_of(method=method, params={"_meta": {SUBSCRIPTION_KEY: key}}))
