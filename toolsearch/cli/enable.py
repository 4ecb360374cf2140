"""`toolsearch enable`."""

from pathlib import Path

import click

from toolsearch.cli.common import config_of, say
from toolsearch.cli.options import config_option, index_option
from toolsearch.install.proxy_config import config_files
from toolsearch.install.switches import set_enabled


@click.command()
@click.argument("server")
@config_option
@index_option
def command(server: str, files: tuple[Path, ...], index: str | None) -> None:
    """Switch a server on again."""
    del index  # A running proxy lists the server by itself.
    say("\n".join(set_enabled(config_files(files), server, True)))
    if problem := config_of(files).problems.get(server):
        say(f"Running proxies take no edit until its entry is sound. {problem}")
