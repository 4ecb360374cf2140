"""Whether to defer."""

import math
from collections.abc import Iterable

from toolsearch.config.settings import Settings
from toolsearch.deferral.client_limits import ClientLimits


def threshold(settings: Settings) -> float:
    """The tokens that `auto` allows upfront."""
    share = settings.context_window * settings.mode.percent / 100
    return share if settings.max_upfront_tokens is None else min(share, settings.max_upfront_tokens)


def tool_limit(settings: Settings, client: ClientLimits) -> float:
    """The number of tools that `auto` allows upfront."""
    limit = client.tools if settings.max_upfront_tools is None else settings.max_upfront_tools
    return math.inf if limit is None or settings.mode.kind != "auto" else limit


def defers(settings: Settings, tokens: Iterable[float]) -> bool:
    """`tokens` are those of the tools that are not always loaded; it reads only what it must."""
    if settings.mode.kind != "auto":
        return settings.mode.kind == "true"
    room = threshold(settings)
    for cost in tokens:
        room -= cost
        if room < 0:
            return True
    return False


def reason(settings: Settings, tokens: float) -> str:
    """Why `defers` answers as it does, for a person."""
    if settings.mode.kind != "auto":
        return f"the mode is {settings.mode}"
    limit = threshold(settings)
    origin = f"{settings.mode.percent:g}% of {settings.context_window:,}"
    if limit == settings.max_upfront_tokens:
        origin = "maxUpfrontTokens"
    over, allowed = defers(settings, [tokens]), round(limit)
    # A quarter of a token too many must not read as "40 are more than 40".
    cost = max(round(tokens), allowed + 1) if over else round(tokens)
    relation = "more than" if over else "within"
    return f"{cost:,} tokens of tools are {relation} the threshold of {allowed:,} ({origin})"
