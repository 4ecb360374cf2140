"""`toolsearch disable`."""

from pathlib import Path

import click

from toolsearch.cli.common import say
from toolsearch.cli.options import config_option, index_option
from toolsearch.install.proxy_config import config_files
from toolsearch.install.switches import set_enabled


@click.command()
@click.argument("server")
@config_option
@index_option
def command(server: str, files: tuple[Path, ...], index: str | None) -> None:
    """Switch a server off, and keep its entry."""
    del index  # Its listing stays, so that it is back at once.
    say("\n".join(set_enabled(config_files(files), server, False)))
