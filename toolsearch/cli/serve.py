"""`toolsearch serve`."""

from pathlib import Path

import click

from toolsearch.cli import options
from toolsearch.cli.serving import serve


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
    serve(files, index, mode, http, profile, client)
