"""Bounded waits."""

import time

import psutil

PATIENCE = 60


def until(condition, what="the condition", seconds=PATIENCE):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def is_running(pid):
    """A process shows as a zombie once its first thread has ended. Its files, locks and ports are
    free only when the last one has."""
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False
