"""`toolsearch forget`."""

import contextlib

import click

from toolsearch.catalog.text import counted
from toolsearch.cli import options
from toolsearch.cli.common import say
from toolsearch.store.opening import open_store


@click.command()
@options.config_option
@options.index_option
def command(files: object, index: str | None) -> None:
    """Clear the queries that search has learned from."""
    with contextlib.closing(open_store(index, must_write=True)) as store:
        say(f"Forgot {counted(store.forget(), 'learned pair')} of a query and a tool.")
