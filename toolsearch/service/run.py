"""Runs the service until it is told to stop."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import Iterator

import uvicorn

from toolsearch.config.settings import Config, ServiceSettings
from toolsearch.errors import ConfigError
from toolsearch.exposure.view import Audience
from toolsearch.runtime.runtime import Runtime
from toolsearch.runtime.upkeep import Upkeep
from toolsearch.server.front import Front
from toolsearch.server.http.endpoint import DECLARED
from toolsearch.server.signals import stop_event
from toolsearch.service.address import Address
from toolsearch.service.app import App
from toolsearch.service.draining import drain
from toolsearch.service.logs import log_as_json
from toolsearch.store.store import Store

_KEEP_ALIVE_SECONDS = 75
"""Longer than clients and balancers keep an idle connection, so none is closed as it is reused."""
_OPEN_FILES = 10_240
_log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals are ours, so that children are ended too.


async def serve_http(config: Config, store: Store, audience: Audience, address: Address) -> None:
    _check_access(config.settings.service, address)
    listener, stop, runtime = address.listen(), stop_event(), Runtime(config, store)
    log_as_json()
    _allow_more_files()
    front = Front(runtime)
    app = App(front, address, audience)
    upkeep = Upkeep(runtime, audience, keep_started=not app.gate.guarded)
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
        await runtime.load(DECLARED)
        await upkeep.begin()
        runtime.on_snapshot.append(lambda *_: runtime.warm(app.gate.audiences))
        runtime.warm(app.gate.audiences)
        app.ready.set()
        url = f"http://{address.url_host}:{listener.getsockname()[1]}/mcp"
        _log.info(
            "Serving at %s %s authentication.", url, "with" if app.gate.guarded else "without"
        )

    serving = asyncio.create_task(server.serve([listener]))
    runtime.tasks.start(begin())
    try:
        await stop.wait()
        stop.clear()
        await drain(app, listener, impatient=stop)
    finally:
        front.notices.end_streams()
        front.parking.close()
        await app.endpoint.sessions.close()
        server.should_exit = True
        await serving
        await runtime.close()


def _check_access(settings: ServiceSettings, address: Address) -> None:
    if settings.problems:
        raise ConfigError(" ".join(settings.problems))
    if settings.guarded and not (settings.tokens or settings.oidc):
        raise ConfigError(
            "toolSearch.tokens is empty, so nobody could pass authentication. Add a token, or "
            "remove the key to serve loopback without one."
        )
    if not (settings.guarded or address.is_loopback):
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
