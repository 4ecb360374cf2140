"""Keeps what the relay knows of the server's handshake and lists: first saved, then live."""

from __future__ import annotations

import threading
import time

from toolsearch.protocol.plain import Json, object_at
from toolsearch.relay.guard import Guard
from toolsearch.relay.saved import Listing, SavedListings
from toolsearch.relay.wire import HANDSHAKES, Request, dumps, loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from toolsearch.relay.session import Session

KINDS = ("tools", "prompts", "resources")
_UNKNOWN_NAME_SECONDS = 2
"""Unknown names have the server listed at most once in this time."""


class Lists:
    """The listing for one client, and which of its lists must be read again."""

    def __init__(self, saved: SavedListings, guard: Guard) -> None:
        self._saved, self._guard = saved, guard
        self.hello: Request | None = None
        """The client's handshake, once it has been answered."""
        self.opening: Json = {}
        self.refusals: Json = {}
        self.listing: Listing | None = None
        self.swapping = threading.Lock()
        """Held while an answer is given from `listing`, so that no notice overtakes that answer."""
        self.outdated: set[str] = set()
        self.announced: set[str] = set()
        """The lists whose change the client has learnt of from the server."""
        self._read_at = 0.0

    def open(self, hello: Request) -> None:
        """Takes the saved listing that suits this client, if there is one."""
        listing = self._saved.find(hello.modern, hello.capabilities)
        opening = listing.opening_for(hello) if listing else None
        self.listing, self.opening = listing if opening else None, opening or {}
        self.hello = hello if opening or hello.method not in HANDSHAKES else None
        self.refusals |= listing.refusals if listing else {}

    def saved_refusal(self, probe: Request) -> Any:
        """The error that a legacy server has given to this `server/discover`, or None."""
        legacy = self._saved.find(False, probe.capabilities)
        return legacy.refusals.get(probe.version) if legacy else None

    def saved_opening(self) -> Json:
        """The saved lists may prove wrong, and the client must then heed the relay's notice."""
        able = object_at(self.opening, "capabilities")
        told = {k: {**object_at(able, k), "listChanged": True} for k in KINDS if k in able}
        return {**self.opening, "capabilities": able | told}

    def opened(self, hello: Request, result: Json) -> None:
        """For a handshake that the server itself has answered."""
        self.refusals.pop(hello.version, None)
        self.hello, self.opening, self.listing = hello, result, None
        self.outdated.update(KINDS)

    def forget(self) -> None:
        self._saved.forget(everywhere=True)

    def showed_news(self, request: Request, result: Json) -> bool:
        """Whether a page of tools that passes to the client differs from the listing."""
        page, known = result.get("tools"), self.listing and self.listing.lists.get(request.method)
        is_whole = not (request.params.get("cursor") or result.get("nextCursor"))
        return self._guard.showed(page) or (is_whole and dumps(page) != known)

    def must_read_before(self, call: Request) -> bool:
        """After a loss of state, only a tool that still only reads may run."""
        may_ask = time.monotonic() - self._read_at > _UNKNOWN_NAME_SECONDS
        if self._guard.has_lost_state or (may_ask and not self._guard.knows(call)):
            self.outdated.add("tools")
        return "tools" in self.outdated

    def read(self, session: Session, hello: Request, deadline: float) -> list[str]:
        """Reads the outdated lists and saves them. Returns the changes that the client lacks."""
        from toolsearch.relay.inventory import read_lists

        kinds = [kind for kind in KINDS if kind in self.outdated]
        self.outdated.difference_update(kinds)
        announced, self.announced = self.announced, set()
        self._read_at = time.monotonic()
        old = self.listing.lists if self.listing else {}
        able = object_at(self.opening, "capabilities")
        lists = read_lists(session, hello.envelope, able, kinds, old, deadline)
        if "tools" in kinds and "tools/list" in lists:
            self._guard.listed(loads(lists["tools/list"]))
        listing = Listing(hello.version, self.opening, lists)
        listing.refusals = {} if hello.modern else self.refusals
        self._saved.save(hello, listing)
        with self.swapping:
            self.listing = listing
        changed = {method.partition("/")[0] for method in old if old[method] != lists.get(method)}
        return sorted(changed - announced)
