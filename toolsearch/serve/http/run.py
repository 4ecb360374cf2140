"""Runs the service until it is told to stop."""

import asyncio
import contextlib
import logging
import select
import socket
import sys
from collections.abc import Iterator

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from toolsearch.config.settings import ServiceSettings
from toolsearch.deferral.view import ViewKey
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.protocol.eras import EVERY_QUESTION
from toolsearch.proxy.core import ProxyCore
from toolsearch.serve.dispatcher import Dispatcher
from toolsearch.serve.http.address import Address
from toolsearch.serve.http.app import App
from toolsearch.serve.http.auth import Authenticator
from toolsearch.serve.http.logs import log_as_json
from toolsearch.serve.http.owner_token import owner_token
from toolsearch.serve.http.replies import Denial, refuse
from toolsearch.serve.process import LogWriter, allow_more_files, stop_event

_MAX_HEAD_BYTES = 2**16
_KEEP_ALIVE_SECONDS = 75
"""Longer than clients and balancers keep an idle connection, so none is closed as it is reused."""
_log = logging.getLogger(__name__)
_ARRIVAL_SECONDS = 0.1
"""For the request of a connection that was accepted at the last moment."""
_TRIES = 50


class _Server(uvicorn.Server):
    """uvicorn's server, without its signal handlers."""

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals are ours, so that children are ended too.


def web_server(app: ASGIApp) -> uvicorn.Server:
    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        # h11 accepts this, though a balancer may then see the request end at another place.
        if {b"content-length", b"transfer-encoding"} <= dict(scope["headers"]).keys():
            cause = "Send Content-Length or Transfer-Encoding, not both."
            return await refuse(send, 400, cause, {"connection": "close"})
        return await app(scope, receive, send)

    return _Server(
        uvicorn.Config(
            checked,
            http="h11",  # With httptools, uvicorn sets no limit on the size of headers.
            h11_max_incomplete_event_size=_MAX_HEAD_BYTES,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=2,
        )
    )


async def serve_http(core: ProxyCore, view_key: ViewKey, address: Address, no_auth: bool) -> None:
    settings = core.config.settings.service
    _check_access(settings, address, no_auth)
    listener, stop = address.listen(), stop_event()
    log_as_json()
    token = None if no_auth or settings.needs_token else owner_token(core.config)
    allow_more_files()
    log = LogWriter()
    dispatcher = Dispatcher(core)
    app = App(dispatcher, address, Authenticator(settings, view_key, token), log)
    server = web_server(app)

    async def begin() -> None:
        await app.logins.open()
        app.logins.warn_of_removed_tokens(settings)
        await core.start(EVERY_QUESTION, view_key, keep=not app.auth.settings.needs_token)
        core.searcher.keep_indexed(lambda: app.auth.view_keys)
        app.ready.set()
        url = f"http://{address.url_host}:{listener.getsockname()[1]}/mcp"
        _log.info("Serving at %s %s authentication.", url, "without" if no_auth else "with")

    failures: list[BaseException] = []

    def stop_if_failed(task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            failures.append(error)
            _log.error("The service cannot run, and stops: %r", error)
            for request in app.requests:
                request.cut(Denial(503, "The service failed, and is stopping. Its log says why."))
            stop.set()

    serving = asyncio.create_task(server.serve([listener]))
    for task in (serving, core.tasks.start(begin())):
        task.add_done_callback(stop_if_failed)
    try:
        await stop.wait()
        stop.clear()
        if not failures:
            await drain(app, listener, impatient=stop)
    finally:
        dispatcher.notifications.end_streams()
        dispatcher.suspended.close()
        app.endpoint.sessions.end()
        server.should_exit = True
        await asyncio.wait([serving])
        await core.close()
        log.close()
    if failures:
        raise ToolsearchError(f"The service failed: {failures[0]!r}. Its log has the details.")


def _check_access(settings: ServiceSettings, address: Address, no_auth: bool) -> None:
    if no_auth and settings.needs_token:
        raise ConfigError(
            "--no-auth contradicts toolSearch.tokens or toolSearch.oidc in the config. Remove one."
        )
    if settings.problems:
        raise ConfigError(" ".join(settings.problems))
    if settings.needs_token and not (settings.tokens or settings.oidc):
        raise ConfigError(
            "toolSearch.tokens is empty, so nobody could pass authentication. Add a token, or "
            "remove the key to serve loopback with a token that toolsearch makes."
        )
    if not (settings.needs_token or address.is_loopback):
        raise ConfigError(
            f"--http: {address.host} is beyond loopback, and the config has no authentication. "
            "Listen on 127.0.0.1, or set toolSearch.tokens or toolSearch.oidc."
        )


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
        if sys.platform == "linux":  # Only Linux can do this. Elsewhere the exit does.
            with contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RD)
                loop.remove_reader(listener)
        stopped.set()

    loop.call_later(0, stop, _TRIES)
    await stopped.wait()
