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
_UP_TO_COMMA = re.compile(r'(?>//[^\r\n]*|/\*.*?\*/|[^,"}\]])*+,', re.DOTALL)
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"|(//[^\r\n]*|/\*.*?\*/)', re.DOTALL)
_LONE_CR = re.compile(r"\r(?!\n)")
_INDENTED_KEY = re.compile(r'^([ \t]+)"', re.MULTILINE)


@dataclass(frozen=True)
class _Member:
    """One `key: value` of an object, with its offsets. A list's item is its own key."""

    key: Any
    start: int
    value: int
    end: int


@dataclass(frozen=True)
class _Object:
    """One object's members or one list's items, with the offsets of its brackets."""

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
        text = _without(text, holder, member)
    return text


def append(text: str, keys: Keys, value: Any, written: str, newline: str) -> str:
    """Adds a member to the object at `keys[:-1]`: as `written`, or else in the file's style."""
    if not _strict(text).strip():
        text += f"{newline if text.strip() else ''}{{}}{newline}"
    if not written:
        step = _step(text)
        lines = f"{_dumps(keys[-1], step)}: {_dumps(value, step)}"
        written = lines.replace("\n", newline + _inner_indent(text, _object_at(text, keys[:-1])))
    return _with_line(text, _object_at(text, keys[:-1]), written, newline)


def assign(text: str, keys: Keys, value: Any, newline: str) -> str:
    """Sets a member where it stands, on one line."""
    member = _object_at(text, keys[:-1]).find(keys[-1])
    if member is None:
        return append(text, keys, value, "", newline)
    return text[: member.value] + _dumps(value, None) + text[member.end :]


def revise(text: str, keys: Keys, value: Any, newline: str) -> str:
    """Sets a member, and loses no comment in it. Of two lists, `value` has its new items last."""
    holder = _object_at(text, keys[:-1])
    member = holder.find(keys[-1])
    if member is None:
        return _with(text, holder, f"{_dumps(keys[-1], None)}: {_dumps(value, None)}", newline)
    if not (isinstance(value, list) and text[member.value] == "["):
        kept = "".join(
            comment + newline + _indent_at(text, member.start)
            for comment in _comments(text[member.value : member.end])
        )
        head = text[: member.start] + kept + text[member.start : member.value]
        return head + _dumps(value, None) + text[member.end :]

    def items() -> _Object:
        return _scan(_strict(text), member.value)

    while gone := next((item for item in items().members if item.key not in value), None):
        text = _closed_up(text, items(), gone)
    for item in value[len(items().members) :]:
        text = _with(text, items(), _dumps(item, None), newline)
    return text


def withdraw(text: str, keys: Keys, default: Any, newline: str) -> str:
    """Undoes `revise`. A member with a comment in it stays, at its default."""
    holder = _object_at(text, keys[:-1])
    member = holder.find(keys[-1])
    if member and _comments(text[member.start : member.end]):
        return revise(text, keys, default, newline)
    return _closed_up(text, holder, member) if member else text


def _comments(text: str) -> list[str]:
    return list(filter(None, _STRING_OR_COMMENT.findall(text)))


def _with(text: str, holder: _Object, written: str, newline: str) -> str:
    """Adds a member at the end. What is written on one line stays on one."""
    if "\n" in text[holder.start : holder.close]:
        return _with_line(text, holder, written, newline)
    at = holder.members[-1].end if holder.members else holder.start + 1
    return f"{text[:at]}{', ' * bool(holder.members)}{written}{text[at:]}"


def _with_line(text: str, holder: _Object, written: str, newline: str) -> str:
    last = holder.members[-1] if holder.members else None
    end = len(text[: holder.close].rstrip(" \t\r\n"))
    closing = text[end : holder.close]
    if "\n" not in closing:
        closing = newline + _indent_at(text, holder.start)
    trailing = last is not None and _UP_TO_COMMA.match(text, last.end) is not None
    added = f"{newline}{_inner_indent(text, holder)}{written}{',' * trailing}{closing}"
    text = text[:end] + added + text[holder.close :]
    return text if last is None or trailing else f"{text[: last.end]},{text[last.end :]}"


def _closed_up(text: str, holder: _Object, member: _Member) -> str:
    """Without the member, and without the space that parted it from its neighbour on the line."""
    at = holder.members.index(member)
    if at and text[holder.members[at - 1].end : member.start].strip(" ") == ",":
        return text[: holder.members[at - 1].end] + text[member.end :]
    if text.startswith(", ", member.end) and member.start == holder.start + 1:
        return text[: member.start] + text[member.end + 2 :]
    return _without(text, holder, member)


def _without(text: str, holder: _Object, member: _Member) -> str:
    at = holder.members.index(member)
    if comma := _UP_TO_COMMA.match(text, member.end):
        return _cut(_cut(text, comma.end() - 1, comma.end()), member.start, member.end)
    text = _cut(text, member.start, member.end)
    if at and (comma := _UP_TO_COMMA.match(text, holder.members[at - 1].end)):
        text = _cut(text, comma.end() - 1, comma.end())
    return text


def _step(text: str) -> str:
    first = _INDENTED_KEY.search(text)
    return first[1] if first else "  "


def _inner_indent(text: str, holder: _Object) -> str:
    last = _indent_at(text, holder.members[-1].start) if holder.members else ""
    return max(last, _indent_at(text, holder.start) + _step(text), key=len)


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
    while strict[at] not in "}]":
        key, after = _DECODER.raw_decode(strict, at)
        value = _skip(strict, after) if strict[start] == "{" else at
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
