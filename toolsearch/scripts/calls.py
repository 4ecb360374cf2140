"""What became of each call that a script asked for."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby

from toolsearch.catalog.text import one_line

_MAX_TOOLS_NAMED = 20


class State(StrEnum):
    RAN = "ran"
    FAILED = "failed"
    """Its server answered with an error."""
    UNKNOWN = "unknown"
    NOT_SENT = "notSent"


_HEADINGS = {
    State.RAN: "Calls that had run",
    State.FAILED: "Calls that answered with an error",
    State.UNKNOWN: "Calls whose outcome is unknown",
    State.NOT_SENT: "Calls that were not sent, and did not run",
}


@dataclass
class ScriptCall:
    """A call that a script has asked for."""

    name: str
    state: State = State.NOT_SENT
    ended: bool = False


def outcomes(calls: list[ScriptCall]) -> dict[str, int]:
    counts = Counter(call.state for call in calls)
    return {state.value: counts[state] for state in State}


def account(calls: list[ScriptCall]) -> list[str]:
    """A line for each state. Where calls differ, it has their numbers, so that a retry can pick."""
    lines = []
    for state, heading in _HEADINGS.items():
        numbers = [number for number, call in enumerate(calls, 1) if call.state is state]
        if numbers:
            which = f" In the order asked: {_ranges(numbers)}." if len(numbers) < len(calls) else ""
            lines.append(f"{heading}: {_tally([calls[n - 1].name for n in numbers])}.{which}")
    return lines


def _tally(names: list[str]) -> str:
    counts = Counter(map(one_line, names))
    named = [name if n == 1 else f"{name} ({n} times)" for name, n in counts.items()]
    rest = len(named) - _MAX_TOOLS_NAMED
    return ", ".join(named[:_MAX_TOOLS_NAMED]) + (f" and {rest} more tools" if rest > 0 else "")


def _ranges(numbers: list[int]) -> str:
    """Such as `1-3, 5`."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
