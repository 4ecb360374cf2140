"""`toolsearch serve`."""

import asyncio
import logging
import os
import sys
from collections.abc import Awaitable
from pathlib import Path

import click

from toolsearch.cli import options
from toolsearch.cli.common import audience_of, config_of, log_to_stderr
from toolsearch.config.loops import refuse_to_nest
from toolsearch.proxy.core import ProxyCore


@click.command()
@options.config_option
@options.index_option
@options.mode_option
@click.option("--http", metavar="HOST:PORT", help="Serve Streamable HTTP at /mcp, not stdio.")
@options.profile_option
@options.client_option
def command(
    files: tuple[Path, ...],
    index: str | None,
    mode: str | None,
    http: str | None,
    profile: str | None,
    client: str | None,
) -> None:
    """Run the proxy."""
    log_to_stderr(logging.INFO)
    config = config_of(files, mode, client)
    refuse_to_nest(config)
    audience = audience_of(config, profile, client)
    if http is None:
        from toolsearch.serve.stdio import serve_stdio

        serving = serve_stdio(ProxyCore(config, index), audience)
    else:
        from toolsearch.serve.http.address import Address
        from toolsearch.serve.http.run import serve_http

        address = Address.parse(http)
        serving = serve_http(ProxyCore(config, index), audience, address)
    run_and_exit(serving)


def run_and_exit(serving: Awaitable[None]) -> None:
    asyncio.new_event_loop().run_until_complete(serving)
    # Children are gone and the store is saved. A thread that is deep in a native library, or
    # waiting for a database, must not crash or delay the exit.
    sys.stderr.flush()
    os._exit(0)
