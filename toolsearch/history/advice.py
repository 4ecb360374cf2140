"""What the record suggests changing in the config, each with its reason."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from toolsearch.catalog.names.public import SEARCH_TOOLS
from toolsearch.catalog.text import counted
from toolsearch.catalog.tool import Tool
from toolsearch.deferral.server_view import SKILLS_TRANSPORT
from toolsearch.deferral.view import View
from toolsearch.history.stats import Stats
from toolsearch.store.records import Usage

CAP_TOKENS = 10_000
_FEWEST_CONVERSATIONS = 3
_FEWEST_CALLS = 50
"""With fewer in the record, it means little that a tool or a server had none."""
_FEWEST_FAILURES = 5
_FEWEST_CALLS_TO_PIN, _SMALLEST_SHARE_TO_PIN, _MOST_CALLED = 10, 0.05, 5


class Advice(NamedTuple):
    """One change, and why."""

    action: str
    """`pin` or `unpin` a tool; `disable` or `cap` a server."""
    name: str
    reason: str


def advise(stats: Stats, view: View, unrecorded: Collection[str] = ()) -> list[Advice]:
    """`stats` must be of all servers and tools. `view` is the catalog under today's config.

    The `unrecorded` servers get calls that the history does not see, so nothing is said of them.
    """
    tools = [*_pins(stats, view), *_unpins(stats, view)]
    return [
        *(advice for advice in tools if view.tools[advice.name].server not in unrecorded),
        *(advice for advice in _servers(stats, view) if advice.name not in unrecorded),
    ]


def most_called(usage: Sequence[Usage], view: View) -> list[tuple[Tool, int]]:
    """The tools worth pinning, with their calls, by counts that are kept with history off too."""
    tools = {(t.server, t.name): t for t in view.tools.values() if _can_be_pinned(t, view)}
    enough = max(_FEWEST_CALLS_TO_PIN, sum(row.calls for row in usage) * _SMALLEST_SHARE_TO_PIN)
    return [
        (tools[row.server, row.tool], row.calls)
        for row in sorted(usage, key=lambda row: -row.calls)
        if (row.server, row.tool) in tools and row.calls >= enough
    ][:_MOST_CALLED]


def _can_be_pinned(tool: Tool, view: View) -> bool:
    return not (tool.builtin or view.is_skill(tool) or tool.public in view.upfront)


def _pins(stats: Stats, view: View) -> Iterator[Advice]:
    searches = next((use for use in stats.tools if use.tool == SEARCH_TOOLS), None)
    answer = searches.tokens / searches.calls if searches else 0
    for use in stats.tools:
        tool = view.tools.get(use.tool)
        if tool is None or not _can_be_pinned(tool, view):
            continue
        share = use.searched / max(stats.conversations, 1)
        # A definition is in every conversation, and an answer only in those that search.
        if use.searched >= _FEWEST_CONVERSATIONS and (share >= 0.5 or tool.tokens < share * answer):
            yield Advice(
                "pin",
                use.tool,
                f"It took a search in {use.searched:,} of {stats.conversations:,} conversations. "
                f"Its definition is {tool.tokens:,.0f} tokens; a search is one more request, and "
                f"an answer of {answer:,.0f}.",
            )


def _unpins(stats: Stats, view: View) -> Iterator[Advice]:
    if stats.calls < _FEWEST_CALLS or not view.deferred:
        return
    used = {name for use in stats.tools for name in (use.tool, use.server)}
    for name, tool in view.upfront.items():
        # A server with no call at all gets one piece of advice, not one for each tool.
        if tool in view.pinned and name not in used and tool.server in used:
            yield Advice(
                "unpin",
                name,
                f"{_none_of(stats)}, and it adds {tool.tokens:,.0f} tokens to every request.",
            )


def _servers(stats: Stats, view: View) -> Iterator[Advice]:
    uses = {use.server: use for use in stats.servers}
    for name, server in view.servers.items():
        if server.settings.transport == SKILLS_TRANSPORT:
            continue
        use, tools = uses.get(name), [t for t in server.tools if view.tools.get(t.public) is t]
        if use is None:
            # Prompts and resources are not recorded, so a server that has them may be in use.
            only_tools = not (server.listing.prompts or server.listing.resources)
            if tools and only_tools and stats.calls >= _FEWEST_CALLS:
                loaded = sum(tool.tokens for tool in tools if tool.public in view.upfront)
                cost = (
                    f"its tools add {loaded:,.0f} tokens to every request"
                    if loaded
                    else f"it adds {counted(len(tools), 'tool')} to every search"
                )
                yield Advice("disable", name, f"{_none_of(stats)}, and {cost}.")
        elif use.outcomes.get("failed", 0) >= _FEWEST_FAILURES and use.median_seconds is None:
            reason = f"None of its {use.calls:,} calls got a result. Its log may say why."
            yield Advice("disable", name, reason)
        elif use.largest > CAP_TOKENS and not server.settings.max_result_tokens:
            reason = f"A result of {use.largest:,} tokens went to the model whole."
            yield Advice("cap", name, reason)


def _none_of(stats: Stats) -> str:
    return f"None of {stats.calls:,} calls on {counted(len(stats.days), 'day')} went to it"
