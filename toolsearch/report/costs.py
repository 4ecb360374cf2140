"""What a conversation costs under a strategy, request by request. See `docs/reference/bench.md`.

A model is sent the whole conversation again with every request. So a search costs more than its
answer: it adds a request, and its answer is in every request that follows.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from toolsearch.history.events import Event

# The same under every strategy but for the search, so they hardly move a comparison.
REPLY_TOKENS, CALL_TOKENS, RESULT_TOKENS, SEARCH_TOKENS = 200, 50, 500, 30
HORIZON = 200
"""The most turns, and the most tools, that are tried in looking for a break-even point."""
_MILLION = 1_000_000


@dataclass(frozen=True)
class Prices:
    """A model's prices, in dollars for a million tokens."""

    input: float = 3
    output: float = 15
    cache_read: float = 0.3
    cache_write: float = 3.75

    @property
    def uncached(self) -> "Prices":
        return replace(self, cache_read=self.input, cache_write=self.input)


@dataclass(frozen=True)
class Conversation:
    """What the user and the model do, which is the same under every strategy."""

    turns: int = 20
    tools_used: int = 3
    """Different tools. Each is called once, and they are spread evenly from the first turn on."""
    prompt_tokens: int = 10_000
    """The client's own: its system prompt and its built-in tools."""
    turn_tokens: int = 500
    """What the user adds in a turn."""


@dataclass(frozen=True)
class Strategy:
    """One way to put tools before a model, such as upfront or deferred."""

    name: str
    resident: float
    deferred_tools: int = 0
    """How many tools take a search. The tools that are used are taken from these first."""
    answer: float = 0
    """The tokens of one search's answer."""
    unlocking: float = 0
    """For a client that defers even our own tools: what it loads, in one more search, at first."""


class ModelRequest(NamedTuple):
    """The tokens that one request sends to the model, and those that the model writes."""

    turn: int
    sent: float
    written: float


@dataclass(frozen=True)
class Bill:
    """A conversation's total tokens. `largest` is its last request, which holds all the others."""

    requests: int
    sent: float
    written: float
    largest: float

    def cost(self, prices: Prices) -> float:
        """Each token goes into the cache once, and is read from it in every later request."""
        reading = (self.sent - self.largest) * prices.cache_read
        writing = self.largest * prices.cache_write
        return (reading + writing + self.written * prices.output) / _MILLION


@dataclass(frozen=True)
class BreakEven:
    """Where deferral starts or stops paying as one thing changes; None if it never does."""

    tokens_kept_out: float | None
    """Deferral is cheaper if it keeps more than this many tokens out of each request."""
    tools_used: int | None
    """The fewest tools, from one up, with which deferral is not cheaper."""
    turns: int | None
    """The fewest turns with which deferral is cheaper."""


def requests(strategy: Strategy, conversation: Conversation) -> Iterator[ModelRequest]:
    used, turns = conversation.tools_used, conversation.turns
    calls = Counter(number * turns // used + 1 for number in range(used))
    context, searches = conversation.prompt_tokens + strategy.resident, 0
    for turn in range(1, turns + 1):
        context += conversation.turn_tokens
        steps: list[tuple[float, float]] = []  # What the model writes, and what comes back.
        for _ in range(calls[turn]):
            if searches < strategy.deferred_tools:
                if strategy.unlocking and not searches:
                    steps.append((SEARCH_TOKENS, strategy.unlocking))
                steps.append((SEARCH_TOKENS, strategy.answer))
                searches += 1
            steps.append((CALL_TOKENS, RESULT_TOKENS))
        for written, returned in (*steps, (REPLY_TOKENS, 0)):
            yield ModelRequest(turn, context, written)
            context += written + returned


def bills_by_turn(strategy: Strategy, conversation: Conversation) -> list[Bill]:
    """The running total at the end of each turn."""
    totals: dict[int, tuple[int, float, float, float]] = {}
    sent = written = 0.0
    for count, request in enumerate(requests(strategy, conversation), 1):
        sent, written = sent + request.sent, written + request.written
        totals[request.turn] = (count, sent, written, request.sent)
    return [Bill(*total) for total in totals.values()]


def bill(strategy: Strategy, conversation: Conversation) -> Bill:
    _, sent, written = zip(*requests(strategy, conversation), strict=True)
    return Bill(len(sent), sum(sent), sum(written), sent[-1])


def break_even(
    baseline: Strategy, deferred: Strategy, conversation: Conversation, prices: Prices, tools: int
) -> BreakEven:
    """Compare two strategies, for a catalog of that many `tools`."""

    def saving(case: Conversation, other: Strategy = baseline) -> float:
        return bill(other, case).cost(prices) - bill(deferred, case).cost(prices)

    # The baseline's cost is linear in its resident tokens, so two points give the crossing.
    level = saving(conversation, replace(baseline, resident=deferred.resident))
    raised = saving(conversation, replace(baseline, resident=deferred.resident + _MILLION))
    counts, lengths = range(1, min(tools, HORIZON) + 1), range(1, HORIZON + 1)
    return BreakEven(
        _MILLION * level / (level - raised) + 0.0 if raised > level else None,
        next((n for n in counts if saving(replace(conversation, tools_used=n)) <= 0), None),
        next((n for n in lengths if saving(replace(conversation, turns=n)) > 0), None),
    )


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
