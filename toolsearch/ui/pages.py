"""Gathers what each screen shows. A function's name is its template's."""

import asyncio
import contextlib
import json
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar

from markupsafe import Markup

from toolsearch.catalog.text import tokens
from toolsearch.config.setup import Placement
from toolsearch.downstream.logs import log_path, read_log
from toolsearch.downstream.masking import stored_log_masker
from toolsearch.errors import ToolsearchError
from toolsearch.history.advice import advise
from toolsearch.history.events import EVERY_EVENT, PROBLEMS, Filter
from toolsearch.history.stats import SAVING_METHOD, Stats, Use, read_stats
from toolsearch.history.tables import read_events
from toolsearch.proxy.status import ServerReport, unmatched_in_config, view_without
from toolsearch.proxy.switches import wider_denial
from toolsearch.report.charts import Axis, bar_chart, line_chart
from toolsearch.store.store import Store
from toolsearch.ui.dashboard import Dashboard

_T = TypeVar("_T")
Asked = Mapping[str, str]
"""The query of the address."""
Shown = dict[str, Any]

_ROWS = 50
_LOG_LINES = 1000
_MISSES, _BARS, _FEWEST_DAYS = 15, 8, 7
_CHART = (480, 270)
_STATES = ("pinned", "upfront", "deferred", "held", "app only", "denied")
_EVENTS = {
    "searches": Filter(kind="search"),
    "missed": Filter(missed=True),
    "calls": Filter(kind="call"),
    "problems": Filter(outcomes=PROBLEMS),
}


class NotFound(Exception):
    """The address names something that is not there."""


@dataclass(frozen=True)
class Paged(Generic[_T]):
    """One page of a long list."""

    rows: Sequence[_T]
    number: int
    last: int
    total: int

    @classmethod
    def of(cls, rows: Sequence[_T], asked: Asked, size: int = _ROWS) -> Self:
        last = math.ceil(len(rows) / size) or 1
        number = min(_page_number(asked), last)
        return cls(rows[(number - 1) * size : number * size], number, last, len(rows))


class Place(NamedTuple):
    """A file that has servers, and the clients that get them. A project's sort first."""

    is_users: bool
    wrapped: bool
    clients: tuple[str, ...]
    also: tuple[str, ...]
    file: Path

    @classmethod
    def of(cls, entry: Placement) -> Self:
        return cls(
            not entry.project, entry.kind == "wrapped", entry.clients, entry.also, entry.file
        )


@dataclass(frozen=True)
class ServerRow:
    """A server's report, with its use."""

    report: ServerReport
    use: Use | None
    """From the history."""
    last_used: float | None
    """Of a call that succeeded. That outlasts the history, and is kept without it too."""
    places: tuple[Place, ...]
    unused: bool


_SERVERS: dict[str, Callable[[ServerRow], bool]] = {
    "failing": lambda row: bool(row.report.error),
    "unused": lambda row: row.unused,
    "off": lambda row: row.report.state == "disabled",
}


async def servers(dashboard: Dashboard, asked: Asked) -> Shown:
    core, stats = dashboard.core, None
    with contextlib.suppress(ToolsearchError):
        stats = await dashboard.read(lambda store: read_stats(store, misses=0))
    rows = sorted(await _server_rows(dashboard, stats), key=_by_place_with_faults_first)
    word, wanted = asked.get("q", "").strip().lower(), _SERVERS.get(asked.get("show", ""))
    matching = [r for r in rows if word in r.report.name.lower() and (not wanted or wanted(r))]
    outside = defaultdict(list)
    for entry in core.config.setup.outside:
        if word in entry.name.lower() and not wanted:
            outside[Place.of(entry)].append(entry)
    view, wrapped = dashboard.view, dashboard.only_wrapped
    return {
        "all": [row.report for row in rows],
        "proxied": await asyncio.to_thread(view_without, view, wrapped) if wrapped else view,
        "counts": {kind: sum(map(is_one, rows)) for kind, is_one in _SERVERS.items()},
        "page": Paged.of(matching, asked),
        "listed_at": {
            name: known.saved.saved_at for name, known in core.registry.listings.known.items()
        },
        "outside": outside,
        "slips": [*core.config.setup.notices, *unmatched_in_config(core)],
    }


async def log(dashboard: Dashboard, asked: Asked) -> Shown:
    config, name = dashboard.core.config, asked.get("server", "")
    if name not in (*config.servers, *config.problems, *config.disabled):
        raise NotFound(f'There is no server "{name}".')
    text = "\n".join(await asyncio.to_thread(read_log, name, _LOG_LINES))
    text = stored_log_masker(config, name)(text)
    return {"name": name, "text": text, "path": log_path(name), "most": _LOG_LINES}


async def tools(dashboard: Dashboard, asked: Asked) -> Shown:
    view, words = dashboard.view, asked.get("q", "").lower().split()
    server, state = asked.get("server"), asked.get("state")

    def matching() -> list[Any]:
        return [
            tool
            for name, entry in view.servers.items()
            if server in (None, "", name)
            for tool in entry.tools
            if (state not in _STATES or view.state_of(tool) == state)
            and all(word in f"{tool.public} {tool.description}".lower() for word in words)
        ]

    page = Paged.of(await asyncio.to_thread(matching), asked)
    locks = {tool: wider_denial(view.servers[tool.server], tool) for tool in page.rows}
    return {
        "page": page,
        "locks": locks,
        "servers": _server_options(dashboard, asked),
        "states": {"": "Any state"} | {each: each.capitalize() for each in _STATES},
    }


async def changes(dashboard: Dashboard, asked: Asked) -> Shown:
    await dashboard.await_changes()
    page = Paged.of(list(dashboard.changes.items()), asked, 10)
    return {"page": page, "offers": {name: dashboard.offer(found) for name, found in page.rows}}


async def search(dashboard: Dashboard, asked: Asked) -> Shown:
    if not asked.get("q", "").strip():
        return {"text": None}
    result = await dashboard.search(asked["q"])
    text = result["content"][0]["text"]
    answer = None if result.get("isError") else json.loads(text)
    return {"text": text, "answer": answer, "tokens": tokens(text)}


async def activity(dashboard: Dashboard, asked: Asked) -> Shown:
    wanted = _EVENTS.get(asked.get("show", ""), EVERY_EVENT)
    wanted = wanted._replace(server=asked.get("server") or None)
    limit = _page_number(asked) * _ROWS + 1  # One more tells whether there is a next page.
    events = await dashboard.read(lambda store: read_events(store, wanted, limit=limit))
    return {"page": Paged.of(events[::-1], asked), "servers": _server_options(dashboard, asked)}


async def usage(dashboard: Dashboard, asked: Asked) -> Shown:
    stats = await dashboard.read(lambda store: read_stats(store, misses=_MISSES))
    return {
        "unused": [row.report for row in await _server_rows(dashboard, stats) if row.unused],
        "stats": stats,
        "page": Paged.of(stats.tools, asked, 20),
        "advice": advise(stats, dashboard.view, dashboard.core.config.setup.wrapped),
        "charts": _charts(stats) if stats.days else [],
        "method": SAVING_METHOD,
    }


async def _server_rows(dashboard: Dashboard, stats: Stats | None) -> list[ServerRow]:
    """`stats` is None if the index cannot be read, and then nothing is known of use."""
    last_used: dict[str, float] = {}
    with contextlib.suppress(ToolsearchError):
        for usage in await dashboard.read(Store.usage):
            last_used[usage.server] = max(usage.last_used, last_used.get(usage.server, 0))
    uses = {use.server: use for use in stats.servers} if stats else {}
    places = defaultdict(list)
    for entry in dashboard.core.config.setup.servers:
        if entry.kind != "outside":
            places[entry.name].append(Place.of(entry))

    def row(report: ServerReport) -> ServerRow:
        use, last, own = uses.get(report.name), last_used.get(report.name), places[report.name]
        # A wrapper records no calls.
        is_counted = stats and report.tools and not any(place.wrapped for place in own)
        return ServerRow(report, use, last, tuple(own), bool(is_counted and not (use or last)))

    return [row(report) for report in await dashboard.servers()]


def _by_place_with_faults_first(row: ServerRow) -> tuple[object, ...]:
    report = row.report
    has_remarks = report.problems or report.held or report.changed
    return not row.places, row.places, not report.error, not has_remarks, report.name


def _server_options(dashboard: Dashboard, asked: Asked) -> dict[str, str]:
    """For a filter. The history also has servers that are gone, or are another project's."""
    config, named = dashboard.core.config, asked.get("server")
    options = {named: f"{named} (not in this config)"} if named else {}
    options |= {name: f"{name} (off)" for name in config.disabled}
    options |= {name: f"{name} (invalid)" for name in config.problems}
    options |= {name: name for name in dashboard.view.servers}
    return {"": "All servers"} | dict(sorted(options.items()))


def _charts(stats: Stats) -> list[Markup]:
    days = {day.day.toordinal(): day for day in stats.days}
    last = max(date.today().toordinal(), *days)
    step = math.ceil(max(last - min(days), _FEWEST_DAYS - 1) / (_FEWEST_DAYS - 1))
    ticks = range(last - step * (_FEWEST_DAYS - 1), last + 1, step)
    across = Axis(ticks, lambda day: f"{date.fromordinal(int(day)):%b %d}")

    def by_day(title: str, fields: Mapping[str, str]) -> Markup:
        series = {
            name: [(day, getattr(days.get(day), field, 0)) for day in range(ticks[0], last + 1)]
            for name, field in fields.items()
        }
        up = Axis.up_to(max(n for points in series.values() for _, n in points), _short, 1)
        return line_chart(title, series, (across, up), "", _CHART)

    charts = [
        by_day("Use by day", {"problems": "problems", "calls": "calls", "searches": "searches"}),
        by_day("Tokens for tools, by day", {"with every tool upfront": "upfront", "sent": "sent"}),
    ]
    for title, uses in (
        ("tools", [u for u in stats.tools if u.server]),
        ("servers", stats.servers),
    ):
        if top := uses[:_BARS]:
            counts = {"problems": [u.problems for u in top], "calls": [u.calls for u in top]}
            labels = [use.tool or use.server for use in top]
            charts.append(bar_chart(f"The most called {title}", labels, counts, _CHART[0]))
    return charts


def _short(number: float) -> str:
    units = ((1e9, "B"), (1e6, "M"), (1e3, "k"))
    return next(
        (f"{number / size:g}{unit}" for size, unit in units if number >= size), f"{number:g}"
    )


def _page_number(asked: Asked) -> int:
    text = asked.get("page", "")
    return max(int(text), 1) if text.isascii() and text.isdigit() and len(text) < 7 else 1
