"""`toolsearch changes` and `approve`."""

import contextlib
from pathlib import Path

import click
from msgspec.structs import asdict

from toolsearch.catalog.text import one_line
from toolsearch.cli import options
from toolsearch.cli.common import say, say_json
from toolsearch.cli.here import config_here
from toolsearch.errors import ConfigError
from toolsearch.proxy.servers.approvals import Change, approve, changes, note_shown
from toolsearch.proxy.status import collect_status
from toolsearch.store.opening import open_store


@click.command()
@options.config_option
@options.index_option
@options.json_option
def changes_command(files: tuple[Path, ...], index: str | None, as_json: bool) -> None:
    """List every server, and show the definitions that changed since they were approved."""
    config, index = config_here(files, index)
    for server in collect_status(config, index, embed=False).servers:
        if server.error:
            say(server.error, err=True)
    with contextlib.closing(open_store(index)) as store:
        found: list[Change] = []
        for name, settings in config.servers.items():
            own = changes(store, settings)
            note_shown(store, name, own)
            found += own
    held = [config.servers[c.server].hold_changes and c.after is not None for c in found]
    if as_json:
        rows = [
            {**asdict(change), "change": change.kind, "held": is_held}
            for change, is_held in zip(found, held, strict=True)
        ]
        say_json({"changes": rows})
        return
    for change, is_held in zip(found, held, strict=True):
        say(_heading(change) + (", held" if is_held else ""))
        if change.after is not None:
            say("\n".join(f"  {line}" for line in change.diff))
    say("Run `toolsearch approve SERVER` to accept a server's changes." if found else "No changes.")


def _heading(change: Change) -> str:
    return f"{one_line(change.server)}: {one_line(change.tool) or 'instructions'} {change.kind}"


@click.command()
@click.argument("server")
@options.config_option
@options.index_option
def approve_command(server: str, files: tuple[Path, ...], index: str | None) -> None:
    """Accept a server's changed definitions, as last listed. The server is not asked again."""
    config, index = config_here(files, index)
    if server not in config.servers:
        known = ", ".join(config.servers) or "none"
        unknown = f'There is no enabled server "{server}". Servers: {known}.'
        raise ConfigError(config.problems.get(server, unknown))
    with contextlib.closing(open_store(index, must_write=True)) as store:
        found = approve(store, config.servers[server])
    for change in found:
        say(f"Approved {_heading(change)}")
    if not found:
        say(f'Server "{server}" has no changes to approve.')
