"""Accepts the windows' links, and ends when there is nothing left to hold."""

import asyncio
import contextlib
import json
import os
import secrets
import socket
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from toolsearch.files import write_atomically
from toolsearch.host.links import Link, Use
from toolsearch.host.models import Models
from toolsearch.protocol.messages import Json
from toolsearch.serve.process import allow_more_files, stop_event
from toolsearch.sharing.address import Address, address_file, read_address
from toolsearch.sharing.link import BEAT_SECONDS, GONE
from toolsearch.version import VERSION

if TYPE_CHECKING:
    from toolsearch.host.servers import SharedServers

_IDLE_SECONDS = 3
"""For the window that has started the host to arrive, or one that restarts to come back."""


class Host:
    """One run of the host."""

    def __init__(self, state: str) -> None:
        self._state = state
        self._links: set[Link] = set()
        self._models = Models()
        self._holders: list[Models | SharedServers] = [self._models]
        self._needed_at, self._is_ending = time.monotonic(), False

    async def serve(self, on_ready: Callable[[], None]) -> None:
        allow_more_files()
        stop, path = stop_event(), Path(address_file(self._state))
        listener = socket.create_server(("127.0.0.1", 0))
        address = Address(listener.getsockname()[1], secrets.token_hex(32), secrets.token_hex(32))
        server = await asyncio.get_running_loop().create_server(
            lambda: Link(address, self._admit, self._begin), sock=listener
        )
        write_atomically(path, json.dumps(address._asdict()).encode(), private=True, sync=False)
        on_ready()
        while not stop.is_set() and self._is_needed():
            for link in self._links:
                link.beat()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), BEAT_SECONDS)
        self._is_ending = True
        server.close()
        if read_address(self._state) == address:  # After the folder was deleted, it is another's.
            with contextlib.suppress(PermissionError):  # On Windows, while a window reads it.
                path.unlink()
        for link in self._links:
            link.hang_up(GONE)
        for holder in self._holders:
            await holder.close()

    @cached_property
    def _servers(self) -> "SharedServers":
        from toolsearch.host.servers import SharedServers  # Most hosts hold only the model.

        self._holders.append(servers := SharedServers(self._state))
        return servers

    def _is_needed(self) -> bool:
        self._links = {link for link in self._links if link.is_open}
        in_use = any(link.is_in_use for link in self._links)
        if in_use or any(holder.is_busy for holder in self._holders):
            self._needed_at = time.monotonic()
        # A window that has been greeted relies on the host, before it has said what it wants.
        return bool(self._links) or time.monotonic() - self._needed_at < _IDLE_SECONDS

    def _admit(self, link: Link) -> bool:
        """A window that is turned away starts the next host."""
        if not self._is_ending:
            self._links.add(link)
        return not self._is_ending

    def _begin(self, link: Link, request: Json) -> Use | None:
        if request["use"] == "status":
            held = {key: value for each in self._holders for key, value in each.status().items()}
            link.send({"pid": os.getpid(), "version": VERSION, "servers": [], **held})
            return None
        return (self._models if request["use"] == "model" else self._servers).join(link, request)
