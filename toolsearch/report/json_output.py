"""A report as JSON. `docs/reference/bench.md` lists the keys."""

from toolsearch.protocol.messages import Json
from toolsearch.report import costs
from toolsearch.report.costs import Bill, BreakEven, Prices, Strategy, bill
from toolsearch.report.latency import Timing
from toolsearch.report.queries import Score
from toolsearch.report.report import Comparison, Report
from toolsearch.report.resident import Resident


def as_document(report: Report) -> Json:
    talk, prices, client = report.conversation, report.prices, report.client
    residents = {"upfront": report.upfront, "deferred": report.deferred}
    residents |= {"client": client.alone} if client else {}
    against_upfront, *against_client = report.comparisons
    return {
        "mode": str(report.view.settings.mode),
        "defersNow": report.view.deferred,
        "tools": sum(report.tools.values()),
        "servers": [
            {"name": server, "tools": count}
            | {f"{kind}Tokens": round(r.by_server.get(server, 0)) for kind, r in residents.items()}
            for server, count in report.tools.items()
        ],
        "residentTokens": {kind: _resident(resident) for kind, resident in residents.items()},
        "conversation": {
            "turns": talk.turns,
            "toolsUsed": talk.tools_used,
            "promptTokens": talk.prompt_tokens,
            "turnTokens": talk.turn_tokens,
            "replyTokens": costs.REPLY_TOKENS,
            "callTokens": costs.CALL_TOKENS,
            "resultTokens": costs.RESULT_TOKENS,
            "searchTokens": costs.SEARCH_TOKENS,
            "searchAnswerTokens": round(against_upfront.deferred.answer),
        },
        "prices": {
            "input": prices.input,
            "output": prices.output,
            "cacheRead": prices.cache_read,
            "cacheWrite": prices.cache_write,
        },
        **_comparison(report, against_upfront, "upfront", "deferred"),
        "client": client
        and {"name": client.name, "basis": client.basis}
        | _comparison(report, against_client[0], "alone", "withProxy"),
        "latency": {
            "firstListMs": _milliseconds(report.searching.first_list),
            "firstSearchMs": _milliseconds(report.searching.first_search),
            "search": _timing(report.search_time),
            "callDirect": _timing(report.direct_call),
            "callThroughProxy": _timing(report.proxied_call),
        },
        "queries": report.score and _score(report.score),
        "recorded": report.recorded
        and {
            "conversations": report.recorded.conversations,
            "upfront": _bill(report.recorded.upfront, prices),
            "actual": _bill(report.recorded.actual, prices),
        },
        "notices": report.notices,
    }


def _resident(resident: Resident) -> Json:
    return {
        "tools": round(sum(resident.by_server.values())),
        "instructions": round(resident.instructions),
        "own": round(resident.own),
        "total": round(resident.total),
    }


def _comparison(report: Report, pair: Comparison, baseline: str, deferred: str) -> Json:
    return {
        baseline: _strategy(report, pair.baseline),
        deferred: _strategy(report, pair.deferred),
        "breakEven": {"cached": _break_even(pair.cached), "uncached": _break_even(pair.uncached)},
    }


def _strategy(report: Report, strategy: Strategy) -> Json:
    total = bill(strategy, report.conversation)
    return {
        "residentTokens": round(strategy.resident),
        "largestRequestTokens": round(total.largest),
        "fitsWindow": total.largest <= report.view.settings.context_window,
        **_bill(total, report.prices),
    }


def _bill(total: Bill, prices: Prices) -> Json:
    return {
        "requests": total.requests,
        "inputTokens": round(total.sent),
        "outputTokens": round(total.written),
        "costCached": round(total.cost(prices), 6),
        "costUncached": round(total.cost(prices.uncached), 6),
    }


def _break_even(point: BreakEven) -> Json:
    return {
        "tokensKeptOut": None if point.tokens_kept_out is None else round(point.tokens_kept_out),
        "toolsUsed": point.tools_used,
        "turns": point.turns,
    }


def _timing(timing: Timing) -> Json:
    return {
        "medianMs": _milliseconds(timing.median),
        "p95Ms": _milliseconds(timing.p95),
        "samples": timing.samples,
    }


def _milliseconds(seconds: float) -> float:
    return round(seconds * 1000, 3)


def _score(score: Score) -> Json:
    return {
        "scored": score.queries,
        "hitAt1": round(score.first / score.queries, 4),
        "hitAt5": round(score.in_five / score.queries, 4),
        "inAnswer": round(score.found / score.queries, 4),
        "withSchema": round(score.whole / score.queries, 4),
        "misses": [
            {"line": query.line, "query": query.text, "hits": answer.hits}
            for query, answer in score.misses
        ],
        "unknownLabels": score.unknown_labels,
    }
