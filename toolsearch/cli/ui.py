"""`toolsearch ui`."""

import asyncio
from pathlib import Path

import click

from toolsearch.cli import options
from toolsearch.cli.common import log_to_stderr, say
from toolsearch.cli.here import config_here
from toolsearch.serve.loop import new_loop
from toolsearch.ui.app import serve_page


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port. Default: a free one.",
)
@options.config_option
@options.index_option
@options.mode_option
def ui_command(port: int, files: tuple[Path, ...], index: str | None, mode: str | None) -> None:
    """Show servers, tools, searches and use on a local web page."""
    config, index = config_here(files, index, mode, whole=True)

    def announce(address: str) -> None:
        say(address)
        say("Open that address in a browser, and keep it to yourself. Ctrl-C ends it.", err=True)

    log_to_stderr()
    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(serve_page(config, index, port, announce))
