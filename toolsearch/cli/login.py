"""`toolsearch login` and `logout`."""

from functools import partial
from pathlib import Path

import anyio
import click
from mcp.client.oauth import OAuthError

from toolsearch.cli import options
from toolsearch.cli.common import say
from toolsearch.cli.here import config_here, without_ambiguous
from toolsearch.downstream.oauth.account import Account, account_named
from toolsearch.downstream.oauth.failures import describe
from toolsearch.downstream.oauth.signin import log_in
from toolsearch.errors import ConfigError, ToolsearchError


@click.command()
@click.argument("server")
@click.option("--no-browser", is_flag=True, help="Only print the address to open.")
@options.config_option
@options.unused_index_option
@options.whose_option
def login_command(
    server: str, no_browser: bool, files: tuple[Path, ...], client: str | None
) -> None:
    """Log in to a remote server with OAuth."""
    account = _account(server, files, client)
    try:
        scopes = anyio.run(
            partial(log_in, account, browser=not no_browser, say=partial(say, err=True))
        )
    except OAuthError as error:
        cause = describe(error, account.server)
        raise ToolsearchError(f'The login to server "{server}" did not finish: {cause}') from None
    granted = f" Scopes: {' '.join(scopes)}." if scopes else ""
    say(f"Logged in to {server}.{granted}")


@click.command()
@click.argument("server")
@options.config_option
@options.unused_index_option
@options.whose_option
def logout_command(server: str, files: tuple[Path, ...], client: str | None) -> None:
    """Revoke and delete a remote server's OAuth tokens."""
    account = _account(server, files, client)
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
    say(outcome)


def _account(server: str, files: tuple[Path, ...], client: str | None) -> Account:
    config, _ = config_here(files, None, client=client)
    if not config.setup.placements(server):
        for entry in (entry for entry in config.setup.outside if entry.name == server):
            raise ConfigError(
                f'Server "{server}" is outside the proxy, so log in to it in {entry.clients[0]}.'
            )
    return account_named(without_ambiguous(config), server)
