"""Serves the page until it is told to stop."""

import asyncio
import secrets
from collections.abc import Callable

from toolsearch.config.settings import Config
from toolsearch.proxy.core import ProxyCore
from toolsearch.serve.http.address import Address
from toolsearch.serve.http.run import web_server
from toolsearch.serve.process import allow_more_files, stop_event
from toolsearch.ui.access import AccessCheck
from toolsearch.ui.app import make_app
from toolsearch.ui.dashboard import Dashboard


async def serve_page(
    config: Config, index: str | None, port: int, announce: Callable[[str], None]
) -> None:
    """`announce` gets the address, with the token in it."""
    stop, token = stop_event(), secrets.token_urlsafe(24)
    allow_more_files()
    with Address("127.0.0.1", port).listen() as listener:
        port = listener.getsockname()[1]
        async with ProxyCore(config, index) as core:
            dashboard = Dashboard(core)
            await dashboard.begin()
            server = web_server(AccessCheck(make_app(dashboard), port, token))
            serving = asyncio.create_task(server.serve([listener]))
            serving.add_done_callback(lambda _: stop.set())
            announce(f"http://127.0.0.1:{port}/?token={token}")
            await stop.wait()
            server.should_exit = True
            await serving
