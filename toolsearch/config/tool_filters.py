"""Reads the keys of an entry that restrict its tools, as any client spells them."""

import glob
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any

from toolsearch.config.reader import ConfigObject
from toolsearch.config.settings import EVERYTHING, Globs


def _spellings(*words: str) -> tuple[str, ...]:
    return tuple(key for word in words for key in (f"{word}Tools", f"{word}_tools"))


_EMPTY_MEANS_ALL = _spellings("available")  # Goose's.
ALLOW_KEYS = (*_spellings("allow", "allowed", "include", "enabled"), *_EMPTY_MEANS_ALL, "tools")
DENY_KEYS = _spellings("deny", "exclude", "disabled")
_CODEX_MODE = "default_tools_approval_mode"
FILTER_KEYS = (*ALLOW_KEYS, *DENY_KEYS, "confirmTools", _CODEX_MODE)
_UNASKED = (None, "auto", "approve")


def read_filters(entry: ConfigObject) -> dict[str, Any]:
    """The fields of `ServerSettings`. Every key holds, so a tool must pass them all."""
    allowing = {key: globs for key in ALLOW_KEYS if (globs := _allowed(entry, key)) is not None}
    if sum(map(_has_patterns, {frozenset(globs) for globs in allowing.values()})) > 1:
        raise entry.error("", f"{' and '.join(allowing)} mean the same. Keep one")
    denied = [pattern for key in DENY_KEYS for pattern in entry.globs(key) or ()]
    confirmed = list(entry.globs("confirmTools", or_flag=True) or ())
    if entry.raw(_CODEX_MODE) not in _UNASKED:
        confirmed += EVERYTHING
    # In Codex, `tools` is an object with the options of each tool.
    for name, given in tools.items() if isinstance(tools := entry.raw("tools"), dict) else ():
        options = given if isinstance(given, dict) else {"enabled": given}
        denied += [name] * (options.get("enabled") is False)
        confirmed += [name] * (options.get("approval_mode") not in _UNASKED)
    return {
        "allow_tools": reduce(allowed_by_both, allowing.values(), EVERYTHING),
        "deny_tools": tuple(denied),
        "confirm_tools": tuple(confirmed),
    }


def _allowed(entry: ConfigObject, key: str) -> Globs | None:
    """None where the key restricts nothing. An empty list allows no tool, except in Goose."""
    value = entry.raw(key)
    if key == "tools" and isinstance(value, str):
        return tuple(name.strip() for name in value.split(",") if name.strip())
    if key == "tools" and _describes_tools(value):
        return None
    return None if value == [] and key in _EMPTY_MEANS_ALL else entry.globs(key)


def _describes_tools(value: Any) -> bool:
    """Options for each tool, or the definitions that a server's manifest lists."""
    is_definitions = isinstance(value, list) and {type(item) for item in value} == {dict}
    return is_definitions or isinstance(value, dict)


def _has_patterns(globs: frozenset[str]) -> bool:
    return "*" not in globs and any(glob.escape(item) != item for item in globs)


def allowed_by_both(first: Globs, second: Globs) -> Globs:
    """Exact, unless two different lists both have patterns. Then it may allow less."""
    if "*" in first or "*" in second:
        return second if "*" in first else first
    return tuple(
        dict.fromkeys(
            name
            for names, others in ((first, second), (second, first))
            for name in names
            if name in others
            or (glob.escape(name) == name and any(fnmatchcase(name, other) for other in others))
        )
    )
