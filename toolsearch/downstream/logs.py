"""One bounded log file for each server, with its secrets masked."""

import asyncio
import contextlib
import os
import threading
import time
from pathlib import Path

from toolsearch.catalog.names.public import hashed_name, valid_prefix
from toolsearch.catalog.text import cut, printable
from toolsearch.config.environment import PROCESS, Environment
from toolsearch.config.settings import ServerSettings
from toolsearch.downstream.masking import Masker

MAX_LOG_BYTES = 2**20
_MAX_PENDING = 64 * 1024
"""Between two writes. Of a flood only the end is kept, which is where a cause would be."""
_WRITE_AFTER_SECONDS = 0.1
_TAIL_LINES = 8
_writing = threading.Lock()


def log_path(server: str, environment: Environment = PROCESS) -> Path:
    plain = valid_prefix(server) == server and 0 < len(server) < 100
    return environment.state_dir / "logs" / f"{server if plain else hashed_name('', server)}.log"


def read_log(server: str, lines: int, environment: Environment = PROCESS) -> list[str]:
    """The last whole lines of a server's log; none if it has no log."""
    try:
        text = log_path(server, environment).read_bytes().decode("utf-8", "replace")
    except FileNotFoundError:
        return []
    return text.split("\n")[-lines - 1 : -1]


class ServerLog:
    """One server's log, with secrets masked. It never blocks the event loop, and never raises."""

    def __init__(self, server: ServerSettings) -> None:
        self.mask = Masker(server)
        self._server = server
        self._pending = bytearray()
        self._skipping = False
        self._last: list[str] = []
        self._timer: asyncio.TimerHandle | None = None

    def write(self, data: bytes) -> None:
        """What the server printed, in chunks of any size."""
        if self._skipping:
            _, ended, data = data.partition(b"\n")
            self._skipping = not ended
        self._pending += data
        if len(self._pending) > _MAX_PENDING:
            # Whole lines only: the rest of a secret that was cut in two would not be masked.
            _, found, self._pending = self._pending[-_MAX_PENDING:].partition(b"\n")
            self._skipping = not found
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_WRITE_AFTER_SECONDS, self._flush)

    def note(self, event: str) -> None:
        """A line of the proxy's own."""
        self._flush(f"{time.strftime('%Y-%m-%d %H:%M:%S')} toolsearch: {event}\n")

    def tail(self) -> str:
        """The last lines that the server printed."""
        unfinished = self._clean(self._pending).splitlines()
        lines = [line for line in (*self._last, *unfinished) if line.strip()]
        return "\n".join(cut(line, 300) for line in lines[-_TAIL_LINES:])

    def _flush(self, event: str = "") -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        end = self._pending.rfind(b"\n") + 1
        text = self._clean(self._pending[:end])
        del self._pending[:end]
        self._last = [*self._last, *filter(str.strip, text.splitlines())][-_TAIL_LINES:]
        if text := text + printable(self.mask(event)):
            asyncio.get_running_loop().run_in_executor(None, _append, self._server, text.encode())

    def _clean(self, data: bytearray) -> str:
        return printable(self.mask(data.decode("utf-8", "replace")))


def _append(server: ServerSettings, data: bytes) -> None:
    path = log_path(server.name, server.environment)
    with _writing, contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if file.tell() + len(data) > MAX_LOG_BYTES:
                file.seek(max(file.tell() - MAX_LOG_BYTES // 2, 0))
                data = (file.read() + data)[-MAX_LOG_BYTES // 2 :].partition(b"\n")[2]
                file.truncate(0)
            file.write(data)
