"""Keeps a restart from going unnoticed.

Without the proxy a client sees its server die. With it, `truncate` could follow `use staging` on
a new process, which knows nothing of the first call.
"""

import time

from toolsearch.downstream.roles import ServerRun


class RunsUsed:
    """By server, the process that has answered one client's calls."""

    def __init__(self) -> None:
        self._runs: dict[str, ServerRun] = {}
        self._told_at: dict[str, float] = {}

    def answered(self, server: str, run: ServerRun) -> None:
        if not (server in self._runs and self._runs[server].died):
            self._runs[server] = run

    def report_loss(self, server: str, call_began: float) -> bool:
        """Whether a call was made before the client could know that its process had died."""
        if server in self._runs and self._runs[server].died:
            del self._runs[server]
            self._told_at[server] = time.perf_counter()
        return call_began <= self._told_at.get(server, 0)
