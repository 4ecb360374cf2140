"""Edits the text of TOML, statement by statement.

tomlkit counts the comments above a table as part of the table before it, and would delete them
with that one. So it is used only to write new text, to set a value, and to reach inside an
inline table.
"""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from toolsearch.errors import ConfigError

Keys = tuple[str, ...]

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_KEY = re.compile(r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^="'])+""")
_POSITION = re.compile(r"(.*) \(at (line \d+, column \d+|end of document)\)", re.DOTALL)


@dataclass(frozen=True)
class _Statement:
    """One assignment, table header, comment or empty line."""

    text: str
    keys: Keys | None
    """The whole path that it sets or opens; None for a comment or an empty line."""


def parse(text: str, path: Path) -> Any:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        found = _POSITION.fullmatch(str(error))
        cause, where = found.groups() if found else (str(error), "")
        if not where.startswith("line"):
            where = f"line {len(text.splitlines())}"
        cause = cause[0].lower() + cause[1:]
        raise ConfigError(f"{path}, {where}: not valid TOML: {cause}.") from None
    except RecursionError:
        raise ConfigError(f"{path}: not valid TOML: a value is too deep.") from None


def source(text: str, keys: Keys) -> str:
    """The member as it is written, if it has a header of its own and so can stand anywhere."""
    written = _split(text, keys)[0].lstrip()
    return written if written.startswith("[") else ""


def drop(text: str, keys: Keys) -> str:
    if _is_inline(text, keys):
        return _edit_in_place(text, keys, None)
    return _split(text, keys)[1]


def append(text: str, keys: Keys, value: Any, written: str, newline: str) -> str:
    is_table = isinstance(value[0] if value and isinstance(value, list) else value, dict)
    if _is_inline(text, keys) or (len(keys) > 1 and not is_table):
        return assign(text, keys, value, newline)
    for key in reversed(keys):
        value = {key: value}
    written = written or tomlkit.dumps(value).replace("\n", newline)
    gap = (newline if text.endswith("\n") else newline * 2) if text.strip() else ""
    return text + gap + written


def assign(text: str, keys: Keys, value: Any, newline: str) -> str:
    """Sets a member where it stands."""
    return re.sub(r"(?<!\r)\n", newline, _edit_in_place(text, keys, value))


def _split(text: str, keys: Keys) -> tuple[str, str]:
    """The member's statements with the comments among them, and all the rest."""
    inside: list[str] = []
    outside: list[str] = []
    waiting: list[str] = []
    was_inside = False
    for statement in _statements(text):
        if statement.keys is None:
            waiting.append(statement.text)
            continue
        is_inside = statement.keys[: len(keys)] == keys
        goes_along = is_inside and (was_inside or not "".join(waiting).strip())
        (inside if goes_along else outside).extend(waiting)
        (inside if is_inside else outside).append(statement.text)
        waiting, was_inside = [], is_inside
    return "".join(inside), "".join(outside + waiting)


def _statements(text: str) -> Iterator[_Statement]:
    table: Keys = ()
    pending = ""
    for line in _LINE.findall(text):
        pending += line
        try:
            parsed = tomllib.loads(pending)
        except tomllib.TOMLDecodeError:
            continue  # A value that goes on over several lines.
        keys = None
        if pending.lstrip().startswith("["):
            keys = table = _path(parsed)
        elif parsed and (key := _KEY.match(pending)):
            keys = table + _path(tomllib.loads(f"{key[0]} = 0"))
        yield _Statement(pending, keys)
        pending = ""


def _path(nested: Any) -> Keys:
    keys = []
    while isinstance(nested, dict) and nested:
        key, nested = next(iter(nested.items()))
        keys.append(key)
    return tuple(keys)


def _is_inline(text: str, keys: Keys) -> bool:
    """Whether a table that holds the member, at any depth, is written `name = { ... }`."""
    holders = [keys[:depth] for depth in range(1, len(keys))]
    return any(
        statement.keys in holders and not statement.text.lstrip().startswith("[")
        for statement in _statements(text)
    )


def _edit_in_place(text: str, keys: Keys, value: Any) -> str:
    document = tomlkit.parse(text)
    holder: Any = document
    for key in keys[:-1]:
        holder = holder[key]
    if value is None:
        del holder[keys[-1]]
    elif isinstance(value, dict):
        holder[keys[-1]] = tomlkit.inline_table()
        holder[keys[-1]].update(value)
    else:
        holder[keys[-1]] = value
    return tomlkit.dumps(document)
