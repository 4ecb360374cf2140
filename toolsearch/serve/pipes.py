"""The process's own stdin and stdout.

A thread for each works for any kind of file, anywhere. But waking one costs as much as the rest of
a call, so the event loop reads and writes by itself while that is sure not to block.
"""

import asyncio
import contextlib
import logging
import os
import select
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial

from toolsearch.child.streams import take_input, take_output, write_all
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
from toolsearch.protocol.peer import Peer, Route
from toolsearch.serve.outbox import Outbox

_CHUNK_BYTES = 2**16
_MAX_BACKLOG_BYTES = 8 * 2**20
_MAX_UNREAD_BYTES = 64 * 2**20
"""Answers cannot be dropped, so past this no more requests are read."""
_FLUSH_SECONDS = 2
_log = logging.getLogger(__name__)


class Pipes:
    """Carries JSON-RPC lines between a `Peer` and the standard streams."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._input, self._output = take_input(), take_output()
        # A client may hand over pipes that do not block, and these threads want to.
        for descriptor in (self._input, self._output):
            with contextlib.suppress(OSError, AttributeError):
                os.set_blocking(descriptor, True)
        self._lines = LineSplitter(self._on_line, self._on_too_long)
        self._ready, self._stopping = threading.Event(), False
        self._outbox = Outbox(_MAX_BACKLOG_BYTES, self._wake_writer)
        self._queued = self._written = 0
        """How many messages the writer was given, and how many of them it has finished."""
        self._fits = _room_check(self._output)
        self._writer = threading.Thread(target=self._write, name="stdout", daemon=True)
        self._reader: threading.Thread | None = None
        self.closed = asyncio.Event()
        """The client has gone, or will send no more."""

    def start(self, peer: Peer) -> None:
        self._peer = peer
        self._writer.start()
        if _can_be_polled(self._input):
            self._loop.add_reader(self._input, self._read_once)
        else:
            self._start_reader()

    def send(self, message: Json, route: Route) -> None:
        encoded = encode(message)
        if self._queued == self._written and self._fits(len(encoded) + 1):
            try:
                write_all(self._output, encoded + b"\n")
                return
            except OSError:
                pass  # The writer meets the same fault, and reports it.
        self._outbox.put(message, encoded)

    async def flush(self) -> None:
        self._stopping = True
        self._ready.set()
        await asyncio.to_thread(self._writer.join, _FLUSH_SECONDS)

    def _read_once(self) -> None:
        """Leaves to the thread whatever is not plain: a wait for the client, the end, a fault."""
        try:
            chunk = self._outbox.size < _MAX_UNREAD_BYTES and os.read(self._input, _CHUNK_BYTES)
        except OSError:
            chunk = b""
        if chunk:
            self._lines.feed(chunk)
        else:
            self._loop.remove_reader(self._input)
            self._start_reader()

    def _start_reader(self) -> None:
        self._reader = threading.Thread(target=self._read, name="stdin", daemon=True)
        self._reader.start()

    def _read(self) -> None:
        # The outbox cannot count the requests that still wait for the event loop.
        chunks_ahead = threading.Semaphore(1)
        with self._closing("read"):
            while chunk := os.read(self._input, _CHUNK_BYTES):
                self._outbox.wait_until_under(_MAX_UNREAD_BYTES)
                self._lines.feed(chunk)
                self._soon(chunks_ahead.release)
                chunks_ahead.acquire()
            self._lines.finish()

    def _wake_writer(self) -> None:
        self._queued += 1
        self._ready.set()

    def _write(self) -> None:
        with self._closing("written to"):
            last = False
            while not last:
                self._ready.wait()
                self._ready.clear()
                last = self._stopping
                for message in self._outbox.take_all():
                    write_all(self._output, message + b"\n")
                    self._written += 1

    @contextlib.contextmanager
    def _closing(self, verb: str) -> Iterator[None]:
        """However a thread ends, the proxy stops, so that the client is not left waiting."""
        try:
            yield
        except ConnectionError:
            pass  # The client has gone.
        except Exception as error:
            _log.error("The client cannot be %s, so the proxy stops: %r", verb, error)
        self._soon(self.closed.set)

    def _on_line(self, line: bytes) -> None:
        try:
            message, whole = decode(line)
        except ValueError as error:
            self._refuse(
                id_at_the_edges(line[:256], line[-256:]), PARSE_ERROR, f"Parse error: {error}."
            )
        else:
            self._on_loop(partial(self._peer.feed, message, whole=whole))

    def _on_too_long(self, request_id: RequestId | None) -> None:
        self._refuse(request_id, INVALID_REQUEST, f"Refused: {TOO_LARGE}.")

    def _refuse(self, request_id: RequestId | None, code: int, cause: str) -> None:
        self._on_loop(partial(self._peer.refuse, request_id, RpcError(code, cause)))

    def _on_loop(self, action: Callable[[], object]) -> None:
        if self._reader is None:
            action()
        else:
            self._soon(action)

    def _soon(self, action: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(action)


def _can_be_polled(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


def _room_check(descriptor: int) -> Callable[[int], bool]:
    """Returns a test of whether so many bytes can be written at once.

    The descriptor itself stays blocking, since stderr or another process may share its flags.
    """
    if sys.platform == "win32" or not _can_be_polled(descriptor):
        return lambda _: False
    poller = select.poll()
    poller.register(descriptor, select.POLLOUT)
    return lambda size: size <= select.PIPE_BUF and bool(poller.poll(0))
