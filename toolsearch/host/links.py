"""The host's end of a link, whose form `sharing/link.py` describes."""

import asyncio
import hmac
import json
import time
from collections.abc import Callable
from typing import Protocol, cast

from toolsearch.protocol.lines import LineSplitter
from toolsearch.protocol.messages import TOO_LARGE, Json, RequestId, encode_unmended
from toolsearch.sharing.address import Address
from toolsearch.sharing.link import FAREWELL, GREETING_SECONDS, SILENCE_SECONDS, SILENT

_MAX_BACKLOG_BYTES = 8 * 2**20
"""Past this, a window that does not read gets no more logs and progress."""
_EXPENDABLE = ("notifications/message", "notifications/progress")


class Use(Protocol):
    """What a link is for."""

    def on_line(self, line: bytes) -> None: ...

    def on_close(self) -> None: ...


class Link(asyncio.Protocol):
    """Checks a window's key, reads its request, and then hands its lines to what it asked for."""

    def __init__(
        self,
        address: Address,
        admit: Callable[["Link"], bool],
        begin: Callable[["Link", Json], Use | None],
    ) -> None:
        """`admit` is asked before the host's key is sent, since a window then relies on it."""
        self._address, self._admit, self._begin = address, admit, begin
        self._greeting: bytes | None = b""
        """What has come of the window's key. None once that is checked."""
        self._lines = LineSplitter(self._on_line, lambda _: self.hang_up(TOO_LARGE))
        self._use: Use | None = None
        self._beaten_at, self._has_hung_up = time.monotonic(), False

    @property
    def is_open(self) -> bool:
        return not (self._has_hung_up or self._transport.is_closing())

    @property
    def is_in_use(self) -> bool:
        """Whether it holds a model or a server. A question about the status holds neither."""
        return self._use is not None

    def send(self, message: Json) -> None:
        behind = self._transport.get_write_buffer_size() > _MAX_BACKLOG_BYTES
        if self.is_open and not (behind and message.get("method") in _EXPENDABLE):
            self._transport.write(encode_unmended(message) + b"\n")

    def beat(self) -> None:
        if self._is_awake() and not self._transport.get_write_buffer_size():
            self._transport.write(b"\n")
        self._beaten_at = time.monotonic()

    def hang_up(
        self, cause: str, recorded: str | None = None, reached: list[RequestId | None] | None = None
    ) -> None:
        """`recorded` is for the history, where `cause` quotes a server."""
        if self.is_open:
            said = {"cause": cause, "recorded": recorded, "reached": reached}
            self._transport.write(FAREWELL + json.dumps(said).encode() + b"\n")
            # Closing on a request that is on its way would reset the link, and lose this line.
            self._has_hung_up = True
            self._transport.write_eof()
            asyncio.get_running_loop().call_later(GREETING_SECONDS, self._transport.close)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._stranger = asyncio.get_running_loop().call_later(GREETING_SECONDS, transport.close)

    def data_received(self, data: bytes) -> None:
        if self._greeting is None:
            if self._is_awake():
                self._lines.feed(data)
            return
        self._greeting += data
        expected = f"{self._address.window_key}\n".encode()
        if hmac.compare_digest(self._greeting, expected) and self._admit(self):
            self._greeting = None
            self._stranger.cancel()
            self._transport.write(f"{self._address.host_key}\n".encode())
        elif len(self._greeting) >= len(expected):
            self._transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._use is not None:
            self._use.on_close()

    def _is_awake(self) -> bool:
        """A host that was suspended must not run the calls on which a window has given up."""
        if time.monotonic() - self._beaten_at >= SILENCE_SECONDS:
            self.hang_up(SILENT)
        return self.is_open

    def _on_line(self, line: bytes) -> None:
        if self._use is not None:
            self._use.on_line(line)
        elif self.is_open:
            self._use = self._begin(self, json.loads(line))
