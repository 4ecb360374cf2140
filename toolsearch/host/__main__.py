"""Becomes the host, or waits for whoever does. A line on stdout says that a host is ready.

The host holds a lock until it exits, so of many that start at once only one goes on.
"""

import logging
import os
import sys
import time
from pathlib import Path

from filelock import FileLock, Timeout

from toolsearch.sharing.address import address_file, installation
from toolsearch.sharing.link import APART, START_SECONDS, greet, run_module


def _report_ready() -> None:
    with open(os.devnull, "wb") as nothing:
        try:
            os.write(1, b"ready\n")
        except OSError:
            pass  # The window has gone, and others may be waiting.
        finally:
            os.dup2(nothing.fileno(), 1)


def _go_on_as_an_orphan(state: str, expected: str) -> None:
    """Some clients end every descendant of a server that they close. An orphan is none."""
    if sys.platform == "win32":
        run_module("host", state, expected, "orphan", stdout=sys.stdout, **APART)
        os._exit(0)
    elif os.fork():
        os._exit(0)


def main(state: str, expected: str, is_orphan: str = "") -> None:
    if expected != installation():  # The window still runs the code from before an upgrade.
        return None
    if not is_orphan:
        _go_on_as_an_orphan(state, expected)
    path = Path(address_file(state))
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = FileLock(path.with_suffix(".lock"), mode=0o600, blocking=False)
    deadline = time.monotonic() + START_SECONDS
    while not lock.is_locked:
        try:
            lock.acquire()
        except Timeout:
            if greet(state):
                return _report_ready()
            if time.monotonic() > deadline:
                return None
            time.sleep(0.05)

    from toolsearch.host.service import Host
    from toolsearch.serve.loop import new_loop

    os.chdir(path.anchor)
    # A download is the window's, which has the user's network settings and can report a failure.
    os.environ["HF_HUB_OFFLINE"] = "1"
    logging.basicConfig(handlers=[logging.FileHandler(path.parent / "host.log", "w", delay=True)])
    new_loop().run_until_complete(Host(state).serve(_report_ready))
    os._exit(0)  # A thread may be deep in the model.


if __name__ == "__main__":
    main(*sys.argv[1:])
