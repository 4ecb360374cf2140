"""`toolsearch serve`."""

import logging
import os
import sys
from collections.abc import Awaitable
from pathlib import Path

import click

from toolsearch.cli import options
from toolsearch.cli.common import config_of, log_to_stderr, view_key_of
from toolsearch.config.environment import PROCESS, PROJECT_CONFIG
from toolsearch.config.loops import refuse_to_nest
from toolsearch.config.system_variables import variable_key
from toolsearch.proxy.core import ProxyCore
from toolsearch.serve.loop import new_loop
from toolsearch.serve.stdio import serve_stdio


@click.command()
@options.config_option
@options.index_option
@options.mode_option
@click.option("--http", metavar="HOST:PORT", help="Serve Streamable HTTP at /mcp, not stdio.")
@click.option(
    "--no-auth",
    is_flag=True,
    help="With --http on loopback: ask for no token, so any local process can run your tools.",
)
@options.profile_option
@options.client_option
def serve_command(
    files: tuple[Path, ...],
    index: str | None,
    mode: str | None,
    http: str | None,
    no_auth: bool,
    profile: str | None,
    client: str | None,
) -> None:
    """Run the proxy, on stdio or over HTTP.

    On stdio, nothing but protocol goes to stdout. Over HTTP, clients need a token.
    """
    if no_auth and http is None:
        raise click.UsageError("--no-auth needs --http.")
    log_to_stderr(logging.INFO)
    for name, value in list(os.environ.items()):
        # A client passes an unset one on so.
        if variable_key(value) in (f"${{{name}}}", f"${{{name}:-}}"):
            del os.environ[name]
    # It is taken out, since a server behind this proxy may be a proxy with a config of its own.
    if project := os.environ.pop(PROJECT_CONFIG, None):
        files = (*(files or [PROCESS.default_config]), Path(project))
    config = config_of(files, mode, client)
    refuse_to_nest(config)
    view_key = view_key_of(config, profile, client)
    if http is None:
        run_and_exit(serve_stdio(ProxyCore(config, index), view_key))
    else:
        # A client on stdio does not wait for uvicorn and Starlette to load.
        from toolsearch.serve.http.address import Address
        from toolsearch.serve.http.run import serve_http

        address = Address.parse(http)
        run_and_exit(
            serve_http(ProxyCore(config, index, uses_host=False), view_key, address, no_auth)
        )


def run_and_exit(serving: Awaitable[None]) -> None:
    new_loop().run_until_complete(serving)
    # Children are gone and the store is saved. A thread that is deep in a native library, or
    # waiting for a database, must not crash or delay the exit.
    sys.stderr.flush()
    os._exit(0)
