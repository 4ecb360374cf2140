"""`toolsearch remove`."""

from pathlib import Path

import click

from toolsearch.cli.common import say
from toolsearch.cli.options import config_option, index_option
from toolsearch.install import ours
from toolsearch.install.by_hand import remove_server


@click.command()
@click.argument("name")
@config_option
@index_option
def command(name: str, files: tuple[Path, ...], index: str | None) -> None:
    """Remove a server from the config."""
    del index  # Another config may have the same server, so its vectors stay.
    for line in remove_server(ours.config_files(files), name):
        say(line)
