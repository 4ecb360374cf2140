"""`toolsearch status` and `index`: both look at every server, and report what they found."""

import sys
from functools import partial
from pathlib import Path

import click

from toolsearch.catalog.text import counted
from toolsearch.cli import options, status_text
from toolsearch.cli.common import say, say_json
from toolsearch.cli.here import ambiguity, config_here, setup_here, unknown_server
from toolsearch.cli.progress import index_with_progress
from toolsearch.cli.status_text import remarks
from toolsearch.config.setup import Setup
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.install.overview import Overview, status_json
from toolsearch.proxy.status import Status, collect_status

_QUICK_TO_EMBED = 50


@click.command()
@click.argument("server", required=False)
@click.option("--saved", is_flag=True, help="Report from the index, and start no server.")
@click.option("--verbose", "-v", is_flag=True, help="Every server and note, and the files read.")
@options.config_option
@options.index_option
@options.mode_option
@options.profile_option
@options.client_option
@options.json_option
def status_command(
    server: str | None,
    saved: bool,
    verbose: bool,
    files: tuple[Path, ...],
    index: str | None,
    mode: str | None,
    profile: str | None,
    client: str | None,
    as_json: bool,
) -> None:
    """Show what works, which clients get it, and what that saves.

    It starts every server, and names rules that match nothing and definitions that changed.
    With SERVER, only that one is started, and its tools are listed.
    """
    try:
        config, index = config_here(files, index, mode, client, whole=True)
    except ConfigError:
        if not (files or as_json or (setup := setup_here((), client)).sources):
            for line in status_text.outside_lines(setup):
                say(line)
        raise
    start = "none" if saved else "all"
    look = partial(collect_status, config, index, start=start, profile=profile, client=client)
    if server is not None:
        if server not in (*config.servers, *config.problems, *config.disabled):
            raise unknown_server(config, server)
        _show_one(look(only=[server], embed=False), config.setup, server, as_json)
        sys.exit(2 if server in config.problems else 0)
    overview = Overview.of(look(on_embedded=_few), config.setup, Path.cwd())
    if as_json:
        say_json(overview.as_json())
    else:
        say("\n".join(status_text.screen(overview, index, verbose=verbose, named=bool(files))))
    sys.exit(2 if config.problems else 0)


def _few(done: int, total: int) -> None:
    """A report should not turn into a long job."""
    if total - done > _QUICK_TO_EMBED:
        raise ToolsearchError(
            f"{total - done:,} tools have no vector yet. `toolsearch index` or `serve` makes them."
        )


def _show_one(found: Status, setup: Setup, name: str, as_json: bool) -> None:
    view, reports = found.view, [report for report in found.servers if report.name == name]
    if not reports:
        raise ConfigError(f'Server "{name}" is not in the profile "{view.profile.name}".')
    own = view.servers[name].tools if name in view.servers else ()
    tools = [{"name": t.public, "tokens": round(t.tokens), "state": view.state_of(t)} for t in own]
    if as_json:
        document = status_json(found, setup)
        [row] = (row for row in document["servers"] if row["name"] == name)
        say_json(document | {"servers": [row | {"toolList": tools}]})
        return
    say("\n".join(status_text.table(reports, setup)))
    width = max((len(tool.public) for tool in own), default=0)
    for tool in tools:
        say(f"  {tool['name']:<{width}} {tool['tokens']:>7,}  {tool['state']}")
    for line in remarks(reports[0]):
        say(line)
    for entry in setup.placements(name) if setup.connections else ():
        say(f"Its entry is in {entry.file}.")
    if clients := setup.ambiguous.get(name):
        say(f"This is the entry of {clients[0]}: {ambiguity(clients)}")


@click.command()
@options.config_option
@options.index_option
@options.json_option
def index_command(files: tuple[Path, ...], index: str | None, as_json: bool) -> None:
    """List every server, embed what changed, and save it."""
    config, index = config_here(files, index)
    found = index_with_progress(config, index)
    assert found.search is not None
    lines = [line for server in found.servers for line in remarks(server)] + found.notices
    if found.search.problem:
        lines.append(f"Search is by keyword only. {found.search.problem}")
    for line in lines:
        say(line, err=True)
    if as_json:
        say_json(status_json(found, config.setup) | {"embedded": found.search.embedded})
    else:
        listed = sum(server.state == "ok" for server in found.servers)
        found_what = f"{counted(found.tools, 'tool')} from {counted(listed, 'server')}"
        say(f"{found_what}; {found.search.embedded:,} embedded.")
    failed = found.search.problem or found.unsaved or any(s.error for s in found.servers)
    sys.exit(2 if config.problems else 1 if failed else 0)
