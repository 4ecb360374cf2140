"""Spaces out the restarts of a server that keeps failing."""

import random
import time

_FREE_FAILURES = 2
"""One crash is an accident, and the next call should simply work."""
_FIRST_SECONDS = 1.0
MAX_SECONDS = 30.0


class Backoff:
    def __init__(self) -> None:
        self._failures = 0
        self._until = 0.0

    @property
    def remaining(self) -> float:
        return max(self._until - time.monotonic(), 0)

    def failed(self) -> None:
        self._failures += 1
        doublings = self._failures - _FREE_FAILURES - 1
        if doublings >= 0:
            # Jitter keeps the proxies of several windows from retrying in step.
            pause = min(_FIRST_SECONDS * 2 ** min(doublings, 10), MAX_SECONDS)
            self._until = time.monotonic() + pause * random.uniform(0.5, 1)

    def reset(self) -> None:
        self._failures, self._until = 0, 0.0
