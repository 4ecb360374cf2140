"""`toolsearch history` and `stats`: the record's events one by one, and summed."""

import contextlib
import json
import os
import re
import time
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import click

from toolsearch.catalog.text import counted, one_line
from toolsearch.cli import options
from toolsearch.cli.common import opened_record, say, say_json
from toolsearch.cli.here import config_here, index_here, setup_here
from toolsearch.errors import ToolsearchError
from toolsearch.history.advice import advise
from toolsearch.history.events import EVERY_EVENT, OUTCOMES, PROBLEMS, Event, Filter, Query
from toolsearch.history.stats import Stats, read_stats
from toolsearch.history.tables import MAX_EVENTS, read_events
from toolsearch.protocol.messages import Json
from toolsearch.proxy.status import collect_status
from toolsearch.report.sections import duration
from toolsearch.report.usage import stats_document, stats_lines
from toolsearch.store.database import StoreError
from toolsearch.store.store import Store

_POLL_SECONDS = 0.5
_HITS_SHOWN = 3
_MISSES_LISTED = 100
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_NOTHING_RECORDED = (
    "Nothing is recorded yet. Searches and calls are recorded unless toolSearch.history is off, "
    "which by default it is when toolSearch.learn is."
)


def _moment(context: click.Context, parameter: click.Parameter, text: str | None) -> float:
    if text is None:
        return 0
    if span := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhdw])", text):
        return time.time() - float(span[1]) * _UNITS[span[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError, OSError):
        raise click.BadParameter(
            f'"{one_line(text)}" is not a time. Give one such as 30m, 2h, 7d or 2026-05-01T09:00.'
        ) from None


_since_option = click.option(
    "--since",
    metavar="TIME",
    callback=_moment,
    help="From then on: 30m, 2h, 7d or 2026-05-01T09:00.",
)
_server_option = click.option("--server", metavar="NAME", help="Only calls to this server.")
_tool_option = click.option("--tool", metavar="NAME", help="Only this tool, such as git__git_log.")
_client_option = click.option("--client", metavar="NAME", help="Only the client of this name.")
_identity_option = click.option("--identity", metavar="NAME", help="Only this user of the service.")


@click.command()
@options.last_option("--limit", 50)
@options.follow_option
@_since_option
@click.option("--kind", type=click.Choice(["search", "call"]), help="Only searches, or only calls.")
@_server_option
@_tool_option
@click.option(
    "--outcome",
    "outcomes",
    type=click.Choice(OUTCOMES),
    multiple=True,
    help="Only this outcome. Repeatable.",
)
@click.option("--errors", is_flag=True, help="Only errors, refusals and failures.")
@click.option("--missed", is_flag=True, help="Only searches that missed.")
@click.option("--script", metavar="ID", help="Only this script and its calls.")
@_client_option
@_identity_option
@options.config_option
@options.index_option
@options.json_option
def history_command(
    limit: int,
    follow: bool,
    outcomes: tuple[str, ...],
    errors: bool,
    files: tuple[Path, ...],
    index: str | None,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Show searches and calls, one by one."""
    wanted = Filter(outcomes=outcomes + (PROBLEMS if errors else ()), **chosen)
    with opened_record(index_here(files, index)) as store:
        events = read_events(store, wanted, limit=min(limit or MAX_EVENTS, MAX_EVENTS))
        if follow:
            with contextlib.suppress(KeyboardInterrupt):
                for event in _following(store, wanted, events):
                    say(json.dumps(_as_json(event)) if as_json else _as_text(event))
        elif as_json:
            say_json([_as_json(event) for event in events])
        elif events:
            say("\n".join(map(_as_text, events)))
        else:
            say(_why_empty(wanted, files))


def _why_empty(wanted: Filter, files: tuple[Path, ...]) -> str:
    if wanted != EVERY_EVENT:
        return "No event matches."
    wrapped = " A client's calls to wrapped servers are never recorded."
    return _NOTHING_RECORDED + wrapped * bool(setup_here(files).wrapped)


def _following(store: Store, wanted: Filter, events: list[Event]) -> Iterator[Event]:
    last, fault = 0, ""
    while True:
        yield from events
        last = events[-1].id if events else last
        time.sleep(_POLL_SECONDS)
        try:
            events, fault = read_events(store, wanted, after=last), ""
        except StoreError as error:
            if not fault:
                say(f"toolsearch: {error} It is tried again.", err=True)
            events, fault = [], str(error)


def _as_json(event: Event) -> Json:
    return {
        "id": event.id,
        "time": datetime.fromtimestamp(event.at).astimezone().isoformat(timespec="milliseconds"),
        "kind": event.kind,
        "client": event.client,
        "identity": event.identity,
        "conversation": event.conversation,
        "script": event.script or None,
        "server": event.server,
        "tool": event.tool,
        "outcome": event.outcome,
        "reason": event.reason or None,
        "undeclared": event.undeclared or None,
        "seconds": round(event.seconds, 6),
        "tokens": event.tokens,
        "withheldTokens": event.withheld,
        "queries": [
            {"query": q.text, "hits": q.hits, "miss": q.miss or None, "ledTo": q.led_to or None}
            for q in event.queries
        ],
    }


def _as_text(event: Event) -> str:
    who = " ".join(filter(None, [event.identity, event.client])) or "-"
    facts = [event.outcome, duration(event.seconds)]
    if event.tokens:
        facts.append(counted(event.tokens, "token"))
    if event.script:
        facts.append(f"script {event.script}")
    elif event.withheld:
        facts.append(f"{event.withheld:,} of them cut")
    when = f"{datetime.fromtimestamp(event.at):%Y-%m-%d %H:%M:%S}"
    details = [*map(_query_line, event.queries), event.reason]
    if event.undeclared:
        details.append(f"Sent, but not in the tool's schema: {event.undeclared}.")
    first = f"{when}  {who}  {event.tool or '(no name)'}  {', '.join(facts)}"
    return "\n    ".join([first, *filter(None, details)])


def _query_line(query: Query) -> str:
    shown = [*query.hits[:_HITS_SHOWN], *(["..."] if query.hits[_HITS_SHOWN:] else [])]
    notes = [query.miss and f"missed: {query.miss}", query.led_to and f"led to {query.led_to}"]
    note = "; ".join(filter(None, notes))
    return f'"{query.text}" -> {", ".join(shown) or "nothing"}{note and f" ({note})"}'


@click.command()
@_since_option
@_server_option
@_tool_option
@_client_option
@_identity_option
@click.option(
    "--export-misses",
    "export",
    type=options.UserPath(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Write the queries that missed to a new file, for `bench --queries`.",
)
@options.config_option
@options.index_option
@options.profile_option
@options.json_option
def stats_command(
    export: Path | None,
    files: tuple[Path, ...],
    index: str | None,
    profile: str | None,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Sum up the record: use, errors, misses, tokens saved, and advice."""
    wanted = Filter(**chosen)
    config = None
    if setup_here(files).sources:
        config, index = config_here(files, index)
    with opened_record(index) as store:
        stats = read_stats(store, wanted, misses=MAX_EVENTS if export else _MISSES_LISTED)
    advice = []
    # Narrowed to one server or tool, the record would make all others look unused.
    if config is not None and wanted.server is None and wanted.tool is None:
        view = collect_status(config, index, start="none", embed=False, profile=profile).view
        advice = advise(stats, view, config.setup.wrapped)
    if as_json:
        say_json(stats_document(stats, advice))
    elif stats.days:
        say("\n".join(stats_lines(stats, advice)))
    else:
        say(_why_empty(wanted, files))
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
