"""`toolsearch status`."""

import sys
from pathlib import Path

import click

from toolsearch.catalog.text import one_line
from toolsearch.cli import options
from toolsearch.cli.common import config_of, say, say_json
from toolsearch.cli.reports import as_document, remarks
from toolsearch.errors import ToolsearchError
from toolsearch.install.scopes import servers_outside
from toolsearch.proxy.survey import Survey, survey

_QUICK_TO_EMBED = 50


@click.command()
@click.option("--saved", is_flag=True, help="Report from the index, and start no server.")
@options.config_option
@options.index_option
@options.mode_option
@options.profile_option
@options.client_option
@options.json_option
def command(
    saved: bool,
    files: tuple[Path, ...],
    index: str | None,
    mode: str | None,
    profile: str | None,
    client: str | None,
    as_json: bool,
) -> None:
    """Show each server's health, tools and tokens; the mode, and why."""
    config = config_of(files, mode, client)
    start = "none" if saved else "all"
    found = survey(config, index, start=start, profile=profile, client=client, on_embedded=_few)
    outside = servers_outside(Path.cwd())
    if as_json:
        say_json(as_document(found) | {"outside": outside})
    else:
        _show(found)
        for name, servers in outside.items():
            if servers:
                listed = ", ".join(map(one_line, servers))
                say(f"Outside the proxy, in {name}: {listed}. See `toolsearch install {name}`.")
    sys.exit(2 if config.problems else 0)


def _few(done: int, total: int) -> None:
    """A report should not turn into a long job."""
    if total - done > _QUICK_TO_EMBED:
        raise ToolsearchError(
            f"{total - done:,} tools have no vector yet. `toolsearch index` or `serve` makes them."
        )


def _show(found: Survey) -> None:
    rows = [("server", "state", "tools", "tokens", "always loaded")]
    rows += [
        (one_line(s.name), s.state, f"{s.tools:,}", f"{s.tokens:,.0f}", f"{s.always_loaded or ''}")
        for s in found.servers
    ]
    width = max(len(row[0]) for row in rows)
    for name, state, tools, tokens, pinned in rows:
        say(f"{name:<{width}}  {state:<8} {tools:>6} {tokens:>9}  {pinned}".rstrip())
    view = found.view
    loading = "deferred" if view.deferred else "upfront"
    say(f"\nMode {view.settings.mode}: {loading}, as {found.reason}.")
    say(f"Resident: {view.resident_tokens:,.0f} tokens. All tools: {found.upfront_tokens:,.0f}.")
    if found.search and found.search.semantic:
        say(f"Search: keywords and vectors of {found.search.model}.")
    elif found.search:
        say(f"Search: lexical, by keyword only. {found.search.problem}")
    if not found.servers:
        say("The config has no servers. See `toolsearch install` and `toolsearch add`.")
    if view.profile.read_only and not found.tools:
        say("The profile is read-only, and no tool is covered by a server's trustReadOnly.")
    for line in [*(line for server in found.servers for line in remarks(server)), *found.notices]:
        say(line)
