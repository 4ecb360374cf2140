"""Files that only save time: any of them can be lost or damaged."""

import hashlib
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from toolsearch.files import write_atomically

# Each project that shares the directory has a catalog, and so files, of its own.
FILES_KEPT = 8
# A temporary file this old belongs to a process that was killed while writing.
_ABANDONED_SECONDS = 3600
CHECKSUM_BYTES = 4


def digest(texts: Iterable[str]) -> str:
    """Return a short name for a sequence of texts."""
    state = hashlib.sha256()
    for text in texts:
        data = text.encode(errors="replace")
        state.update(b"%d:%b" % (len(data), data))
    return state.hexdigest()[:32]


def read(path: Path) -> bytes | None:
    """Return a file's content, checksum included, if it is as `write` saved it."""
    try:
        data = path.read_bytes()
    except OSError:
        return None
    body, checksum = memoryview(data)[:-CHECKSUM_BYTES], data[-CHECKSUM_BYTES:]
    return data if body and zlib.crc32(body) == int.from_bytes(checksum, "little") else None


def is_intact(path: Path) -> bool:
    """Tell whether a file is as `write` saved it."""
    return read(path) is not None


def write(path: Path, *parts: bytes | memoryview) -> None:
    """Save a file atomically, if the folder allows it, and prune the oldest of its kind.

    The checksum goes last, where the format's own readers ignore it.
    """
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    end = checksum.to_bytes(CHECKSUM_BYTES, "little")
    with suppress(OSError):
        write_atomically(path, *parts, end, private=True, sync=False)
        _prune(path)


def _prune(newest: Path) -> None:
    others = [path for path in newest.parent.glob(f"*{newest.suffix}") if path != newest]
    others.sort(key=lambda path: path.stat().st_mtime, reverse=True)
    for path in others[FILES_KEPT - 1 :]:
        path.unlink(missing_ok=True)
    for path in newest.parent.glob(f"*{newest.suffix}.tmp"):
        if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
            path.unlink(missing_ok=True)
