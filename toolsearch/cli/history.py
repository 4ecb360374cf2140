"""`toolsearch history`."""

import contextlib
import json
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import click

from toolsearch.catalog.text import counted
from toolsearch.cli import filters, options
from toolsearch.cli.common import say, say_json
from toolsearch.history.events import EVERY_EVENT, OUTCOMES, PROBLEMS, Event, Filter, Query
from toolsearch.history.tables import MAX_EVENTS, read_events
from toolsearch.protocol.messages import Json
from toolsearch.report.sections import duration
from toolsearch.store.database import StoreError
from toolsearch.store.store import Store

_POLL_SECONDS = 0.5
_HITS_SHOWN = 3


@click.command()
@options.last_option("--limit", 50)
@options.follow_option
@filters.since_option
@click.option("--kind", type=click.Choice(["search", "call"]), help="Only searches, or calls.")
@filters.server_option
@filters.tool_option
@click.option(
    "--outcome", "outcomes", type=click.Choice(OUTCOMES), multiple=True, help="It can be repeated."
)
@click.option("--errors", is_flag=True, help="Only errors, refusals and failures.")
@click.option("--missed", is_flag=True, help="Only searches that missed.")
@click.option("--script", metavar="ID", help="Only this script and its calls.")
@filters.client_option
@filters.identity_option
@options.config_option
@options.index_option
@options.json_option
def command(
    limit: int,
    follow: bool,
    outcomes: tuple[str, ...],
    errors: bool,
    files: object,
    index: str | None,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Show searches and calls, one by one."""
    wanted = Filter(outcomes=outcomes + (PROBLEMS if errors else ()), **chosen)
    with filters.opened_record(index) as store:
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
            say(filters.NOTHING_RECORDED if wanted == EVERY_EVENT else "No event matches.")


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
