"""Giving freed memory back to the system."""

import ctypes
import sys


def release_freed_memory() -> None:
    """Ask glibc for what other allocators do unasked.

    Loading a model and embedding tools leave tens of megabytes of freed heap, which would stay
    with every proxy for as long as its editor window is open.
    """
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
