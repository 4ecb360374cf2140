"""Runs a relay on this process's stdio."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import threading

from toolsearch.child.streams import take_input, write_all
from toolsearch.relay.launch import Launch
from toolsearch.relay.relay import Relay
from toolsearch.relay.saved import SavedListings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import NoReturn

    from toolsearch.relay.session import ServerEnd

_START_SECONDS = 45
"""Under the minute after which several clients give up on a call, so that they hear the cause."""
_writing = threading.Lock()


def parse(arguments: list[str]) -> Launch | None:
    """Reads what `install` writes. None leaves any other form, and every error, to click."""
    values: dict[str, list[str]] = {"--name": [], "--env": [], "--index": [], "--state": []}
    rest, flags = iter(arguments), set()
    for word in rest:
        if word == "--":
            break
        if word in ("--cwd", "--shared"):
            flags.add(word)
        elif word in values:
            values[word].append(next(rest, ""))
        else:
            return None
    if not (values["--name"] and (words := [*rest])):
        return None
    index, state = (values[key][-1] if values[key] else None for key in ("--index", "--state"))
    name, has_cwd, is_shared = values["--name"][-1], "--cwd" in flags, "--shared" in flags
    return launch_here(name, words, values["--env"], has_cwd, index, state, is_shared)


def launch_here(
    name: str,
    words: list[str],
    variables: Iterable[str],
    has_cwd: bool,
    index: str | None,
    state: str | None,
    is_shared: bool,
) -> Launch:
    env, folder = {key: os.environ[key] for key in variables if key in os.environ}, ""
    with contextlib.suppress(OSError):  # The folder has been deleted.
        folder = os.getcwd()
    return Launch(
        name, words, env, folder, has_cwd=has_cwd, index=index, state=state, is_shared=is_shared
    )


def run(launch: Launch) -> NoReturn:
    def connect(has_opened: bool) -> ServerEnd:
        if launch.is_shared:
            from toolsearch.relay.shared import link_to

            if link := link_to(launch, has_opened=has_opened):
                return link
            said = f'There is no background host, so "{launch.name}" is not shared.\n'
            with contextlib.suppress(OSError):
                os.write(2, said.encode(errors="replace"))
        from toolsearch.relay.child import ChildServer

        return ChildServer(launch)

    # Any signal ends the relay at once, and the guard of the server's process tree does the rest.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    relay = Relay(launch.name, SavedListings(launch), connect, _write, _start_seconds())
    with contextlib.suppress(OSError), open(take_input(), "rb") as lines:
        for line in lines:
            relay.receive(line)
    relay.close()
    os._exit(0)


def _write(line: bytes) -> None:
    with _writing, contextlib.suppress(OSError):  # The end of the input says that the client left.
        write_all(1, line)


def _start_seconds() -> float:
    """`MCP_TIMEOUT` is the milliseconds that Claude Code gives a server to start."""
    given = os.environ.get("MCP_TIMEOUT", "")
    return int(given) / 1000 if re.fullmatch("[1-9][0-9]{0,9}", given) else _START_SECONDS
