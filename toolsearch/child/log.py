"""A server's log: the file, and the output on its way there."""

import contextlib
import os
import threading
import time
from collections.abc import Callable

from toolsearch.catalog.names.public import hashed_name, valid_prefix
from toolsearch.catalog.text import cut, printable

MAX_LOG_BYTES = 2**20
WRITE_AFTER_SECONDS = 0.1
_MAX_PENDING = 64 * 1024
"""Between two writes. Of a flood only the end is kept, which is where a cause would be."""
_TAIL_LINES = 8
_writing = threading.Lock()


class Output:
    """Gathers what a server prints, and gives it out in whole lines with secrets masked."""

    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._pending = bytearray()
        self._skipping = False
        self._last: list[str] = []

    def add(self, data: bytes) -> None:
        """Takes chunks of any size."""
        if self._skipping:
            _, ended, data = data.partition(b"\n")
            self._skipping = not ended
        self._pending += data
        if len(self._pending) > _MAX_PENDING:
            # Whole lines only: the rest of a secret that was cut in two would not be masked.
            _, found, self._pending = self._pending[-_MAX_PENDING:].partition(b"\n")
            self._skipping = not found

    def take(self, event: str = "") -> bytes:
        """The lines that are new, and then `event` as a line of our own."""
        end = self._pending.rfind(b"\n") + 1
        text = self._clean(self._pending[:end])
        del self._pending[:end]
        self._last = [*self._last, *filter(str.strip, text.splitlines())][-_TAIL_LINES:]
        if event:
            now = time.strftime("%Y-%m-%d %H:%M:%S")
            text += printable(self._mask(f"{now} toolsearch: {event}\n"))
        return text.encode()

    def tail(self) -> str:
        """The last lines that the server printed."""
        unfinished = self._clean(self._pending).splitlines()
        lines = [line for line in (*self._last, *unfinished) if line.strip()]
        return "\n".join(cut(line, 300) for line in lines[-_TAIL_LINES:])

    def _clean(self, data: bytearray) -> str:
        return printable(self._mask(data.decode("utf-8", "replace")))


def append(path: str | os.PathLike[str], data: bytes) -> None:
    """Keeps the file within its bound, and never raises."""
    with _writing, contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if file.tell() + len(data) > MAX_LOG_BYTES:
                file.seek(max(file.tell() - MAX_LOG_BYTES // 2, 0))
                data = (file.read() + data)[-MAX_LOG_BYTES // 2 :].partition(b"\n")[2]
                file.truncate(0)
            file.write(data)


def file_name(server: str) -> str:
    plain = valid_prefix(server) == server and 0 < len(server) < 100
    return f"{server if plain else hashed_name('', server)}.log"
