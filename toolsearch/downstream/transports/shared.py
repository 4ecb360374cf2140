"""A shared server, whose process belongs to the background host."""

import asyncio
import json
import os
import socket
from functools import partial
from typing import cast

from toolsearch.config.loops import ANCESTORS
from toolsearch.config.settings import ServerSettings
from toolsearch.downstream.interfaces import TransportUser
from toolsearch.protocol.lines import LineSplitter
from toolsearch.protocol.messages import TOO_LARGE, Json, RequestId, Undelivered, encode_unmended
from toolsearch.protocol.peer import Delivery, Route
from toolsearch.protocol.unparsed import decode_answer
from toolsearch.sharing.link import (
    BEAT_SECONDS,
    FAREWELL,
    GONE,
    SILENCE_SECONDS,
    SILENT,
    open_link,
    server_request,
)


async def link_to(server: ServerSettings, ancestors: str) -> "SharedTransport | None":
    """None where there can be no host."""
    environment = server.environment
    variables = {k: v for k, v in environment.variables.items() if server.inherits(k)}
    request = server_request(
        server.name,
        [environment.expand_home(server.command), *server.args],
        os.path.abspath(environment.folder / environment.expand_home(server.cwd or "")),
        {**variables, ANCESTORS: ancestors},
        dict(server.env),
        sorted(server.referred),
        server.protocol,
    )
    link = await asyncio.to_thread(open_link, str(environment.state_dir), request)
    return SharedTransport(link) if link else None


class SharedTransport(asyncio.Protocol):
    """A link to the host. It ends when the server dies, and when the host does or goes silent."""

    stale = needs_own_login = False

    def __init__(self, link: socket.socket) -> None:
        self._link = link
        self._lines = LineSplitter(
            self._on_line, lambda key: self._peer.fail(key, Undelivered(TOO_LARGE))
        )
        self._transport: asyncio.Transport | None = None
        self._reached: list[RequestId] | None = None
        """Where the host has said so, the only open requests that the server got before it died."""
        self._missed_beats = 0
        """Counted, not timed, since a window that was suspended itself has missed none."""

    async def open(self, user: TransportUser) -> None:
        self._peer = user.peer
        await asyncio.get_running_loop().create_connection(lambda: self, sock=self._link)

    def send(self, message: Json, route: Route) -> None:
        if self._transport and not self.stale:
            self._transport.write(encode_unmended(message) + b"\n")
            if route.delivery:
                route.delivery.withdraw = partial(self._withdraw, route.delivery, message["id"])
        elif route.delivery:
            route.delivery.sent = False

    async def close(self) -> None:
        self._end("it was stopped")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._listen_for_beats()

    def data_received(self, data: bytes) -> None:
        self._missed_beats = 0
        self._lines.feed(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._end(GONE)

    def _withdraw(self, delivery: Delivery, key: RequestId) -> None:
        delivery.sent = self._reached is None or key in self._reached

    def _listen_for_beats(self) -> None:
        if self._missed_beats * BEAT_SECONDS > SILENCE_SECONDS:
            self._end(SILENT)
        elif not self.stale:
            self._missed_beats += 1
            asyncio.get_running_loop().call_later(BEAT_SECONDS, self._listen_for_beats)

    def _on_line(self, line: bytes) -> None:
        if line.startswith(FAREWELL):
            said = json.loads(line.removeprefix(FAREWELL))
            self._reached = said["reached"]
            self._end(said["cause"], said["recorded"])
        else:
            message, whole = decode_answer(line)
            self._peer.feed(message, whole=whole)

    def _end(self, cause: str, recorded: str | None = None) -> None:
        self.stale = True
        self._peer.close(cause, recorded=cause if recorded is None else recorded)
        if self._transport:
            self._transport.abort()
