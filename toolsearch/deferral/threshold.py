"""Whether to defer."""

from collections.abc import Iterable

from toolsearch.config.settings import Settings


def threshold(settings: Settings) -> float:
    """The tokens that `auto` allows upfront."""
    share = settings.context_window * settings.mode.percent / 100
    return share if settings.max_upfront_tokens is None else min(share, settings.max_upfront_tokens)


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
    relation = "more than" if defers(settings, [tokens]) else "within"
    cost = f"{_exact(tokens)} tokens of tools"
    return f"{cost} are {relation} the threshold of {_exact(limit)} ({origin})"


def _exact(tokens: float) -> str:
    return f"{tokens:,.0f}" if tokens >= 1000 else f"{tokens:g}"
