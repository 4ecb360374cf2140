"""What the proxy's record of calls says about the servers behind it."""

from collections.abc import Sequence
from dataclasses import dataclass

from toolsearch.deferral.view import View
from toolsearch.store.records import Usage

# A tool is worth its tokens in every request only if it is called often, and often beside others.
_FEWEST_CALLS = 10
_SMALLEST_SHARE = 0.05
_MOST_SUGGESTED = 5


@dataclass(frozen=True)
class FrequentTool:
    """A deferred tool that is called often enough to be worth `alwaysLoad`."""

    server: str
    tool: str
    calls: int
    tokens: float


@dataclass(frozen=True)
class Advice:
    """The servers that were never called, and the tools that are called most."""

    calls: int = 0
    since: float | None = None
    never_used: tuple[str, ...] = ()
    worth_always_load: tuple[FrequentTool, ...] = ()


def advise(view: View, usage: Sequence[Usage]) -> Advice:
    """With no calls on record, nothing can be called unused."""
    usage = [row for row in usage if row.server in view.servers]
    total = sum(row.calls for row in usage)
    if not total:
        return Advice()
    deferred = {(t.server, t.name): t for t in view.deferrable if t.public not in view.upfront}
    favourites = [
        FrequentTool(row.server, row.tool, row.calls, deferred[row.server, row.tool].tokens)
        for row in sorted(usage, key=lambda row: -row.calls)
        if (row.server, row.tool) in deferred
        and row.calls >= max(_FEWEST_CALLS, total * _SMALLEST_SHARE)
    ]
    used = {row.server for row in usage}
    return Advice(
        calls=total,
        since=min(row.first_used for row in usage),
        never_used=tuple(name for name in view.servers if name not in used),
        worth_always_load=tuple(favourites[:_MOST_SUGGESTED]),
    )
