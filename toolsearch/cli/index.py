"""`toolsearch index`."""

import sys
from pathlib import Path

import click

from toolsearch.catalog.text import counted
from toolsearch.cli import options
from toolsearch.cli.common import config_of, say, say_json
from toolsearch.cli.progress import index_with_progress
from toolsearch.cli.reports import as_document, remarks


@click.command()
@options.config_option
@options.index_option
@options.json_option
def index_command(files: tuple[Path, ...], index: str | None, as_json: bool) -> None:
    """List every server, embed what changed, and save it."""
    config = config_of(files)
    found = index_with_progress(config, index)
    assert found.search is not None
    lines = [line for server in found.servers for line in remarks(server)] + found.notices
    if found.search.problem:
        lines.append(f"Search is by keyword only. {found.search.problem}")
    for line in lines:
        say(line, err=True)
    if as_json:
        say_json(as_document(found) | {"embedded": found.search.embedded})
    else:
        listed = sum(server.state == "ok" for server in found.servers)
        found_what = f"{counted(found.tools, 'tool')} from {counted(listed, 'server')}"
        say(f"{found_what}; {found.search.embedded:,} embedded.")
    failed = found.search.problem or found.unsaved or any(s.error for s in found.servers)
    sys.exit(2 if config.problems else 1 if failed else 0)
