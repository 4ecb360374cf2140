"""Which definitions the user has accepted. A server's first listing counts as accepted."""

import json
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Struct

from toolsearch.catalog.blocks import Block
from toolsearch.catalog.listing import Listing
from toolsearch.catalog.tool import fingerprint
from toolsearch.config.settings import Config, ServerSettings
from toolsearch.errors import ToolsearchError
from toolsearch.proxy.snapshot import INSTRUCTIONS
from toolsearch.store.database import StoreError
from toolsearch.store.sqlite import SqliteDatabase
from toolsearch.store.store import Store


class Change(Struct, frozen=True):
    """A tool whose definition differs from the one that the user accepted."""

    server: str
    tool: str
    before: Any
    """None for a new tool."""
    after: Any
    """None for one that is gone."""

    @property
    def kind(self) -> str:
        return "removed" if self.after is None else "added" if self.before is None else "changed"

    @property
    def diff(self) -> list[str]:
        """The lines of a unified diff, without its two headers."""
        from difflib import unified_diff  # Not needed for the start.

        return list(unified_diff(_lines(self.before), _lines(self.after), lineterm=""))[2:]


def _lines(definition: Any) -> list[str]:
    if definition is None:
        return []
    return json.dumps(definition, indent=2, sort_keys=True, ensure_ascii=False).split("\n")


def definitions(listing: Listing) -> dict[str, Any]:
    return {INSTRUCTIONS: listing.instructions, **{tool["name"]: tool for tool in listing.tools}}


def changes(store: Store, server: ServerSettings) -> list[Change]:
    """In every saved listing, since a client's capabilities can bring out tools of their own."""
    launch = store.digest(server.launch)
    listings = store.all_listings(server.name, launch, personal=server.hold_changes)
    accepted = store.approved_fingerprints(server.name)
    current = {
        fingerprint(definition): (tool, definition)
        for listing in listings
        for tool, definition in definitions(listing).items()
    }
    if current.keys() == accepted:  # As for most servers, whose definitions need not be read.
        return []
    before = store.approved_definitions(server.name)
    present = {tool for tool, _ in current.values()}
    return [
        *(
            Change(server.name, tool, before.get(tool), definition)
            for mark, (tool, definition) in current.items()
            if mark not in accepted
        ),
        *(
            Change(server.name, t, d, None)
            for t, d in before.items()
            if listings and t not in present
        ),
    ]


def note_shown(store: Store, server: str, shown: list[Change]) -> None:
    store.save_shown(server, [fingerprint(change.after) for change in shown])


def approve(store: Store, server: ServerSettings) -> list[Change]:
    """Accepts the server's changes, unless there are more than the user was last shown."""
    found, shown = changes(store, server), store.shown(server.name)
    if shown is not None and any(
        c.after is not None and fingerprint(c.after) not in shown for c in found
    ):
        raise ToolsearchError(
            f'Server "{server.name}" has changed again since you last looked, so nothing was '
            "approved. Run `toolsearch changes` once more."
        )
    for change in found:
        if change.after is None:
            store.approve(server.name, {}, withdraw=[change.tool])
        else:
            store.approve(server.name, {change.tool: change.after})
    store.save_shown(server.name, [])
    return found


class Approvals:
    """The accepted fingerprints of the servers with `onChange: "hold"`. It uses the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._accepted: dict[str, set[str]] = {}
        self._listings: dict[str, Listing] = {}
        self._fingerprints: WeakKeyDictionary[Block, dict[str, str]] = WeakKeyDictionary()
        self.unread = False
        """The store could not say what a server's accepted definitions are, so all are held."""
        if isinstance(store.database, SqliteDatabase):
            store.database.after_loss = self._write_back

    def held(self, config: Config, listings: Mapping[str, Listing]) -> frozenset[tuple[str, str]]:
        held: set[tuple[str, str]] = set()
        self.unread = False
        for name, listing in listings.items():
            if config.servers[name].hold_changes:
                marks, self._listings[name] = self._marks(listing), listing
                try:
                    if name not in self._accepted:
                        saved = self._store.approved_fingerprints(name)
                        self._accepted[name] = saved or set(marks.values())
                except StoreError:
                    self.unread = True
                accepted = self._accepted.get(name, ())
                held.update((name, tool) for tool, mark in marks.items() if mark not in accepted)
        return frozenset(held)

    def reload(self) -> bool:
        """Whether anything changed."""
        before = dict(self._accepted)
        for name, accepted in before.items():
            self._accepted[name] = self._store.approved_fingerprints(name) or accepted
        return before != self._accepted

    def restore_if_lost(self) -> None:
        """Another process may have made an emptied database anew before this one noticed."""
        if not all(map(self._store.has_approvals, list(self._accepted))):
            self._write_back()

    def _write_back(self) -> None:
        """In a database that has lost its rows, a held tool would pass as a first listing."""
        for name, accepted in list(self._accepted.items()):
            listed = definitions(self._listings[name])
            saved = self._store.approved_fingerprints(name)
            kept = {tool: each for tool, each in listed.items() if fingerprint(each) in accepted}
            slipped = [t for t in listed.keys() - kept.keys() if fingerprint(listed[t]) in saved]
            if slipped or not saved:
                # Any row shows that there was a first listing, and empty instructions are harmless.
                self._store.approve(name, kept or {INSTRUCTIONS: ""}, withdraw=slipped)

    def _marks(self, listing: Listing) -> dict[str, str]:
        """The fingerprints of `definitions`. A block is unpacked for them only once."""
        marks = {INSTRUCTIONS: fingerprint(listing.instructions)}
        for block in listing.tools.blocks:
            if block not in self._fingerprints:
                self._fingerprints[block] = {tool["name"]: fingerprint(tool) for tool in block}
            marks |= self._fingerprints[block]
        return marks
