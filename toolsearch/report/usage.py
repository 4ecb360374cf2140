"""What `toolsearch stats` prints, as text and as JSON."""

from collections.abc import Iterator, Sequence

from toolsearch.catalog.text import counted, one_line
from toolsearch.history.advice import CAP_TOKENS, Advice
from toolsearch.history.events import OUTCOMES, PROBLEMS
from toolsearch.history.stats import SAVING_METHOD, Stats, Use
from toolsearch.protocol.messages import Json
from toolsearch.report.sections import TitledTable, duration, section_lines
from toolsearch.shell import shell_words

_MAX_ROWS, _MAX_MISSES, _MAX_NAME = 20, 10, 48


def stats_lines(stats: Stats, advice: Sequence[Advice]) -> Iterator[str]:
    if advice:
        yield "Advice"
        yield from (f"  {step_for(each)}\n    {each.reason}" for each in advice[:_MAX_ROWS])
        yield from [*_rest(len(advice) - _MAX_ROWS), ""]
    searches = f"{stats.searches:,} search{'' if stats.searches == 1 else 'es'}"
    yield (
        f"{searches} and {counted(stats.calls, 'call')}, from {stats.days[0].day} to "
        f"{stats.days[-1].day}. Errors, refusals and failures: {stats.problems:,}."
        + ("\n" if advice else " No advice.\n")
    )
    sections = [_uses("By tool", stats.tools), _uses("By server", stats.servers)]
    for section in filter(None, [_saving(stats), *sections, _misses(stats)]):
        yield from section_lines(section)


def stats_document(stats: Stats, advice: Sequence[Advice]) -> Json:
    return {
        "searches": stats.searches,
        "calls": stats.calls,
        "problems": stats.problems,
        "conversations": stats.conversations,
        "tools": [{"tool": use.tool, **_use(use)} for use in stats.tools],
        "servers": [_use(use) for use in stats.servers],
        "days": [day._asdict() | {"day": day.day.isoformat()} for day in stats.days],
        "missed": stats.missed,
        "misses": [
            {
                "query": miss.query,
                "why": miss.why,
                "ledTo": miss.led_to or None,
                "times": miss.times,
            }
            for miss in stats.misses
        ],
        "tokens": {
            "upfront": stats.upfront,
            "sent": stats.sent,
            "saved": stats.saved,
            "withheld": stats.withheld,
            "method": SAVING_METHOD,
        },
        "advice": [each._asdict() | {"step": step_for(each)} for each in advice],
    }


def _use(use: Use) -> Json:
    return {
        "server": use.server,
        "calls": use.calls,
        "outcomes": {outcome: use.outcomes.get(outcome, 0) for outcome in OUTCOMES},
        "medianSeconds": use.median_seconds and round(use.median_seconds, 6),
        "p95Seconds": use.p95_seconds and round(use.p95_seconds, 6),
        "tokens": use.tokens,
        "largestTokens": use.largest,
    }


def _uses(title: str, uses: Sequence[Use]) -> TitledTable | None:
    table = [["", "calls", "errors", "refused", "failed", "median", "95th", "tokens"]]
    table += [
        [
            one_line(use.tool or use.server, _MAX_NAME),
            f"{use.calls:,}",
            *(f"{use.outcomes.get(outcome, 0):,}" for outcome in PROBLEMS),
            *("" if s is None else duration(s) for s in (use.median_seconds, use.p95_seconds)),
            f"{use.tokens:,}",
        ]
        for use in uses[:_MAX_ROWS]
    ]
    return TitledTable(title, table, _rest(len(uses) - _MAX_ROWS)) if uses else None


def _misses(stats: Stats) -> TitledTable | None:
    table = [["", "times", "why", "led to"]]
    table += [
        [one_line(miss.query, _MAX_NAME), f"{miss.times:,}", miss.why, miss.led_to]
        for miss in stats.misses[:_MAX_MISSES]
    ]
    remark = "`toolsearch history --missed` shows all, and --export-misses saves them."
    return (
        TitledTable(f"Queries that missed: {stats.missed:,}", table, [remark])
        if table[1:]
        else None
    )


def _saving(stats: Stats) -> TitledTable | None:
    if not stats.sent:
        return None
    table = [
        ["", "tokens"],
        ["with every tool upfront", f"{stats.upfront:,}"],
        ["as it was, searches included", f"{stats.sent:,}"],
        ["saved" if stats.saved >= 0 else "lost", f"{abs(stats.saved):,}"],
    ]
    remarks = [SAVING_METHOD]
    if stats.withheld:
        remarks.append(
            f"Besides, {stats.withheld:,} tokens of results were cut or went only to scripts."
        )
    return TitledTable(
        f"Tokens for tools in {counted(stats.conversations, 'conversation')}", table, remarks
    )


def step_for(advice: Advice) -> str:
    if advice.action == "cap":
        return f'Set "maxResultTokens": {CAP_TOKENS} for server "{one_line(advice.name)}"'
    dashes = "-- " if advice.name.startswith("-") else ""
    return f"toolsearch {advice.action} {dashes}{shell_words(one_line(advice.name))}"


def _rest(count: int) -> list[str]:
    return [f"And {count:,} more; --json has all."] if count > 0 else []
