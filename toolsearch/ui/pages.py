"""Gathers what each screen shows. A function's name is its template's."""

import asyncio
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Generic, Self, TypeVar

from markupsafe import Markup

from toolsearch.catalog.text import tokens
from toolsearch.downstream.logs import log_path, read_log
from toolsearch.downstream.masking import stored_log_masker
from toolsearch.errors import ToolsearchError
from toolsearch.history.advice import advise
from toolsearch.history.events import EVERY_EVENT, PROBLEMS, Filter
from toolsearch.history.stats import SAVING_METHOD, Stats, read_stats
from toolsearch.history.tables import read_events
from toolsearch.proxy.status import unmatched_in_config
from toolsearch.proxy.switches import wider_denial
from toolsearch.report.charts import Axis, bar_chart, line_chart
from toolsearch.ui.dashboard import Dashboard, digest

_T = TypeVar("_T")
Asked = Mapping[str, str]
"""The query of the address."""
Shown = dict[str, Any]

_ROWS = 50
_LOG_LINES = 1000
_MISSES, _BARS, _FEWEST_DAYS = 15, 8, 7
_CHART = (480, 270)
_EVENTS = {
    "": EVERY_EVENT,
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


async def servers(dashboard: Dashboard, asked: Asked) -> Shown:
    core, reports = dashboard.core, await dashboard.servers()
    word = asked.get("q", "").strip().lower()
    # Faults come first, or among a thousand servers nobody would see them.
    reports.sort(key=lambda s: (not s.error, not (s.problems or s.held or s.changed), s.name))
    try:
        stats = await dashboard.read(lambda store: read_stats(store, misses=0))
    except ToolsearchError:
        stats = None
    return {
        "all": reports,
        "page": Paged.of([server for server in reports if word in server.name.lower()], asked),
        "listed_at": {
            name: known.saved.saved_at for name, known in core.registry.listings.known.items()
        },
        "uses": {use.server: use for use in stats.servers} if stats else {},
        "slips": unmatched_in_config(core),
    }


async def log(dashboard: Dashboard, asked: Asked) -> Shown:
    config, name = dashboard.core.config, asked.get("server", "")
    if name not in (*config.servers, *config.problems, *config.disabled):
        raise NotFound(f'There is no server "{name}".')
    text = "\n".join(await asyncio.to_thread(read_log, name, _LOG_LINES))
    text = stored_log_masker(config, name)(text)
    return {"name": name, "text": text, "path": str(log_path(name)), "most": _LOG_LINES}


async def tools(dashboard: Dashboard, asked: Asked) -> Shown:
    view, words = dashboard.view, asked.get("q", "").lower().split()
    server, state = asked.get("server"), asked.get("state")

    def matching() -> list[Any]:
        return [
            tool
            for name, entry in view.servers.items()
            if server in (None, "", name)
            for tool in entry.tools
            if (not state or view.state_of(tool) == state)
            and all(word in f"{tool.public} {tool.description}".lower() for word in words)
        ]

    page = Paged.of(await asyncio.to_thread(matching), asked)
    locks = {tool: wider_denial(view.servers[tool.server], tool) for tool in page.rows}
    return {"page": page, "locks": locks}


async def changes(dashboard: Dashboard, asked: Asked) -> Shown:
    await dashboard.await_changes()
    page = Paged.of(list(dashboard.changes.items()), asked, 10)
    return {"page": page, "digests": {name: digest(found) for name, found in page.rows}}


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
    return {"page": Paged.of(events[::-1], asked), "kinds": list(_EVENTS)}


async def usage(dashboard: Dashboard, asked: Asked) -> Shown:
    stats = await dashboard.read(lambda store: read_stats(store, misses=_MISSES))
    return {
        "stats": stats,
        "page": Paged.of(stats.tools, asked, 20),
        "advice": advise(stats, dashboard.view),
        "charts": _charts(stats) if stats.days else [],
        "method": SAVING_METHOD,
    }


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
