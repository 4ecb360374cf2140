"""`toolsearch pin`, `unpin`, `enable` and `disable`."""

from pathlib import Path

import click

from toolsearch.catalog.names.lookup import NameTable
from toolsearch.catalog.names.public import SEPARATOR, prefixes
from toolsearch.catalog.tool import Tool
from toolsearch.cli import options
from toolsearch.cli.common import say
from toolsearch.cli.here import config_here, setup_here
from toolsearch.config.settings import Config
from toolsearch.deferral.unmatched import suggestion
from toolsearch.deferral.view import View
from toolsearch.errors import ToolsearchError, UnknownServerError
from toolsearch.proxy.status import collect_status
from toolsearch.proxy.switches import set_enabled, set_pinned, set_server_pinned
from toolsearch.shell import shell_words


@click.command()
@click.argument("name")
@options.config_option
@options.index_option
def pin_command(name: str, files: tuple[Path, ...], index: str | None) -> None:
    """Always load a server's tools, or one tool. This sets `alwaysLoad`."""
    _pin(name, files, index, on=True)


def _pin(name: str, files: tuple[Path, ...], index: str | None, *, on: bool) -> None:
    config, index = config_here(files, index)
    if name in (*config.servers, *config.problems, *config.disabled):
        said = set_server_pinned(config.setup, name, on)
        if on and name in config.disabled:
            said.append(f"It is disabled. See `toolsearch enable {shell_words(name)}`.")
    else:
        view, tool = _find(name, config, index)
        if view.is_skill(tool):
            raise ToolsearchError(f"{tool.public} is a skill, and has no entry to be pinned in.")
        said = set_pinned(config.setup, view.servers[tool.server], tool, on)
        if on and (state := view.state_of(tool)) in ("denied", "held", "app only"):
            said.append(f"The model does not get it while it is {state}.")
    say("\n".join(said))


def _find(name: str, config: Config, index: str | None) -> tuple[View, Tool]:
    """From the saved listings. Servers are started only where those may lack the tool."""
    prefix = name.partition(SEPARATOR)[0]
    if prefix in config.disabled:
        raise ToolsearchError(
            f'Server "{prefix}" is disabled. See `toolsearch enable {shell_words(prefix)}`.'
        )
    if prefix in config.problems:
        raise ToolsearchError(config.problems[prefix])
    named = [n for n, own in prefixes(config.servers.values()).items() if prefix in (n, own)]
    for start in ("unlisted", "all") if named else ("unlisted",):
        found = collect_status(config, index, start=start, only=named or None, embed=False)
        tools = [tool for server in found.view.servers.values() for tool in server.tools]
        hits = [tools[position] for position in NameTable.of(tools).exact(name)]
        if len(hits) == 1:
            return found.view, hits[0]
        if hits:
            names = ", ".join(tool.public for tool in hits[:10])
            raise ToolsearchError(f'Several servers have a tool "{name}". Use one of: {names}.')
    known = (tool.public if SEPARATOR in name else tool.name for tool in tools)
    hint = suggestion(name, [*config.servers, *config.disabled, *known])
    errors = [server.error for server in found.servers if server.state == "failed" and server.error]
    statement = f'There is no server or tool "{name}".'
    if named:
        raise ToolsearchError("\n".join([f"{statement} {hint}".strip(), *errors]))
    raise UnknownServerError(prefix, statement, hint, *errors)


@click.command()
@click.argument("name")
@options.config_option
@options.index_option
def unpin_command(name: str, files: tuple[Path, ...], index: str | None) -> None:
    """Let a server's tools, or one tool, be deferred again."""
    _pin(name, files, index, on=False)


@click.command()
@click.argument("server")
@options.config_option
@options.unused_index_option
def enable_command(server: str, files: tuple[Path, ...]) -> None:
    """Switch a server on again."""
    say("\n".join(set_enabled(setup_here(files), server, True)))
    config, _ = config_here(files, None)
    if server in config.disabled:
        raise ToolsearchError(
            f"{server} stays off, since another setting of its client's switches it off."
        )
    if problem := config.problems.get(server):
        say(f"Running proxies take no edit until its entry is sound. {problem}")


@click.command()
@click.argument("server")
@options.config_option
@options.unused_index_option
def disable_command(server: str, files: tuple[Path, ...]) -> None:
    """Switch a server off, and keep its entry."""
    say("\n".join(set_enabled(setup_here(files), server, False)))
