"""`toolsearch unpin`."""

from pathlib import Path

import click

from toolsearch.cli.options import config_option, index_option
from toolsearch.cli.pin import switch


@click.command()
@click.argument("name")
@config_option
@index_option
def command(name: str, files: tuple[Path, ...], index: str | None) -> None:
    """Let a server's tools, or one tool, be deferred again."""
    switch(name, files, index, on=False)
