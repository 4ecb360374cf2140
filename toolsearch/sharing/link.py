"""Opens a link to the host, and starts the host if there is none.

The window sends its key and the host answers with its own. The window's next line is a JSON
request, whose `use` says what the link is for. From then on both send JSON lines. The host also
sends an empty line each second, to show that it runs, and may say why it hangs up: `#`, and an
object with the `cause`. If that has `reached`, only the requests with those ids may have run.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from toolsearch.sharing.address import PACKAGE, installation, read_address

BEAT_SECONDS = 1
GREETING_SECONDS = 6
"""A host that is silent for this long is given no work."""
START_SECONDS = 20
"""A host that takes longer to start, or to end and make way for the next, is not waited for."""
SILENCE_SECONDS = 15
"""A host that is silent for this long loses the calls that it has."""
FAREWELL = b"#"
GONE = "the background host has ended"
SILENT = f"the background host has been silent for {SILENCE_SECONDS} s"
_TRIES = 2
"""A host may end between the report that it is ready and the window's greeting."""

if sys.platform == "win32":
    # Under Codex no process may leave the window's job, so this fails, and there is no host.
    APART: dict[str, Any] = {
        "creationflags": subprocess.CREATE_NO_WINDOW | subprocess.CREATE_BREAKAWAY_FROM_JOB
    }
else:
    APART: dict[str, Any] = {"start_new_session": True}


def open_link(
    state: str, request: Mapping[str, Any], *, start: bool = True
) -> socket.socket | None:
    """Blocks until the host has the request. With None, the window must do the work itself."""
    try:
        link = greet(state)
        for _ in range(_TRIES if start else 0):
            if link or not _start_host(state):
                break
            link = greet(state)
        if link:
            link.sendall(json.dumps(request).encode() + b"\n")
        return link
    except OSError:
        return None


def server_request(
    name: str,
    words: Sequence[str],
    folder: str,
    variables: Mapping[str, str],
    env: Mapping[str, str],
    named: Sequence[str] = (),
    protocol: str = "auto",
) -> dict[str, Any]:
    """Asks for a shared server. Its entry sets `env`, and has `named` some of the `variables`."""
    launch = {"name": name, "command": words[0], "args": words[1:], "folder": folder}
    given = {"variables": dict(variables), "named": named, "env": env}
    return {"use": "server", "protocol": protocol, **launch, **given}


def greet(state: str) -> socket.socket | None:
    """A connection on which the host has shown its key. Raises `TimeoutError` if it is silent."""
    if (address := read_address(state)) is None:
        return None
    with contextlib.ExitStack() as unless_greeted, contextlib.suppress(ConnectionError):
        link = unless_greeted.enter_context(socket.socket())
        link.settimeout(GREETING_SECONDS)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.connect(("127.0.0.1", address.port))
        link.sendall(f"{address.window_key}\n".encode())
        expected = f"{address.host_key}\n".encode()
        with link.makefile("rb", buffering=0) as stream:
            if stream.readline(len(expected)) == expected:
                unless_greeted.pop_all()
                return link
    return None


def read_answer(lines: Any) -> Any:
    """The next JSON line of a link's file. Raises `OSError` if the host is gone or silent."""
    for line in lines:
        if line.startswith(b"{") and line.endswith(b"\n"):
            return json.loads(line)
    raise ConnectionError(GONE)


def host_status(state: str) -> dict[str, Any] | None:
    """What the host runs. None if there is no host; one that does not answer is `silent`."""
    try:
        if (link := greet(state)) is None:
            return None
        with link, link.makefile("rb") as lines:
            link.sendall(b'{"use": "status"}\n')
            return dict(read_answer(lines))
    except TimeoutError:
        return {"silent": True}
    except OSError:
        return None


def run_module(module: str, *arguments: str, **options: Any) -> "subprocess.Popen[bytes]":
    """Starts a module of this very package, installed or not, with this interpreter."""
    flags = ["-E"] if sys.flags.ignore_environment else []
    words = [sys.executable, *flags, "-m", f"toolsearch.{module}", *arguments]
    return subprocess.Popen(words, cwd=os.path.dirname(PACKAGE), **options)


def _start_host(state: str) -> bool:
    """Returns whether a host is ready, be it this one or that of a window which was quicker."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    starter = run_module("host", os.path.abspath(state), installation(), **streams, **APART)
    said: list[bytes] = []

    def read() -> None:  # On Windows only a thread can put a limit on the wait for a pipe.
        assert starter.stdout is not None
        with starter.stdout as report:
            said.append(report.readline())
        starter.poll()

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    reader.join(START_SECONDS)
    return any(said)
