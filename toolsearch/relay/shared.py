"""The server's end, where the server is shared and runs in the background host."""

import contextlib
import json
import os
import socket
import threading
from collections.abc import Callable

from toolsearch.relay.launch import Launch
from toolsearch.sharing.link import (
    FAREWELL,
    GONE,
    SILENCE_SECONDS,
    SILENT,
    open_link,
    server_request,
)


def link_to(launch: Launch, *, has_opened: bool) -> "SharedServer | None":
    """None where there can be no host. A client that `has_opened` cannot change its era."""
    if not launch.folder:  # It has been deleted, and no other folder may stand in for it.
        return None
    command, *arguments = launch.words
    words = [os.path.expanduser(command), *arguments]
    request = server_request(launch.name, words, launch.folder, os.environ, launch.env)
    link = open_link(launch.state, {**request, "keepsEra": has_opened})
    return SharedServer(link) if link else None


class SharedServer:
    """A link to the host, which keeps the server's log and masks its secrets."""

    def __init__(self, link: socket.socket) -> None:
        self._link = link
        self._reached: list[object] | None = None
        link.settimeout(SILENCE_SECONDS)

    def start(self, on_line: Callable[[bytes], None], on_end: Callable[[str], None]) -> None:
        def read() -> None:
            cause = GONE
            try:
                with self._link.makefile("rb") as lines:
                    for line in lines:
                        if not line.endswith(b"\n"):
                            break
                        if line.startswith(FAREWELL):
                            said = json.loads(line.removeprefix(FAREWELL))
                            cause, self._reached = said["cause"], said["reached"]
                        else:
                            on_line(line)
            except TimeoutError:
                cause = SILENT
            except OSError:
                pass
            on_end(cause)

        threading.Thread(target=read, daemon=True).start()

    def write(self, line: bytes) -> None:
        self._link.sendall(line)

    def stop(self) -> None:
        with contextlib.suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)
        self._link.close()

    def has_missed(self, key: object) -> bool:
        return self._reached is not None and key not in self._reached

    def log(self, data: bytes) -> None:
        """The host sends nothing but messages."""

    def report(self, what: str, cause: str) -> str:
        return f"{what}: {cause}" + "." * ("\n" not in cause and not cause.endswith("."))
