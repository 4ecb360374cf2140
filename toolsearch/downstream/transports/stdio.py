"""A server that runs as a child process."""

import asyncio
import contextlib
import os
import re
import sys
from functools import partial
from typing import Any, cast

from toolsearch.child.process_tree import GRACE_SECONDS, ProcessTree, cause_of_end
from toolsearch.child.program import cause_of_no_start
from toolsearch.config.loops import ANCESTORS
from toolsearch.config.settings import ServerSettings
from toolsearch.config.system_variables import merged
from toolsearch.downstream.interfaces import TransportUser
from toolsearch.downstream.spawn import spawn
from toolsearch.protocol.lines import LineSplitter
from toolsearch.protocol.messages import (
    LENIENT,
    TOO_LARGE,
    Json,
    RequestId,
    Undelivered,
    encode_unmended,
    id_at_the_edges,
)
from toolsearch.protocol.peer import Delivery, Route
from toolsearch.protocol.plain import MESSAGE_START
from toolsearch.protocol.unparsed import decode_answer

_LAST_OUTPUT_SECONDS = 0.1
"""A child's exit and the end of its output come in either order, or one of them never does."""
_MAX_HELD = 1000
_PIPE_BYTES = 2**20
"""The most that Linux lets a pipe hold."""
_MESSAGE_START = re.compile(MESSAGE_START)
_MAX_FALSE_STARTS = 100


class StdioTransport(asyncio.SubprocessProtocol):
    """The transport to a child process: a message on each line of its stdin and stdout."""

    stale = needs_own_login = False
    pid: int | None = None

    def __init__(self, server: ServerSettings, ancestors: str) -> None:
        self._server, self._ancestors = server, ancestors
        self._lines = LineSplitter(self._on_line, self._on_too_long)
        self._process: asyncio.SubprocessTransport | None = None
        self._exited = asyncio.Event()
        self._open_pipes = {1, 2}
        self._held: dict[Delivery, tuple[RequestId | None, bytes]] = {}
        """Lines for which the pipe has no room yet, each with its id if it is a request."""
        self._pipe_full = False

    async def open(self, user: TransportUser) -> None:
        self._peer, self._log = user.peer, user.log
        server, environment = self._server, self._server.environment
        inherited = {k: v for k, v in environment.variables.items() if server.inherits(k)}
        env = merged(inherited, server.env, {ANCESTORS: self._ancestors})
        cwd = environment.folder / environment.expand_home(server.cwd or "")
        command = environment.expand_home(server.command)
        if not os.path.isdir(cwd):
            said = f"its cwd, {cwd}, is not a folder"
            raise Undelivered(said, sent=False, recorded="its cwd is not a folder")
        try:
            await spawn(self, [command, *server.args], env, cwd)
        except (OSError, ValueError) as error:
            how = "was not found" if isinstance(error, FileNotFoundError) else "cannot be run"
            said = cause_of_no_start(command, error)
            raise Undelivered(said, sent=False, recorded=f"its command {how}") from None

    def send(self, message: Json, route: Route) -> None:
        line, delivery = encode_unmended(message) + b"\n", route.delivery
        if delivery is not None:
            delivery.sent, delivery.withdraw = False, partial(self._withdraw, delivery, line)
            self._held[delivery] = (message["id"], line)
        elif len(self._held) < _MAX_HELD:
            self._held[Delivery()] = (None, line)
        self._write()

    async def close(self) -> None:
        if self._process is None:
            return
        self._held.clear()
        if self._pipe_full and not self._stdin.is_closing():
            self._stdin.abort()  # Closing would still deliver the rest of a call.
        self._stdin.close()
        await self._wait_for_exit()
        for seconds in self._tree.ending():
            await asyncio.sleep(seconds)
        await self._wait_for_exit()
        self._process.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))
        self._stdin.set_write_buffer_limits(0)
        self.pid = self._process.get_pid()
        self._tree = ProcessTree(self.pid)

    def pause_writing(self) -> None:
        self._pipe_full = True

    def resume_writing(self) -> None:
        self._pipe_full = False
        asyncio.get_running_loop().call_soon(self._write)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        (self._lines.feed if fd == 1 else self._log.write)(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open_pipes.discard(fd)
        if fd == 0:
            self._write()
        elif fd == 1:
            self._lines.finish()
        if fd == 1 or self._exited.is_set():
            self._on_gone()

    def process_exited(self) -> None:
        self._exited.set()
        self._on_gone()

    def _write(self) -> None:
        stdin = self._stdin
        while self._held and (not self._pipe_full or stdin.is_closing()):
            request_id, line = self._held.pop(delivery := next(iter(self._held)))
            if not stdin.is_closing():
                stdin.write(line)
            delivery.sent = not stdin.is_closing()
            if not delivery.sent and request_id is not None:
                self.stale = True
                # After a moment, since the child's exit code would say more.
                closed = Undelivered("it has closed its input")
                asyncio.get_running_loop().call_later(
                    2 * _LAST_OUTPUT_SECONDS, self._peer.fail, request_id, closed
                )

    def _withdraw(self, delivery: Delivery, line: bytes) -> None:
        """On Linux a line can even be taken back out of the pipe, if it is wholly unread."""
        if self._held.pop(delivery, None) or sys.platform != "linux" or self._stdin.is_closing():
            return
        pipe = self._stdin.get_extra_info("pipe").fileno()
        with contextlib.suppress(OSError):
            reader = os.open(f"/proc/self/fd/{pipe}", os.O_RDONLY | os.O_NONBLOCK)
            try:
                # One read empties the pipe in one step, so the child gets all else in order.
                unread = os.read(reader, _PIPE_BYTES)
                os.write(pipe, unread.replace(line, b"", 1))
                delivery.sent &= line not in unread
            finally:
                os.close(reader)

    def _on_gone(self) -> None:
        self.stale = True
        if self._exited.is_set() and not self._open_pipes:
            self._report_end()
        else:
            asyncio.get_running_loop().call_later(_LAST_OUTPUT_SECONDS, self._report_end)

    def _report_end(self) -> None:
        code = self._process.get_returncode() if self._process else None
        cause = cause_of_end(code)
        self._peer.close(cause, recorded=cause)

    async def _wait_for_exit(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._exited.wait(), GRACE_SECONDS)

    def _on_line(self, line: bytes) -> None:
        if b'"jsonrpc"' not in line:
            self._log.write(line + b"\n")
            return
        before, message, whole = b"", None, True
        try:
            message, whole = decode_answer(line)
        except ValueError as error:
            before, message = _message_amid_text(line)
            if message is None and b'"method"' not in line:
                start = line[max(line.find(b'{"jsonrpc"'), 0) :][:256]
                if request_id := id_at_the_edges(start, line[-256:]):
                    cause = f"its answer is not valid JSON: {error}"
                    self._peer.fail(request_id, Undelivered(cause))
        if message is None or _is_logged_traffic(before, message):
            self._log.write(line + b"\n")
            return
        if before:
            self._log.write(before + b"\n")
        self._peer.feed(message, whole=whole)

    def _on_too_long(self, request_id: RequestId | None) -> None:
        self._log.note(f"dropped a line: {TOO_LARGE}")
        self._peer.fail(request_id, Undelivered(TOO_LARGE))


def _message_amid_text(line: bytes) -> tuple[bytes, Any]:
    """Text that was printed with no line end runs into a message. Returns the two apart."""
    text = line.decode("utf-8", "replace").rstrip()
    position = false_starts = 0
    while false_starts < _MAX_FALSE_STARTS and (found := _MESSAGE_START.search(text, position)):
        try:
            value, position = LENIENT.raw_decode(text, found.start())
        except (ValueError, RecursionError):
            position, false_starts = found.end(), false_starts + 1
            continue
        # In the middle of a line it may be quoted, or be part of a broken message.
        if position == len(text):
            return text[: found.start()].encode(), value
        if found.start() == 0 and "jsonrpc" in value and "method" not in value:
            return text[position:].encode(), value
    return b"", None


def _is_logged_traffic(before: bytes, message: object) -> bool:
    """A server that logs its traffic to stdout writes lines that only look like messages."""
    if not isinstance(message, dict):
        return False
    labelled = before.rstrip().endswith((b":", b">", b"<", b"=", b"]"))
    return "jsonrpc" not in message or (labelled and "method" in message)
