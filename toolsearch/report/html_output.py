"""A report as one HTML page that loads nothing and runs nothing."""

from markupsafe import Markup

from toolsearch.report.charts import TEMPLATES, Axis, bar_chart, line_chart
from toolsearch.report.costs import Prices, bills_by_turn
from toolsearch.report.report import Report
from toolsearch.report.sections import CONVERSATION, RESIDENT, sections, verdicts

_WIDTH, _MAX_BARS = 800, 12


def as_page(report: Report) -> str:
    charts = {
        RESIDENT: [_server_chart(report)],
        CONVERSATION: [
            _cost_chart(report, report.prices, "Cost so far, with prompt caching"),
            _cost_chart(report, report.prices.uncached, "Cost so far, without prompt caching"),
        ],
    }
    page = TEMPLATES.get_template("report.html.jinja")
    summary = [*verdicts(report), *report.notices]
    return page.render(summary=summary, sections=sections(report), charts=charts)


def _server_chart(report: Report) -> Markup:
    servers = list(report.tools)[:_MAX_BARS]
    series = {
        name: [resident.by_server.get(server, 0) for server in servers]
        for name, resident in report.residents.items()
    }
    title = "By server" if len(servers) == len(report.tools) else f"The {_MAX_BARS} largest servers"
    return bar_chart(title, servers, series, _WIDTH)


def _cost_chart(report: Report, prices: Prices, title: str) -> Markup:
    series = {}
    for strategy in report.strategies:
        spent = [total.cost(prices) for total in bills_by_turn(strategy, report.conversation)]
        series[strategy.name] = list(enumerate([0.0, *spent]))
    turns = Axis.up_to(report.conversation.turns, "{:,.0f}".format, least_step=1)
    money = Axis.up_to(max(points[-1][1] for points in series.values()), "${:,g}".format)
    return line_chart(title, series, (turns, money), "turns", (_WIDTH, 300))
