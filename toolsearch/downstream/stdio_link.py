"""A server that runs as a child process."""

import asyncio
import contextlib
import os
import shutil
import signal
from typing import cast

from toolsearch.config.loops import ANCESTORS
from toolsearch.config.settings import ServerSettings
from toolsearch.downstream.logs import ServerLog
from toolsearch.downstream.process_tree import GRACE_SECONDS, SPAWN_OPTIONS, ProcessTree
from toolsearch.protocol.lines import LineSplitter
from toolsearch.protocol.messages import (
    TOO_LARGE,
    Json,
    RequestId,
    Undelivered,
    decode,
    encode,
    id_at_the_edges,
)
from toolsearch.protocol.peer import Peer, Route

_LAST_OUTPUT_SECONDS = 0.1
"""A child's exit and the end of its output come in either order, or one of them never does."""


class StdioLink(asyncio.SubprocessProtocol):
    """The `Link` to a child process: a message on each line of its stdin and stdout."""

    stale = False

    def __init__(self, server: ServerSettings, ancestors: str) -> None:
        self._server, self._ancestors = server, ancestors
        self._lines = LineSplitter(self._on_line, self._on_too_long)
        self._process: asyncio.SubprocessTransport | None = None
        self._exited = asyncio.Event()
        self._open_pipes = {1, 2}

    async def open(self, peer: Peer, log: ServerLog) -> None:
        self._peer, self._log = peer, log
        server, environment = self._server, self._server.environment
        inherited = {k: v for k, v in environment.variables.items() if k not in server.withheld}
        env = {**inherited, **server.env, ANCESTORS: self._ancestors}
        cwd = environment.folder / environment.expand_home(server.cwd or "")
        command = environment.expand_home(server.command)
        if os.name == "nt":  # Where `npx` is `npx.cmd`.
            command = shutil.which(command, path=env.get("PATH")) or command
        if not os.path.isdir(cwd):
            raise Undelivered(f"its cwd, {cwd}, is not a folder", sent=False)
        try:
            await asyncio.get_running_loop().subprocess_exec(
                lambda: self, command, *server.args, env=env, cwd=cwd, **SPAWN_OPTIONS
            )
        except FileNotFoundError:
            step = (
                'Put its arguments in "args"' if " " in command else "Install it, or fix the path"
            )
            raise Undelivered(
                f'the command "{command}" was not found. {step}', sent=False
            ) from None
        except (OSError, ValueError) as error:
            raise Undelivered(f'"{command}" cannot be run: {error}', sent=False) from None

    def send(self, message: Json, route: Route) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(encode(message) + b"\n")
        elif "method" in message and "id" in message and not self._peer.ended.done():
            self.stale = True
            self._peer.fail(message["id"], Undelivered("it has closed its input", sent=False))

    async def close(self) -> None:
        if self._process is None:
            return
        self._stdin.close()
        await self._wait_for_exit()
        await self._tree.end()
        await self._wait_for_exit()
        self._process.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))
        self._tree = ProcessTree(self._process.get_pid())

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        (self._lines.feed if fd == 1 else self._log.write)(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open_pipes.discard(fd)
        if fd == 1:
            self._lines.finish()
        if fd == 1 or self._exited.is_set():
            self._on_gone()

    def process_exited(self) -> None:
        self._exited.set()
        self._on_gone()

    def _on_gone(self) -> None:
        self.stale = True
        if self._exited.is_set() and not self._open_pipes:
            self._report_end()
        else:
            asyncio.get_running_loop().call_later(_LAST_OUTPUT_SECONDS, self._report_end)

    def _report_end(self) -> None:
        code = self._process.get_returncode() if self._process else None
        if code is None:
            self._peer.close("it closed its output")
        elif code < 0:
            self._peer.close(f"it was ended by signal {-code} ({signal.strsignal(-code)})")
        else:
            self._peer.close(f"it exited with code {code}")

    async def _wait_for_exit(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._exited.wait(), GRACE_SECONDS)

    def _on_line(self, line: bytes) -> None:
        if b'"jsonrpc"' not in line:
            self._log.write(line + b"\n")
            return
        # A banner with no line end of its own runs into the first message.
        start = 0 if line.startswith(b"[{") else max(line.find(b"{"), 0)
        try:
            message, whole = decode(line[start:])
        except ValueError as error:
            self._log.write(line + b"\n")
            if (request_id := id_at_the_edges(line[:256], line[-256:])) and b'"method"' not in line:
                self._peer.fail(request_id, Undelivered(f"its answer is not valid JSON: {error}"))
            return
        if start:
            self._log.write(line[:start] + b"\n")
        if _is_logged_traffic(line[:start], message):
            self._log.write(line[start:] + b"\n")
        else:
            self._peer.feed(message, whole=whole)

    def _on_too_long(self, request_id: RequestId | None) -> None:
        self._log.note(f"dropped a line: {TOO_LARGE}")
        self._peer.fail(request_id, Undelivered(TOO_LARGE))


def _is_logged_traffic(before: bytes, message: object) -> bool:
    """A server that logs its traffic to stdout writes lines that only look like messages."""
    if not isinstance(message, dict):
        return False
    labelled = before.rstrip().endswith((b":", b">", b"<", b"=", b"]"))
    return "jsonrpc" not in message or (labelled and "method" in message)
