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
    account = account_named(load_config(files), server)
    held, revoked = anyio.run(account.log_out)
    if not held:
        outcome = f"There was no usable login to {server}; nothing is stored for it now."
    elif revoked:
        outcome = f"Logged out of {server}. Its tokens are revoked and deleted."
    else:
        outcome = (
            f"Logged out of {server}. Its tokens are deleted here, but the server did not confirm "
            "revoking them; you can withdraw toolsearch's access in your account there."
        )
    if folder := anyio.run(account.leave_earlier_login):
        outcome += (
            f"\nA login that toolsearch 0.1.0 stored for this name and URL stays in {folder}, "
            "since it may be another config's. If it is not, delete that folder."
        )
    click.echo(printable(outcome))
