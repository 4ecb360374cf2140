"""`toolsearch logout`."""

from pathlib import Path

import anyio
import click

from toolsearch.catalog.text import printable
from toolsearch.cli.options import config_option, index_option
from toolsearch.config.load import load_config
from toolsearch.downstream.oauth.account import account_named


@click.command()
@click.argument("server")
@config_option
@index_option
def command(server: str, files: tuple[Path, ...], index: str | None) -> None:
    """Revoke and delete a remote server's OAuth tokens."""
    del index  # Accepted like everywhere else, but tokens are never kept there.
    held, revoked = anyio.run(account_named(load_config(files), server).log_out)
    if not held:
        outcome = f"There was no usable login to {server}; nothing is stored for it now."
    elif revoked:
        outcome = f"Logged out of {server}. Its tokens are revoked and deleted."
    else:
        outcome = (
            f"Logged out of {server}. Its tokens are deleted here, but the server did not confirm "
            "revoking them; you can withdraw toolsearch's access in your account there."
        )
    click.echo(printable(outcome))
