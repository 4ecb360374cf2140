"""What the conversations in the record cost, as they were and with every tool upfront."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from toolsearch.history.events import Event
from toolsearch.report.costs import CALL_TOKENS, REPLY_TOKENS, SEARCH_TOKENS, Bill


@dataclass(frozen=True)
class RecordedUse:
    """The bills of all conversations, added up. A cost is linear in a bill, so it adds up too."""

    conversations: int
    upfront: Bill
    actual: Bill


def price_events(events: Iterable[Event], prompt_tokens: int, upfront: float) -> RecordedUse:
    """`upfront` is today's resident tokens, for a conversation that has no call to tell its own."""
    conversations = defaultdict(list)
    for event in events:
        if event.sent:
            conversations[event.conversation].append(event)
    loaded, actual = [], []
    for steps in conversations.values():
        needed = [event for event in steps if event.upfront]
        tools: list[float] = [event.upfront for event in needed] or [upfront]
        loaded.append(_bill(needed, [*tools[: len(needed)], tools[-1]], prompt_tokens))
        last = steps[-1].sent + (steps[-1].tokens if steps[-1].kind == "search" else 0)
        actual.append(_bill(steps, [*(event.sent for event in steps), last], prompt_tokens))
    return RecordedUse(len(conversations), _total(loaded), _total(actual))


def _bill(events: Sequence[Event], tools: Sequence[float], prompt_tokens: int) -> Bill:
    """A request for each event and one for the reply. `tools` is what each holds for tools."""
    so_far, written = [prompt_tokens], REPLY_TOKENS
    for event in events:
        search = event.kind == "search"  # A search's answer is counted in `tools`.
        writes = SEARCH_TOKENS if search else CALL_TOKENS
        so_far.append(so_far[-1] + writes + (0 if search else event.tokens - event.withheld))
        written += writes
    sent = [context + held for context, held in zip(so_far, tools, strict=True)]
    return Bill(len(sent), sum(sent), written, max(sent))


def _total(bills: Sequence[Bill]) -> Bill:
    return Bill(
        sum(bill.requests for bill in bills),
        sum(bill.sent for bill in bills),
        sum(bill.written for bill in bills),
        sum(bill.largest for bill in bills),
    )
