"""What differs by system in the processes that a test starts."""

import os
import sys

import psutil

KILLED = "code 15" if os.name == "nt" else "signal 9"
"""How the proxy words the end of a server that psutil has killed."""


def interpreter_of(pid):
    """In a virtual environment on Windows, `python.exe` only launches the interpreter."""
    process = psutil.Process(pid)
    while os.name == "nt" and not os.path.samefile(_program_of(process), sys._base_executable):
        [process] = children_of(process)
    return process


def children_of(process, **options):
    """Without the process that Windows gives to each console."""
    children = process.children(**options)
    return [child for child in children if not _program_of(child).endswith("conhost.exe")]


def _program_of(process):
    try:
        return process.exe()
    except OSError:  # Wine cannot tell.
        return process.cmdline()[0]
