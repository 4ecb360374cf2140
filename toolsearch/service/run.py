"""Runs the service until it is told to stop."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator

import uvicorn

from toolsearch.config.settings import Config
from toolsearch.errors import ConfigError
from toolsearch.exposure.view import Audience
from toolsearch.runtime.runtime import Runtime
from toolsearch.runtime.upkeep import Upkeep
from toolsearch.server.front import Front
from toolsearch.server.http.endpoint import DECLARED, Endpoint
from toolsearch.server.signals import stop_event
from toolsearch.service.address import Address
from toolsearch.service.app import App
from toolsearch.store.store import Store

_log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals are ours, so that children are ended too.


async def serve_http(config: Config, store: Store, audience: Audience, address: Address) -> None:
    if not address.is_loopback:
        raise ConfigError(
            f"--http: {address.host} is beyond loopback, and no authentication is configured. "
            "Listen on 127.0.0.1, or set toolSearch.tokens."
        )
    listener, stop, runtime = address.listen(), stop_event(), Runtime(config, store)
    front = Front(runtime)
    endpoint = Endpoint(front)
    app = App(endpoint, address, audience)
    options = uvicorn.Config(
        app, lifespan="off", log_config=None, access_log=False, timeout_graceful_shutdown=2
    )
    server = _Server(options)

    async def begin() -> None:
        await runtime.load(DECLARED)
        await Upkeep(runtime, audience, keep_started=True).begin()
        runtime.on_snapshot.append(lambda *_: runtime.warm([audience]))
        runtime.warm([audience])
        app.ready.set()
        _log.info("Serving at http://%s:%d/mcp", address.url_host, listener.getsockname()[1])

    serving = asyncio.create_task(server.serve([listener]))
    runtime.tasks.start(begin())
    try:
        await stop.wait()
    finally:
        front.notices.end_streams()
        front.parking.close()
        await endpoint.sessions.close()
        server.should_exit = True
        await serving
        await runtime.close()
