"""A report in words and tables, as the terminal prints it and the HTML page shows it."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from toolsearch.catalog.text import counted, one_line
from toolsearch.report.costs import HORIZON, BreakEven, Prices, RecordedUse, bill
from toolsearch.report.latency import Timing
from toolsearch.report.queries import Score
from toolsearch.report.report import Comparison, Report

RESIDENT, CONVERSATION = "Tokens in every request", "One conversation"
_WIDTH, _MAX_NAME, _MAX_SHOWN = 100, 48, 10


@dataclass(frozen=True)
class TitledTable:
    """A titled table with remarks. All of it is plain text, which may hold a server's words."""

    title: str
    table: Sequence[Sequence[str]]
    """The first row is the head, and the first column names the rows."""
    remarks: Sequence[str] = ()


def sections(report: Report) -> list[TitledTable]:
    points = [_break_even(report, pair) for pair in report.comparisons]
    found = [_resident(report), _conversation(report), *points, _latency(report)]
    if report.recorded:
        found.append(_recorded(report.recorded, report.prices))
    return [*found, _queries(report.score)] if report.score else found


def verdicts(report: Report) -> Iterator[str]:
    """Each figure with what it assumes, since the same servers give very different ones."""
    assumptions = ["That is for a client that sends every definition upfront."]
    if client := report.client:
        assumptions.append(f"{client.basis}. {client.saving}")
    else:
        assumptions[0] += " For one that defers by itself, add --client."
    for pair, assumption in zip(report.comparisons, assumptions, strict=True):
        cached, uncached = (
            _difference(report, pair, prices) for prices in (report.prices, report.prices.uncached)
        )
        against = f"{pair.deferred.name} against {pair.baseline.name}"
        yield (
            f"{against[0].upper()}{against[1:]}: this conversation costs {cached} with prompt "
            f"caching, and {uncached} without, searches included. {assumption}"
        )
    view = report.view
    yield f"Your config {'defers' if view.deferred else 'loads tools upfront'}, as {view.reason}."


def as_lines(report: Report) -> Iterator[str]:
    """The report for a terminal. The verdict comes last, where the user looks first."""
    for section in sections(report):
        yield from section_lines(section)
    for verdict in verdicts(report):
        yield textwrap.fill(verdict, _WIDTH)


def section_lines(section: TitledTable) -> Iterator[str]:
    yield section.title
    yield from _aligned(section.table)
    for remark in section.remarks:
        yield textwrap.fill(remark, _WIDTH, initial_indent="  ", subsequent_indent="  ")
    yield ""


def _aligned(table: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for name, *figures in table:
        cells = [f"{figure:>{width}}" for figure, width in zip(figures, widths[1:], strict=True)]
        yield "  ".join(["", name + " " * (widths[0] - cell_len(name)), *cells]).rstrip()


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1000:.{0 if seconds >= 0.1 else 1 if seconds >= 0.002 else 2}f} ms"


def _difference(report: Report, pair: Comparison, prices: Prices) -> str:
    before, after = (
        bill(strategy, report.conversation).cost(prices)
        for strategy in (pair.baseline, pair.deferred)
    )
    if after == before:
        return "the same"
    amount = f"{abs(after / before - 1):.1%}" if before else _money(after)
    return f"{amount} {'less' if after < before else 'more'}"


def _resident(report: Report) -> TitledTable:
    remarks = ["A token is taken as 4 bytes. A deferred tool costs its name, if there is room."]
    if report.client:
        remarks.append(f"{report.client.basis}.")
    each = report.residents.values()
    table = [["server", "tools", *report.residents]]
    table += [
        [one_line(name, _MAX_NAME), *_counts(count, *(r.by_server.get(name, 0) for r in each))]
        for name, count in report.tools.items()
    ]
    table += [
        ["(instructions)", "", *_counts(*(r.instructions for r in each))],
        ["(built-in tools)", "", *_counts(*(r.own for r in each))],
        ["total", *_counts(sum(report.tools.values()), *(r.total for r in each))],
    ]
    return TitledTable(RESIDENT, table, remarks)


def _conversation(report: Report) -> TitledTable:
    talk, prices, window = report.conversation, report.prices, report.view.settings.context_window
    answer = report.comparisons[0].deferred.answer
    remarks = [
        f"Turns: {talk.turns:,}. Tools used: {talk.tools_used:,}. A deferred tool takes a search: "
        f"one more request, and an answer of {answer:,.0f} tokens (measured) in all later ones.",
        f"For a million tokens: input ${prices.input:g}, output ${prices.output:g}, cache read "
        f"${prices.cache_read:g}, cache write ${prices.cache_write:g}.",
    ]
    if report.client and report.client.deferred_tools:
        remarks.append(f"{report.client.title}'s own search answers are taken to be as large.")
    if report.client and report.client.unlocking:
        remarks.append(
            f"It is taken to defer toolsearch's own tools too, and to load their "
            f"{report.client.unlocking:,.0f} tokens with one more search."
        )
    table = [["", "resident", "requests", "input tokens", "cost, cached", "uncached"]]
    for strategy in report.strategies:
        total = bill(strategy, talk)
        spent = (_money(total.cost(charged)) for charged in (prices, prices.uncached))
        table.append(
            [strategy.name, *_counts(strategy.resident, total.requests, total.sent), *spent]
        )
        if total.largest > window:
            remarks.append(
                f"Too large for the window of {window:,}: {strategy.name}, whose last request "
                f"has {total.largest:,.0f} tokens."
            )
    return TitledTable(CONVERSATION, table, remarks)


def _recorded(use: RecordedUse, prices: Prices) -> TitledTable:
    table = [["", "requests", "input tokens", "cost, cached", "uncached"]]
    for name, total in (("upfront", use.upfront), ("as it was", use.actual)):
        spent = (_money(total.cost(charged)) for charged in (prices, prices.uncached))
        table.append([name, *_counts(total.requests, total.sent), *spent])
    remark = (
        f"{counted(use.conversations, 'conversation')}, with the recorded sizes of definitions, "
        "search answers and results. The user's messages and turns with no call are not recorded."
    )
    return TitledTable("Your recorded use", table, [remark])


def _break_even(report: Report, pair: Comparison) -> TitledTable:
    def figures(point: BreakEven) -> list[str]:
        most = min(sum(report.tools.values()), HORIZON)
        tools = most if point.tools_used is None else point.tools_used - 1
        return [
            "never" if point.tokens_kept_out is None else f"over {round(point.tokens_kept_out):,}",
            f"any of 1 to {most}" if tools == most else f"up to {tools}" if tools else "never",
            f"from {point.turns}" if point.turns else f"not within {HORIZON}",
        ]

    titles = ["tokens kept out of each request", "tools used", "turns"]
    rows = zip(titles, figures(pair.cached), figures(pair.uncached), strict=True)
    gap = pair.baseline.resident - pair.deferred.resident
    change = f"keeps {gap:,.0f} tokens out of" if gap >= 0 else f"adds {-gap:,.0f} tokens to"
    return TitledTable(
        f"Break-even against {pair.baseline.name}",
        [["toolsearch's deferral is cheaper with", "cached", "uncached"], *rows],
        [f"Here it {change} each request. A row changes one thing, and keeps the others."],
    )


def _latency(report: Report) -> TitledTable:
    def row(title: str, timing: Timing) -> list[str]:
        return [title, duration(timing.median), duration(timing.p95), f"{timing.samples:,}"]

    table = [
        ["", "median", "95th percentile", "samples"],
        ["start to the tool list", duration(report.searching.first_list), "", "1"],
        ["start to the first search", duration(report.searching.first_search), "", "1"],
        row("a search", report.search_time),
        row("a call, direct", report.direct_call),
        row("a call, through the proxy", report.proxied_call),
    ]
    remarks = [
        "Calls go to a built-in stand-in server; none of your tools was called.",
        "A search also costs one more answer from the model, which is not timed here.",
    ]
    return TitledTable("Latency", table, remarks)


def _queries(score: Score) -> TitledTable:
    counts = {
        "first (hit@1)": score.first,
        "in the first five (hit@5)": score.in_five,
        "in the answer": score.found,
        "with its schema": score.whole,
    }
    table = [["a right tool comes", "queries", "share"]]
    table += [
        [title, f"{count:,} of {score.queries:,}", f"{count / score.queries:.1%}"]
        for title, count in counts.items()
    ]
    missed = [f"Missed, line {q.line}: {one_line(q.text, 80)}" for q, _ in score.misses]
    unknown = [f"No such tool, so it cannot be hit, {label}" for label in score.unknown_labels]
    return TitledTable("Your queries", table, [*_first_few(missed), *_first_few(unknown)])


def _first_few(lines: Sequence[str]) -> list[str]:
    rest = len(lines) - _MAX_SHOWN
    return [*lines[:_MAX_SHOWN], *([f"And {rest:,} more; --json has all."] if rest > 0 else [])]


def _counts(*values: float) -> list[str]:
    return [f"{round(value):,}" for value in values]


def _money(amount: float) -> str:
    return f"${amount:,.3f}"
