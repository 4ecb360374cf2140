"""Runs the service until it is told to stop."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import Iterator

import uvicorn

from toolsearch.config.settings import ServiceSettings
from toolsearch.deferral.view import Audience
from toolsearch.errors import ConfigError
from toolsearch.proxy.core import ProxyCore
from toolsearch.serve.dispatcher import Dispatcher
from toolsearch.serve.http.address import Address
from toolsearch.serve.http.app import App
from toolsearch.serve.http.draining import drain
from toolsearch.serve.http.endpoint import DECLARED
from toolsearch.serve.http.logs import log_as_json
from toolsearch.serve.signals import stop_event

_KEEP_ALIVE_SECONDS = 75
"""Longer than clients and balancers keep an idle connection, so none is closed as it is reused."""
_OPEN_FILES = 10_240
_log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    """uvicorn's server, without its signal handlers."""

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals are ours, so that children are ended too.


async def serve_http(core: ProxyCore, audience: Audience, address: Address) -> None:
    _check_access(core.config.settings.service, address)
    listener, stop = address.listen(), stop_event()
    log_as_json()
    _allow_more_files()
    dispatcher = Dispatcher(core)
    app = App(dispatcher, address, audience)
    server = _Server(
        uvicorn.Config(
            app,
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

    async def begin() -> None:
        await core.start(DECLARED, audience, keep=not app.auth.settings.needs_token)
        core.keep_indexed(lambda: app.auth.audiences)
        app.ready.set()
        url = f"http://{address.url_host}:{listener.getsockname()[1]}/mcp"
        _log.info(
            "Serving at %s %s authentication.",
            url,
            "with" if app.auth.settings.needs_token else "without",
        )

    serving = asyncio.create_task(server.serve([listener]))
    core.tasks.start(begin())
    try:
        await stop.wait()
        stop.clear()
        await drain(app, listener, impatient=stop)
    finally:
        dispatcher.notifications.end_streams()
        dispatcher.parking.close()
        await app.endpoint.sessions.close()
        server.should_exit = True
        await serving
        await core.close()


def _check_access(settings: ServiceSettings, address: Address) -> None:
    if settings.problems:
        raise ConfigError(" ".join(settings.problems))
    if settings.needs_token and not (settings.tokens or settings.oidc):
        raise ConfigError(
            "toolSearch.tokens is empty, so nobody could pass authentication. Add a token, or "
            "remove the key to serve loopback without one."
        )
    if not (settings.needs_token or address.is_loopback):
        raise ConfigError(
            f"--http: {address.host} is beyond loopback, and no authentication is configured. "
            "Listen on 127.0.0.1, or set toolSearch.tokens or toolSearch.oidc."
        )


def _allow_more_files() -> None:
    """The usual 1,024 are soon gone: a client takes one, and a server's process three."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        if 0 <= soft < wanted:
            with contextlib.suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
