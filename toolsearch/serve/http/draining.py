"""Stops the service without failing a request."""

import asyncio
import contextlib
import logging
import select
import socket

from toolsearch.serve.http.app import App
from toolsearch.serve.http.replies import Denial

_ARRIVAL_SECONDS = 0.1
"""For the request of a connection that was accepted at the last moment."""
_TRIES = 50
_log = logging.getLogger(__name__)


async def drain(app: App, listener: socket.socket, impatient: asyncio.Event) -> None:
    """Returns when no call is open: they have finished, or time is up, or `impatient` is set."""
    app.draining = True
    _log.info("Draining, with %d requests in flight.", len(app.requests.calls()))
    tasks = [asyncio.create_task(_finish(app, listener)), asyncio.create_task(impatient.wait())]
    seconds = app.auth.settings.drain_seconds
    await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
    for request in app.requests.calls():
        cause = "The service stopped before this request ended, and its outcome is unknown."
        request.cut(Denial(503, cause))


async def _finish(app: App, listener: socket.socket) -> None:
    # New requests are served meanwhile. Some are answers that a call in flight waits for, and a
    # balancer that has not yet read /readyz could not safely send a refused POST elsewhere.
    await app.requests.finish_calls()
    await _stop_listening(listener)
    await asyncio.sleep(_ARRIVAL_SECONDS)
    await app.requests.finish_calls()


async def _stop_listening(listener: socket.socket) -> None:
    """From here a connection is refused before anything is sent, which any balancer retries."""
    loop, stopped = asyncio.get_running_loop(), asyncio.Event()

    # A connection that still waits to be accepted would be reset. Timers run just after the loop
    # has accepted, which is when there is least likely to be one.
    def stop(tries: int) -> None:
        if listener.fileno() < 0:
            return  # Time was up meanwhile.
        if tries and select.select([listener], [], [], 0)[0]:
            loop.call_later(0, stop, tries - 1)
            return
        with contextlib.suppress(OSError):  # Only Linux can do this. Elsewhere the exit does.
            listener.shutdown(socket.SHUT_RD)
            loop.remove_reader(listener)
        stopped.set()

    loop.call_later(0, stop, _TRIES)
    await stopped.wait()
