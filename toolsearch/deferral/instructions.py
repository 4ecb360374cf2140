"""The proxy's instructions: what is behind it, then each server's own while they fit."""

from collections.abc import Mapping, Sequence

from toolsearch.catalog.text import abridge, counted, printable
from toolsearch.deferral.name_list import text_tokens

INTRODUCTION_CHARACTERS = 250
"""All that Codex shows of a server before its own tool search has loaded it."""


def introduction(
    servers: Sequence[str], tools: int, first: Sequence[str], *, searchable: bool
) -> str:
    """If not all servers can be named, those in `first` are named first."""
    count = counted(tools, "tool")
    how = " Find one with search_tools, run it with call_tool." if searchable else ""
    ordered = list(dict.fromkeys([*first, *servers]))

    def naming(shown: int) -> str:
        named = servers
        if rest := len(servers) - shown:
            named = [*ordered[:shown], f"{rest} {'more' if shown else 'servers'}"]
        return f"Gateway to {count} of: {', '.join(named) or 'no server yet'}.{how}"

    candidates = map(naming, range(min(len(servers), INTRODUCTION_CHARACTERS // 3), -1, -1))
    return next(text for text in candidates if len(text) <= INTRODUCTION_CHARACTERS)


def section(label: str, text: str, *, whole: bool) -> str:
    text = printable(text.strip())
    return f"## {label}\n{text if whole else abridge(text)}"


def fitting(sections: Mapping[str, str], budget: float, characters: float) -> dict[str, str]:
    """Those that fit both limits. One that does not leaves its room to shorter ones."""
    kept = {}
    for server, text in sections.items():
        cost = text_tokens(f"\n\n{text}")
        # Claude Code escapes angle brackets before it counts.
        length = len(text) + 2 + 3 * text.count("<")
        if cost <= budget and length <= characters:
            kept[server] = text
            budget, characters = budget - cost, characters - length
    return kept
