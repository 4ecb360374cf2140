"""This process's own standard streams, where it is somebody's child and they carry messages."""

import errno
import os
import sys
import time

_STD_INPUT_HANDLE = -10


def take_input() -> int:
    """Moves stdin to a descriptor that only the caller knows. A stray read then gets nothing."""
    with open(os.devnull, "rb") as nothing:
        return _take(0, nothing.fileno())


def take_output() -> int:
    """The same for stdout. A stray print, even from a native library, then goes to stderr."""
    sys.stdout.flush()
    return _take(1, 2)


def _take(standard: int, substitute: int) -> int:
    taken = os.dup(standard)
    os.dup2(substitute, standard)
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        msvcrt.setmode(taken, os.O_BINARY)
        # A DLL, such as numpy's, inspects the standard handles as it loads. That would wait for
        # ever behind a thread that reads stdin.
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(standard))
        ctypes.windll.kernel32.SetStdHandle(_STD_INPUT_HANDLE - standard, handle)
    return taken


def write_all(descriptor: int, data: bytes) -> None:
    """Raises `ConnectionError` if the reader has gone."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # Whoever shares the pipe has made it non-blocking.
            time.sleep(0.01)
        except OSError as error:
            if sys.platform == "win32" and error.errno == errno.EINVAL:
                raise BrokenPipeError from error
            raise
