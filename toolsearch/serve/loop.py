"""The event loop of a process that listens on a socket."""

import asyncio
import socket
import sys
from typing import Any

if sys.platform == "win32":
    _RESETS = (59, 64, 1236, 10053, 10054, 10057)
    """Windows's codes for a connection that its other end has given up."""

    def _is_reset(error: object) -> bool:
        return isinstance(error, OSError) and error.winerror in _RESETS

    class _Proactor(asyncio.IocpProactor):
        """asyncio closes a listener for good if one connection is reset while it is accepted."""

        def accept(self, listener: socket.socket) -> "asyncio.Future[Any]":
            return asyncio.ensure_future(self._accept_the_next(listener))

        async def _accept_the_next(self, listener: socket.socket) -> Any:
            while True:
                try:
                    return await super().accept(listener)
                except OSError as error:
                    if not _is_reset(error):
                        raise

    def _log_unless_reset(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """asyncio logs a reset with a traceback, both as it accepts and as it closes a socket."""
        if not _is_reset(context.get("exception")):
            loop.default_exception_handler(context)

    def new_loop() -> asyncio.AbstractEventLoop:
        loop = asyncio.ProactorEventLoop(_Proactor())
        loop.set_exception_handler(_log_unless_reset)
        return loop

else:
    new_loop = asyncio.new_event_loop
