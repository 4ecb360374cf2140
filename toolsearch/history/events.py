"""What the record holds. It never holds the values of arguments, or results."""

from typing import NamedTuple

from toolsearch.catalog.names.public import SEARCH_TOOLS

OUTCOMES = ("ok", "error", "refused", "failed", "cancelled", "input_required")
PROBLEMS = ("error", "refused", "failed")
"""The tool's own error; a call that the proxy did not send on; a server that gave no result."""
NO_HITS, UNKNOWN_NAME, WEAK, OTHER_TOOL = "no hits", "unknown name", "weak", "other tool"
"""Why a query is a miss. The last means that the model went on to a tool that was not a hit."""


class Query(NamedTuple):
    """One query of a search, and what came of it."""

    text: str
    hits: tuple[str, ...] = ()
    """The first of those that the answer showed."""
    miss: str = ""
    led_to: str = ""
    """The tool that was called for it, if any."""
    key: int = 0
    """By which it is revised when a later call shows what came of it."""


class Event(NamedTuple):
    """One search or call."""

    at: float
    """When it ended, in seconds since 1970."""
    tool: str
    """The public name; or the name that the client wrote, if it was no tool's."""
    server: str = ""
    """Empty for the proxy's own tools, and for a name that was no server's."""
    outcome: str = "ok"
    reason: str = ""
    """The proxy's own words for a refusal or a failure."""
    seconds: float = 0
    tokens: int = 0
    """Of the text of the result, before any cut."""
    withheld: int = 0
    """Those of `tokens` that no model read: they were cut, or went to a script."""
    client: str = ""
    identity: str = ""
    conversation: int = 0
    script: str = ""
    """The same for a call of `run_script` and for the calls that its script made."""
    undeclared: str = ""
    """The names of arguments that were sent though the tool's schema lacks them."""
    searched: bool = False
    """Whether this is the conversation's first call of a deferred tool, after a search."""
    sent: int = 0
    """Definitions and search answers in the model's request that made it; 0 if no model did."""
    upfront: int = 0
    """The same with every tool loaded; 0 if that request would not have been needed."""
    queries: tuple[Query, ...] = ()
    id: int = 0
    """Given when it is saved. It only grows."""

    @property
    def kind(self) -> str:
        return "search" if self.tool == SEARCH_TOOLS else "call"


class Filter(NamedTuple):
    """Which events are meant. Every field that is set narrows them."""

    since: float = 0
    kind: str | None = None
    """`search` or `call`."""
    server: str | None = None
    tool: str | None = None
    outcomes: tuple[str, ...] = ()
    client: str | None = None
    identity: str | None = None
    script: str | None = None
    missed: bool = False


EVERY_EVENT = Filter()
