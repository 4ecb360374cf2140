"""Counts the work of one thread in calls or lines, which no busy machine changes."""

import asyncio
import contextlib
import sys
from dataclasses import dataclass

_TURN = asyncio.Handle._run.__code__


@dataclass
class Calls:
    """Of functions in Python or in C."""

    total: int = 0
    longest: int = 0
    """The most in one callback of the loop, during which no other request is served."""


@contextlib.contextmanager
def counted_calls():
    calls, turn_began = Calls(), 0

    def count(frame, event, _):
        nonlocal turn_began
        if event == "call" and frame.f_code is _TURN:
            turn_began = calls.total
        if event in ("call", "c_call"):
            calls.total += 1
            calls.longest = max(calls.longest, calls.total - turn_began)

    sys.setprofile(count)
    try:
        yield calls
    finally:
        sys.setprofile(None)


def lines_run(work):
    """How many lines of Python `work()` runs, which also shows a loop that calls nothing."""
    lines = 0

    def count(frame, event, _):
        nonlocal lines
        lines += event == "line"
        return count

    sys.settrace(count)
    try:
        work()
    finally:
        sys.settrace(None)
    return lines
