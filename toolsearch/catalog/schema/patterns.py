"""Tells whether JavaScript takes a regular expression. Servers write them in their own language."""

import re
from typing import Any

_CHARACTER = r"\\x[0-9a-fA-F]{2}|\\u[0-9a-cA-CefEF][0-9a-fA-F]{3}|\\[fnrtv^$\\.*+?()\[\]{}|/]"
_CLASS = r"\\[dDsSwW]|\\[pP]\{(?:[LMNPSZ]|L[lu]|Nd)\}"
# Not compiled here: this module is imported at every start, and few starts need it.
_TOKEN = (
    rf"(?P<atom>{_CHARACTER}|{_CLASS}|[^\\^$*+?()\[\]{{}}|])"
    r"|\[\^?(?P<set>(?:\\.|[^\\\]])*+)\]"
    r"|(?P<quantifier>[*+?]|\{(?P<least>[0-9]{1,9})(?:,(?P<most>[0-9]{1,9})?)?\})\??"
    r"|(?P<lookaround>\(\?<?[=!])|(?P<group>\((?:\?:)?)|(?P<end>\))|[|^$]|\\[bB]"
)
_MEMBER = rf"{_CHARACTER}|{_CLASS}|\\-|[^\\]"
_RANGE = rf"({_MEMBER})(?:-({_MEMBER}))?"
_LONGEST = 2000


def is_portable_pattern(pattern: Any) -> bool:
    """True only for the common core of the syntax, as `new RegExp(pattern, "u")` reads it."""
    if not isinstance(pattern, str) or len(pattern) > _LONGEST:
        return False
    at, repeatable = 0, False
    groups: list[bool] = []  # For each that is open, whether it may be repeated.
    while token := re.compile(_TOKEN).match(pattern, at):
        if token["quantifier"] and not (
            repeatable and int(token["least"] or 0) <= int(token["most"] or token["least"] or 0)
        ):
            return False
        if (token["set"] and not _is_portable_set(token["set"])) or (token["end"] and not groups):
            return False
        if token["group"] or token["lookaround"]:
            groups.append(bool(token["group"]))
        repeatable = groups.pop() if token["end"] else token.lastgroup in ("atom", "set")
        at = token.end()
    return at == len(pattern) and not groups


def _is_portable_set(members: str) -> bool:
    at = 0
    while found := re.compile(_RANGE).match(members, at):
        if found[2] and not 0 <= _code(found[1]) <= _code(found[2]):
            return False
        at = found.end()
    return at == len(members)


def _code(member: str) -> int:
    """The code point of one end of a range, or -1 for what is no single character."""
    if member.startswith(("\\x", "\\u")):
        return int(member[2:], 16)
    if len(member) == 1 or not member[1].isalpha():
        return ord(member[-1])
    return {"t": 9, "n": 10, "v": 11, "f": 12, "r": 13}.get(member[1], -1)
