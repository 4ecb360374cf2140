"""Work that goes on after its starter has returned."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import RpcError, Undelivered

_T = TypeVar("_T")
_log = logging.getLogger(__name__)


class Tasks:
    """Holds on to tasks, which asyncio does not, and logs the failures that are bugs."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def wait(self) -> None:
        while self._running:
            await asyncio.wait(self._running)

    async def cancel(self) -> None:
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, ToolsearchError | RpcError | Undelivered | TimeoutError):
            _log.error("Background work failed unexpectedly.", exc_info=error)
