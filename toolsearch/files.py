"""Writes a file so that a kill leaves the old bytes or the new ones."""

import contextlib
import os
import stat
import tempfile
from pathlib import Path


def write_atomically(
    path: Path, *parts: bytes | memoryview, private: bool = False, sync: bool = True
) -> None:
    """A new or `private` file is for its owner alone; any other keeps its mode. Raises `OSError`.

    With `sync`, the file outlasts a power cut once this returns.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(f"{path.suffix}.tmp", f".{path.name}.", path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            file.writelines(parts)
            file.flush()
            if sync:
                os.fsync(handle)
        with contextlib.suppress(FileNotFoundError, PermissionError):
            old = path.stat()
            if not private:
                os.chmod(draft, stat.S_IMODE(old.st_mode))
            if hasattr(os, "chown"):
                os.chown(draft, old.st_uid, old.st_gid)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    if sync:
        with contextlib.suppress(OSError):  # Windows cannot open a folder.
            handle = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(handle)
            finally:
                os.close(handle)
