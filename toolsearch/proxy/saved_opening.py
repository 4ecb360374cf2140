"""The answers to a client's first requests, saved so that they need not wait for the catalog."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import msgspec
from msgspec.structs import replace

from toolsearch.deferral.view import Audience, View
from toolsearch.index import derived
from toolsearch.protocol.messages import Json, encode
from toolsearch.protocol.numbers import read_float
from toolsearch.proxy.config_watch import may_be_edited
from toolsearch.proxy.core import ProxyCore
from toolsearch.proxy.snapshot import Snapshot
from toolsearch.store.database import StoreError
from toolsearch.store.store import APPROVALS
from toolsearch.version import VERSION

WORTH_SAVING = 2000
"""Fewer tools are loaded in a few milliseconds."""


class Opening(msgspec.Struct, frozen=True):
    """All that a client learns of a view from the handshake and `tools/list`."""

    listed: tuple[Json, ...]
    instructions: str
    resident_instructions: Mapping[str, str]

    @classmethod
    def of(cls, view: View) -> Self:
        return cls(view.listed, view.instructions, view.resident_instructions)


class OpeningFile:
    """Its name is a hash of all that the opening depends on. It blocks, so it is for a thread."""

    def __init__(self, core: ProxyCore, audience: Audience) -> None:
        """The core must know the client's capabilities, by which listings are kept."""
        self._config, self._store, self._audience = core.config, core.storage.store, audience
        self._keys = [core.listings.key(server) for server in core.config.servers.values()]
        self._path = self._place()
        self.saved: Opening | None = None
        if self._path and derived.is_intact(self._path):
            with contextlib.suppress(OSError, msgspec.DecodeError):
                text = self._path.read_bytes()[: -derived.CHECKSUM_BYTES]
                self.saved = msgspec.json.Decoder(Opening, float_hook=read_float).decode(text)
                derived.note_use(self._path)

    def update(self, first: Snapshot) -> None:
        if not self._path or first.config is not self._config or first.unlisted:
            return
        view = first.view(self._audience)
        large = view.deferred and len(view.tools) >= WORTH_SAVING
        is_due = (large or self.saved) and (opening := Opening.of(view)) != self.saved
        if is_due and self._place() == self._path:  # Or another proxy has saved a change meanwhile.
            derived.write(self._path, encode(opening))

    def _place(self) -> Path | None:
        config, store = self._config, self._store
        settings, servers, folder = config.settings, config.servers.values(), store.database.folder
        if not folder or settings.role != "gateway" or settings.skills or may_be_edited(config):
            return None
        try:
            listings = store.listings_digest(self._keys)
            holds = any(server.hold_changes for server in servers)
            approvals = store.revisions().get(APPROVALS) if holds else None
        except StoreError:
            return None
        if listings is None:
            return None
        # What a server's process inherits differs from start to start, and shows in no view.
        entries = [replace(server, environment=None, private=None) for server in servers]
        inputs = (VERSION, settings, entries, self._audience, listings, approvals)
        plain = msgspec.to_builtins(inputs, enc_hook=str, order="deterministic")
        return folder / f"{store.digest(plain)}.opening"
