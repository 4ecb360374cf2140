"""`toolsearch approve`."""

import contextlib
from pathlib import Path

import click

from toolsearch.cli import options
from toolsearch.cli.changes import heading
from toolsearch.cli.common import config_of, say
from toolsearch.errors import ConfigError
from toolsearch.proxy.approvals import approve
from toolsearch.store.opening import open_store


@click.command()
@click.argument("server")
@options.config_option
@options.index_option
def command(server: str, files: tuple[Path, ...], index: str | None) -> None:
    """Accept a server's changed definitions, as last listed. The server is not asked again."""
    config = config_of(files)
    if server not in config.servers:
        known = ", ".join(config.servers) or "none"
        unknown = f'There is no enabled server "{server}". Servers: {known}.'
        raise ConfigError(config.problems.get(server, unknown))
    with contextlib.closing(open_store(index, must_write=True)) as store:
        found = approve(store, config.servers[server])
    for change in found:
        say(f"Approved {heading(change)}")
    if not found:
        say(f'Server "{server}" has no changes to approve.')
