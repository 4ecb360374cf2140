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
@click.option(
    "--no-auth",
    is_flag=True,
    help="With --http on loopback: ask for no token, so any local process can run your tools.",
)
@options.profile_option
@options.client_option
def command(
    files: tuple[Path, ...],
    index: str | None,
    mode: str | None,
    http: str | None,
    no_auth: bool,
    profile: str | None,
    client: str | None,
) -> None:
    """Run the proxy."""
    if no_auth and http is None:
        raise click.UsageError("--no-auth needs --http.")
    serve(files, index, mode, http, profile, client, no_auth)
