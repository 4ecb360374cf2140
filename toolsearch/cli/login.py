"""`toolsearch login`."""

from functools import partial
from pathlib import Path

import anyio
import click
from mcp.client.oauth import OAuthError

from toolsearch.catalog.text import printable
from toolsearch.cli.options import config_option, index_option
from toolsearch.config.load import load_config
from toolsearch.downstream.oauth.account import account_named
from toolsearch.downstream.oauth.failures import describe
from toolsearch.downstream.oauth.signin import log_in
from toolsearch.errors import ToolsearchError


@click.command()
@click.argument("server")
@click.option("--no-browser", is_flag=True, help="Only print the address to open.")
@config_option
@index_option
def command(server: str, no_browser: bool, files: tuple[Path, ...], index: str | None) -> None:
    """Log in to a remote server with OAuth."""
    del index  # Accepted like everywhere else, but tokens are never kept there.
    account = account_named(load_config(files), server)
    try:
        scopes = anyio.run(partial(log_in, account, browser=not no_browser, say=_say))
    except OAuthError as error:
        cause = describe(error, account.server)
        raise ToolsearchError(f'The login to server "{server}" did not finish: {cause}') from None
    granted = f" Scopes: {' '.join(scopes)}." if scopes else ""
    click.echo(printable(f"Logged in to {server}.{granted}"))


def _say(text: str) -> None:
    click.echo(printable(text), err=True)
