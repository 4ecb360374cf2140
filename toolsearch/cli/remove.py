"""`toolsearch remove`."""

from pathlib import Path

import click

from toolsearch.cli.common import say
from toolsearch.cli.options import config_option, index_option
from toolsearch.install.add_remove import remove_server
from toolsearch.install.proxy_config import config_files


@click.command()
@click.argument("name")
@config_option
@index_option
def command(name: str, files: tuple[Path, ...], index: str | None) -> None:
    """Remove a server from the config."""
    del index  # Another config may have the same server, so its vectors stay.
    for line in remove_server(config_files(files), name):
        say(line)
