"""The process's own stdin and stdout, on two threads. That works for any kind of file, anywhere."""

import asyncio
import contextlib
import os
import queue
import sys
import threading
from collections.abc import Callable
from functools import partial

from toolsearch.protocol.lines import LineSplitter
from toolsearch.protocol.messages import (
    INVALID_REQUEST,
    PARSE_ERROR,
    TOO_LARGE,
    Json,
    RequestId,
    RpcError,
    decode,
    encode,
    id_at_the_edges,
)
from toolsearch.protocol.peer import EXPENDABLE, Peer, Route

_CHUNK_BYTES = 2**16
_MAX_BACKLOG_BYTES = 8 * 2**20
_FLUSH_SECONDS = 2


class Pipes:
    """Carries JSON-RPC lines between a `Peer` and the standard streams."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        # From here on a stray print, even from a native library, goes to stderr.
        sys.stdout.flush()
        self._input, self._output = os.dup(0), os.dup(1)
        os.dup2(2, 1)
        if sys.platform == "win32":
            import msvcrt

            for descriptor in (self._input, self._output):
                msvcrt.setmode(descriptor, os.O_BINARY)
        # A client may hand over pipes that do not block, and these threads want to.
        for descriptor in (self._input, self._output):
            with contextlib.suppress(OSError, AttributeError):
                os.set_blocking(descriptor, True)
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._queued = self._written = 0
        self._writer = threading.Thread(target=self._write, name="stdout", daemon=True)
        self.closed = asyncio.Event()
        """The client has gone, or will send no more."""

    def start(self, peer: Peer) -> None:
        self._peer = peer
        self._writer.start()
        threading.Thread(target=self._read, name="stdin", daemon=True).start()

    def send(self, message: Json, route: Route) -> None:
        if (
            message.get("method") in EXPENDABLE
            and self._queued - self._written > _MAX_BACKLOG_BYTES
        ):
            return
        line = encode(message) + b"\n"
        self._queued += len(line)
        self._outbox.put(line)

    async def flush(self) -> None:
        self._outbox.put(None)
        await asyncio.to_thread(self._writer.join, _FLUSH_SECONDS)

    def _read(self) -> None:
        lines = LineSplitter(self._on_line, self._on_too_long)
        with contextlib.suppress(OSError):
            while chunk := os.read(self._input, _CHUNK_BYTES):
                lines.feed(chunk)
        lines.finish()
        self._soon(self.closed.set)

    def _write(self) -> None:
        try:
            while (data := self._outbox.get()) is not None:
                rest = memoryview(data)
                while rest:
                    rest = rest[os.write(self._output, rest) :]
                self._written += len(data)
        except OSError:
            self._soon(self.closed.set)

    def _on_line(self, line: bytes) -> None:
        try:
            message, whole = decode(line)
        except ValueError as error:
            refusal = RpcError(PARSE_ERROR, f"Parse error: {error}.")
            self._soon(
                partial(self._peer.refuse, id_at_the_edges(line[:256], line[-256:]), refusal)
            )
        else:
            self._soon(partial(self._peer.feed, message, whole=whole))

    def _on_too_long(self, request_id: RequestId | None) -> None:
        refusal = RpcError(INVALID_REQUEST, f"Refused: {TOO_LARGE}.")
        self._soon(partial(self._peer.refuse, request_id, refusal))

    def _soon(self, action: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(action)
