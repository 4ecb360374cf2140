"""Where the host of this installation is found: a file in the state folder, for the owner alone.

The host listens on loopback, and not on a socket file, whose path macOS limits to about 100 bytes
and which asyncio lacks on Windows.
"""

import contextlib
import json
import os
import socket
import sys
import zlib
from functools import cache
from typing import NamedTuple

from toolsearch.version import VERSION

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


class Address(NamedTuple):
    """Each run of a host has its own keys, so whoever takes a dead host's port learns nothing."""

    port: int
    window_key: str
    host_key: str


@cache
def installation() -> str:
    """A name that differs between two checkouts of one version, and after any upgrade."""
    marks = [sys.prefix, os.path.realpath(PACKAGE)]
    for folder, inner, files in os.walk(PACKAGE):
        inner[:] = sorted(set(inner) - {"__pycache__"})
        for name in sorted(files):
            stat = os.stat(os.path.join(folder, name))
            marks.append(f"{name} {stat.st_size} {stat.st_mtime_ns}")
    return f"{VERSION}-{zlib.crc32(json.dumps(marks).encode()):08x}"


def address_file(state: str) -> str:
    """Each loopback needs its own host: a machine's that shares the folder, or a Linux sandbox's.

    The machine's name is read each time, so that after a renaming a window and a new host agree.
    """
    # macOS renames the machine with each network, which would start every shared server twice.
    machine = 0 if sys.platform == "darwin" else zlib.crc32(os.fsencode(socket.gethostname()))
    network = 0
    with contextlib.suppress(OSError):
        network = os.stat("/proc/self/ns/net").st_ino
    return os.path.join(state, "host", f"{installation()}-{machine:x}-{network:x}.json")


def read_address(state: str) -> Address | None:
    try:
        with open(address_file(state), "rb") as file:
            return Address(**json.load(file))
    except (OSError, ValueError, TypeError):
        return None
