"""One bounded log file for each server, with its secrets masked."""

import asyncio
from pathlib import Path

from toolsearch.child.log import WRITE_AFTER_SECONDS, Output, append, file_name
from toolsearch.config.environment import PROCESS, Environment
from toolsearch.config.settings import ServerSettings
from toolsearch.downstream.masking import Masker


def log_path(server: str, environment: Environment = PROCESS) -> Path:
    return environment.state_dir / "logs" / file_name(server)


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
        self._output = Output(self.mask)
        self._timer: asyncio.TimerHandle | None = None

    def write(self, data: bytes) -> None:
        """What the server printed, in chunks of any size."""
        self._output.add(data)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(WRITE_AFTER_SECONDS, self.note, "")

    def note(self, event: str) -> None:
        """Writes what is pending, and then a line of the proxy's own."""
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if data := self._output.take(event):
            asyncio.get_running_loop().run_in_executor(None, self._append, data)

    def tail(self) -> str:
        """The last lines that the server printed."""
        return self._output.tail()

    def _append(self, data: bytes) -> None:
        append(log_path(self._server.name, self._server.environment), data)
