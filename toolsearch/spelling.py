"""Finds the names that a mistyped one may have meant."""

from collections.abc import Iterable


def closest(name: str, known: Iterable[str], count: int = 1, cutoff: float = 0.6) -> list[str]:
    """Up to `count` known names, the likeliest first. A `cutoff` of 1 takes only an equal one."""
    from rapidfuzz import fuzz, process  # It takes 12 ms, and most starts meet no unknown name.

    found = process.extract(
        name[:200], list(known), scorer=fuzz.ratio, limit=count, score_cutoff=cutoff * 100
    )
    return [other for other, _, _ in found]


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """The likeliest known name, whatever its case. Empty if none is near."""
    folded = {other.lower(): other for other in known}
    return next((folded[near] for near in closest(name.lower(), folded, 1, cutoff)), "")
