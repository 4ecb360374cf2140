"""`toolsearch login` and `logout`."""

import os
from functools import partial
from pathlib import Path

import anyio
import click
from mcp.client.oauth import OAuthError

from toolsearch.cli import options
from toolsearch.cli.common import say
from toolsearch.cli.here import config_here, without_ambiguous
from toolsearch.config.environment import SERVICE_TOKEN
from toolsearch.downstream.oauth.account import LocalAccount, account_named
from toolsearch.downstream.oauth.failures import Commands, describe
from toolsearch.downstream.oauth.service_signin import Service
from toolsearch.downstream.oauth.signin import log_in
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.serve.loop import new_loop

_listening = partial(anyio.run, backend_options={"loop_factory": new_loop})
"""Runs a login, whose listener must outlast a connection that the browser resets."""

service_option = click.option(
    "--service",
    metavar="URL",
    help=f"For your own login at a team's service. Your token goes in {SERVICE_TOKEN}.",
)


@click.command()
@click.argument("server")
@click.option("--no-browser", is_flag=True, help="Only print the address to open.")
@service_option
@options.config_option
@options.unused_index_option
@options.whose_option
def login_command(
    server: str, no_browser: bool, service: str | None, files: tuple[Path, ...], client: str | None
) -> None:
    """Log in to a remote server with OAuth."""
    browser, tell = not no_browser, partial(say, err=True)
    if service is not None:
        scopes = _listening(partial(_service(service).log_in, server, browser=browser, say=tell))
    else:
        account = _account(server, files, client)
        try:
            scopes = _listening(partial(log_in, account, browser=browser, say=tell))
        except OAuthError as error:
            cause = describe(error, account.server, Commands.of(account.server))
            raise ToolsearchError(
                f'The login to server "{server}" did not finish: {cause}'
            ) from None
    granted = f" Scopes: {' '.join(scopes)}." if scopes else ""
    say(f"Logged in to {server}.{granted}")


@click.command()
@click.argument("server")
@service_option
@options.config_option
@options.unused_index_option
@options.whose_option
def logout_command(
    server: str, service: str | None, files: tuple[Path, ...], client: str | None
) -> None:
    """Revoke and delete a remote server's OAuth tokens."""
    if service is not None:
        say(_logout_outcome(server, *anyio.run(_service(service).log_out, server)))
        return
    account = _account(server, files, client)
    say(_logout_outcome(server, *anyio.run(account.log_out)))
    if folder := anyio.run(account.leave_earlier_login):
        say(
            f"A login that toolsearch 0.1.0 stored for this name and URL stays in {folder}, "
            "since it may be another config's. If it is not, delete that folder."
        )


def _logout_outcome(server: str, held: bool, revoked: bool) -> str:
    if not held:
        return f"There was no usable login to {server}; nothing is stored for it now."
    if revoked:
        return f"Logged out of {server}. Its tokens are revoked and deleted."
    return (
        f"Logged out of {server}. Its tokens are deleted here, but the server did not confirm "
        "revoking them; you can withdraw toolsearch's access in your account there."
    )


def _service(url: str) -> Service:
    # The token is taken out of the environment, which the browser inherits.
    return Service(url, os.environ.pop(SERVICE_TOKEN, ""))


def _account(server: str, files: tuple[Path, ...], client: str | None) -> LocalAccount:
    config, _ = config_here(files, None, client=client)
    if not config.setup.placements(server):
        for entry in (entry for entry in config.setup.outside if entry.name == server):
            raise ConfigError(
                f'Server "{server}" is outside the proxy, so log in to it in {entry.clients[0]}.'
            )
    return anyio.run(account_named, without_ambiguous(config), server)
