"""`toolsearch stats`."""

import json
import os
from functools import partial
from pathlib import Path
from typing import Any

import click

from toolsearch.catalog.text import counted
from toolsearch.cli import filters, options
from toolsearch.cli.common import config_of, say, say_json
from toolsearch.config.environment import PROCESS
from toolsearch.errors import ToolsearchError
from toolsearch.history.advice import advise
from toolsearch.history.events import EVERY_EVENT, Filter
from toolsearch.history.stats import Stats, read_stats
from toolsearch.history.tables import MAX_EVENTS
from toolsearch.proxy.survey import survey
from toolsearch.report.usage import stats_document, stats_lines

_MISSES_LISTED = 100


@click.command()
@filters.since_option
@filters.server_option
@filters.tool_option
@filters.client_option
@filters.identity_option
@click.option(
    "--export-misses",
    "export",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Write the queries that missed to a new file, for `bench --queries`.",
)
@options.config_option
@options.index_option
@options.profile_option
@options.json_option
def command(
    export: Path | None,
    files: tuple[Path, ...],
    index: str | None,
    profile: str | None,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Sum up the record: use, errors, misses, tokens saved, and advice."""
    wanted = Filter(**chosen)
    config = config_of(files) if files or PROCESS.default_config.exists() else None
    with filters.opened_record(index) as store:
        stats = read_stats(store, wanted, misses=MAX_EVENTS if export else _MISSES_LISTED)
    advice = []
    # Narrowed to one server or tool, the record would make all others look unused.
    if config is not None and wanted.server is None and wanted.tool is None:
        view = survey(config, index, start="none", embed=False, profile=profile).view
        advice = advise(stats, view)
    if as_json:
        say_json(stats_document(stats, advice))
    elif stats.days:
        say("\n".join(stats_lines(stats, advice)))
    else:
        say(filters.NOTHING_RECORDED if wanted == EVERY_EVENT else "No event matches.")
    if export is not None:
        _export(stats, export)


def _export(stats: Stats, path: Path) -> None:
    relevant: dict[str, list[str]] = {}
    for miss in stats.misses:
        tools = relevant.setdefault(miss.query, [])
        if miss.led_to and miss.led_to not in tools:
            tools.append(miss.led_to)
    rows = [{"query": query, "relevant": tools} for query, tools in relevant.items() if query]
    if not rows:
        say(f"No query missed, so {path} was not written.", err=True)
        return
    try:
        # Never over an earlier file, which may hold a user's labels.
        with open(path, "x", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
            file.writelines(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)
    except OSError as error:
        raise ToolsearchError(f"{path}: cannot be written: {error.strerror}.") from None
    open_rows = sum(not row["relevant"] for row in rows)
    hint = f' {open_rows:,} led to no call: fill in their "relevant".' if open_rows else ""
    say(f"Wrote {counted(len(rows), 'line')} to {path}.{hint}", err=True)
