"""Writes a file so that a kill leaves the old bytes or the new ones.

Windows refuses to replace or delete a file that any process has open, be it a client, a virus
scanner or another of ours. Most close it within moments, so a step that is refused is tried again.
"""

import contextlib
import errno
import os
import stat
import sys
import time
from collections.abc import Callable

TYPE_CHECKING = False  # Importing `typing` or `pathlib` would make every relay larger.
if TYPE_CHECKING:
    from typing import TypeVar

    _T = TypeVar("_T")

AnyPath = str | os.PathLike[str]
HELD = "another program has it open"
_WAIT_SECONDS, _POLL_SECONDS = 2.0, 0.02
_GENERIC_READ, _OPEN_EXISTING, _SHARING_VIOLATION = 0x80000000, 3, 32


def write_atomically(
    path: AnyPath, *parts: bytes | memoryview, private: bool = False, sync: bool = True
) -> None:
    """A new or `private` file is for its owner alone; any other keeps its mode. Raises `OSError`.

    With `sync`, the file outlasts a power cut once this returns.
    """
    folder, name = os.path.dirname(path) or os.curdir, os.path.basename(path)
    os.makedirs(folder, exist_ok=True)
    # On Windows `mkstemp` takes a folder's refusal for a name in use, and tries 2**31 others.
    draft = os.path.join(folder, f".{name}.{os.urandom(6).hex()}{os.path.splitext(name)[1]}.tmp")
    try:
        with open(draft, "xb", opener=lambda new, flags: os.open(new, flags, 0o600)) as file:
            file.writelines(parts)
            file.flush()
            if sync:
                os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError, PermissionError):
            old = os.stat(path)
            if not private:
                os.chmod(draft, stat.S_IMODE(old.st_mode))
            if hasattr(os, "chown"):
                os.chown(draft, old.st_uid, old.st_gid)
        once_closed(path, lambda: os.replace(draft, path))
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)
    if sync:
        with contextlib.suppress(OSError):  # Windows cannot open a folder.
            handle = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(handle)
                if sys.platform == "darwin":  # There `fsync` leaves the data in the drive's cache.
                    import fcntl

                    fcntl.fcntl(handle, fcntl.F_FULLFSYNC)
            finally:
                os.close(handle)


def remove(path: AnyPath) -> None:
    """A missing file is no error."""
    with contextlib.suppress(FileNotFoundError):
        once_closed(path, lambda: os.unlink(path))


def stays_open(path: AnyPath) -> bool:
    """Whether replacing the file would fail, even after the wait, because a process has it open."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while (is_open := _is_open(path)) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return is_open


def once_closed(path: AnyPath, step: "Callable[[], _T]") -> "_T":
    """Runs a step that another process's use of the file may block for a moment."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while sys.platform == "win32" and time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return step()
        time.sleep(_POLL_SECONDS)
    try:
        return step()
    except PermissionError:
        if _is_open(path):  # Windows says only "Access is denied".
            raise PermissionError(errno.EACCES, HELD, os.fspath(path)) from None
        raise


def _is_open(path: AnyPath) -> bool:
    """Asks for the file all to itself, and lets go at once. Only on Windows does that matter."""
    if sys.platform == "win32":
        import ctypes
        from ctypes.wintypes import DWORD, HANDLE

        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateFileW.restype = HANDLE
        handle = kernel.CreateFileW(
            os.fspath(path), DWORD(_GENERIC_READ), 0, None, _OPEN_EXISTING, 0, None
        )
        if handle == HANDLE(-1).value:
            return ctypes.get_last_error() == _SHARING_VIOLATION
        kernel.CloseHandle(HANDLE(handle))
    return False
