"""Edits the text of JSON that may have comments and trailing commas."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolsearch.config.text import blank_comments, parse_jsonc

Keys = tuple[str, ...]

_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:]*")
_UP_TO_COMMA = re.compile(r'(?>//[^\r\n]*|/\*.*?\*/|[^,"}])*+,', re.DOTALL)
_LONE_CR = re.compile(r"\r(?!\n)")
_INDENTED_KEY = re.compile(r'^([ \t]+)"', re.MULTILINE)


@dataclass(frozen=True)
class _Member:
    """One `key: value` of an object, with its offsets in the text."""

    key: str
    start: int
    value: int
    end: int


@dataclass(frozen=True)
class _Object:
    """One object's members, with the offsets of its braces."""

    members: list[_Member]
    start: int
    close: int

    def find(self, key: str) -> _Member | None:
        return next((member for member in reversed(self.members) if member.key == key), None)


def parse(text: str, path: Path) -> Any:
    return parse_jsonc(_LONE_CR.sub("\n", text), path)


def source(text: str, keys: Keys) -> str:
    """The member as it is written, from its key to the end of its value."""
    member = _object_at(text, keys[:-1]).find(keys[-1])
    return text[member.start : member.end] if member else ""


def drop(text: str, keys: Keys) -> str:
    """Comments beside the member stay, since they may speak of more than it."""
    while member := (holder := _object_at(text, keys[:-1])).find(keys[-1]):
        at = holder.members.index(member)
        if comma := _UP_TO_COMMA.match(text, member.end):
            text = _cut(_cut(text, comma.end() - 1, comma.end()), member.start, member.end)
            continue
        text = _cut(text, member.start, member.end)
        if at and (comma := _UP_TO_COMMA.match(text, holder.members[at - 1].end)):
            text = _cut(text, comma.end() - 1, comma.end())
    return text


def append(text: str, keys: Keys, value: Any, written: str, newline: str) -> str:
    """Adds a member to the object at `keys[:-1]`: as `written`, or else in the file's style."""
    if not _strict(text).strip():
        text += f"{newline if text.strip() else ''}{{}}{newline}"
    holder = _object_at(text, keys[:-1])
    first = _INDENTED_KEY.search(text)
    step = first[1] if first else "  "
    outer = _indent_at(text, holder.start)
    last = holder.members[-1] if holder.members else None
    indent = max(_indent_at(text, last.start) if last else "", outer + step, key=len)
    if not written:
        lines = f"{_dumps(keys[-1], step)}: {_dumps(value, step)}"
        written = lines.replace("\n", newline + indent)
    end = len(text[: holder.close].rstrip(" \t\r\n"))
    closing = text[end : holder.close] if "\n" in text[end : holder.close] else newline + outer
    trailing = last is not None and _UP_TO_COMMA.match(text, last.end) is not None
    added = f"{newline}{indent}{written}{',' * trailing}{closing}"
    text = text[:end] + added + text[holder.close :]
    return text if last is None or trailing else f"{text[: last.end]},{text[last.end :]}"


def assign(text: str, keys: Keys, value: Any, newline: str) -> str:
    """Sets a member where it stands, on one line."""
    member = _object_at(text, keys[:-1]).find(keys[-1])
    if member is None:
        return append(text, keys, value, "", newline)
    return text[: member.value] + _dumps(value, None) + text[member.end :]


def _dumps(value: Any, step: str | None) -> str:
    text = json.dumps(value, indent=step, ensure_ascii=False)
    # Half a surrogate pair has no encoding, and this is its JSON escape.
    return text.encode("utf-8", "backslashreplace").decode()


def _strict(text: str) -> str:
    return blank_comments(_LONE_CR.sub("\n", text))


def _object_at(text: str, keys: Keys) -> _Object:
    strict = _strict(text)
    found = _scan(strict, strict.index("{"))
    for key in keys:
        member = found.find(key)
        if member is None:
            raise KeyError(key)
        found = _scan(strict, member.value)
    return found


def _scan(strict: str, start: int) -> _Object:
    members = []
    at = _skip(strict, start + 1)
    while strict[at] != "}":
        key, after = _DECODER.raw_decode(strict, at)
        value = _skip(strict, after)
        end = _DECODER.raw_decode(strict, value)[1]
        members.append(_Member(key, at, value, end))
        at = _skip(strict, end)
    return _Object(members, start, at)


def _skip(strict: str, at: int) -> int:
    between = _BETWEEN.match(strict, at)
    return between.end() if between else at


def _indent_at(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _cut(text: str, start: int, end: int) -> str:
    """Takes the line too, where nothing else is on it."""
    line_start, line_end = text.rfind("\n", 0, start) + 1, text.find("\n", end) + 1
    if line_end and not (text[line_start:start] + text[end:line_end]).strip():
        start, end = line_start, line_end
    return text[:start] + text[end:]
