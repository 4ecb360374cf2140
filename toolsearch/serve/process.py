"""What serving needs of the whole process: its signals, open files and stderr."""

import asyncio
import contextlib
import logging
import os
import queue
import signal
import stat
import sys
import threading

from toolsearch.child.streams import write_all

_OPEN_FILES = 10_240
_MAX_UNWRITTEN_LINES = 10_000
_FLUSH_SECONDS = 1
_log = logging.getLogger(__name__)


def stop_event() -> asyncio.Event:
    """Turns a signal into an event, so that children are ended before the process is."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        if (number := getattr(signal, name, None)) is not None:
            try:
                loop.add_signal_handler(number, stop.set)
            except NotImplementedError:  # Windows
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    return stop


def allow_more_files() -> None:
    """macOS's 256 and Linux's 1,024 are soon gone: a server's process takes four."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        if 0 <= soft < wanted:
            with contextlib.suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class LogWriter:
    """Writes the log to stderr from a thread, so that a pipe that nobody reads stalls nothing."""

    def __init__(self) -> None:
        self.dropped = 0
        """Lines that found the queue full."""
        self._lines: queue.Queue[str | None] = queue.Queue(_MAX_UNWRITTEN_LINES)
        self._thread = threading.Thread(target=self._write_lines, name="stderr", daemon=True)
        self._thread.start()
        if not stat.S_ISREG(os.fstat(2).st_mode):  # A file waits for no reader.
            for handler in logging.getLogger().handlers:
                if isinstance(handler, logging.StreamHandler):
                    handler.setStream(self)

    def write(self, line: str) -> None:
        try:
            self._lines.put_nowait(line)
        except queue.Full:
            self.dropped += 1

    def close(self) -> None:
        """Waits a moment for what is unwritten."""
        with contextlib.suppress(queue.Full):
            self._lines.put(None, timeout=_FLUSH_SECONDS)
            self._thread.join(_FLUSH_SECONDS)

    def _write_lines(self) -> None:
        reported = 0
        while (line := self._lines.get()) is not None:
            with contextlib.suppress(OSError):
                write_all(2, line.encode(sys.stderr.encoding, "backslashreplace"))
            if (count := self.dropped - reported) and self._lines.empty():
                reported += count
                _log.warning("%d lines of the log were dropped, as stderr was not read.", count)
