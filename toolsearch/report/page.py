"""A report as one HTML page that loads nothing and runs nothing."""

from collections.abc import Iterator, Sequence
from html import escape

from toolsearch.catalog.text import printable
from toolsearch.report.charts import Axis, bar_chart, line_chart
from toolsearch.report.costs import Prices, bills_by_turn
from toolsearch.report.report import Report
from toolsearch.report.sections import CONVERSATION, RESIDENT, sections, verdicts

_WIDTH = 800
_MAX_BARS = 12
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>toolsearch bench</title>
<style>
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 800px; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #8885 }
svg { display: block; max-width: 100%; height: auto; margin: 1.5rem 0 }
div { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; text-align: right; border-bottom: 1px solid #8883 }
tr > :first-child { text-align: left; padding-left: 0 }
section p { margin: .5rem 0; font-size: .9rem; opacity: .8; white-space: pre-wrap }
</style>
<h1>Deferred against upfront</h1>"""


def as_page(report: Report) -> str:
    charts = {
        RESIDENT: [_server_chart(report)],
        CONVERSATION: [
            _cost_chart(report, report.prices, "Cost so far, with prompt caching"),
            _cost_chart(report, report.prices.uncached, "Cost so far, without prompt caching"),
        ],
    }
    parts = [_HEAD, *(_element("p", line) for line in (*verdicts(report), *report.notices))]
    for section in sections(report):
        parts += ["<section>", _element("h2", section.title), *charts.get(section.title, ())]
        parts += [*_table(section.table), *(_element("p", line) for line in section.remarks)]
        parts.append("</section>")
    return "\n".join([*parts, "</html>\n"])


def _element(tag: str, words: str) -> str:
    """The one way in which text gets onto the page, outside the charts."""
    return f"<{tag}>{escape(printable(words))}</{tag}>"


def _table(table: Sequence[Sequence[str]]) -> Iterator[str]:
    yield "<div><table>"
    for number, row in enumerate(table):
        yield f"<tr>{''.join(_element('td' if number else 'th', cell) for cell in row)}</tr>"
    yield "</table></div>"


def _server_chart(report: Report) -> str:
    servers = list(report.tools)[:_MAX_BARS]
    series = {
        name: [resident.by_server.get(server, 0) for server in servers]
        for name, resident in report.residents.items()
    }
    title = "By server" if len(servers) == len(report.tools) else f"The {_MAX_BARS} largest servers"
    return bar_chart(title, servers, series, _WIDTH)


def _cost_chart(report: Report, prices: Prices, title: str) -> str:
    series = {}
    for strategy in report.strategies:
        spent = [total.cost(prices) for total in bills_by_turn(strategy, report.conversation)]
        series[strategy.name] = list(enumerate([0.0, *spent]))
    turns = Axis.up_to(report.conversation.turns, "{:,.0f}".format, least_step=1)
    money = Axis.up_to(max(points[-1][1] for points in series.values()), "${:,g}".format)
    return line_chart(title, series, (turns, money), "turns", (_WIDTH, 300))
