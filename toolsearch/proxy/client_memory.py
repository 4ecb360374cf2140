"""What a client believes of its servers, so that no call runs on a belief that has become false.

Without the proxy a client sees its server die. With it, `truncate` could follow `use staging` on
a new process, which knows nothing of the first call.
"""

import time

from toolsearch.downstream.interfaces import ServerRun
from toolsearch.protocol.messages import Json


class ClientMemory:
    """The definitions that one client was shown, and the processes that have answered it."""

    def __init__(self) -> None:
        self.shown: dict[str, Json] = {}
        """By name, the last list of tools that it read. Its approvals rest on them."""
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
