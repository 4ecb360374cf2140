"""A settings file in memory. Every edit is parsed again and checked before it can be saved."""

import codecs
import json
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, Protocol

from toolsearch.config.edit import front_matter_text, json_text, toml_text
from toolsearch.config.text import decode
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.files import once_closed

Keys = tuple[str, ...]
Table = dict[str, Any]


class _Syntax(Protocol):
    """What the module of each syntax provides."""

    def parse(self, text: str, path: Path) -> Any: ...
    def source(self, text: str, keys: Keys) -> str: ...
    def drop(self, text: str, keys: Keys) -> str: ...
    def append(self, text: str, keys: Keys, value: Any, written: str, newline: str) -> str: ...
    def assign(self, text: str, keys: Keys, value: Any, newline: str) -> str: ...


@dataclass(frozen=True)
class Document:
    """A settings file: the bytes that were read, and its text and data after any edits."""

    path: Path
    original: bytes | None = field(repr=False)
    text: str = field(repr=False)
    data: Table = field(repr=False)

    @classmethod
    def read(cls, path: Path) -> "Document":
        """A missing file is an empty document."""
        try:
            raw = once_closed(path, path.read_bytes)
        except (FileNotFoundError, NotADirectoryError):
            return cls(path, None, "", {})
        except OSError as error:
            raise ConfigError(f"{path}: cannot be read: {error.strerror}.") from None
        return cls(path, raw, "", {}).with_text(decode(raw, path))

    @property
    def _syntax(self) -> _Syntax:
        if self.path.suffix == ".md":
            return front_matter_text
        return toml_text if self.path.suffix == ".toml" else json_text

    def with_text(self, text: str) -> "Document":
        data = self._syntax.parse(text, self.path)
        if not isinstance(data, dict):
            raise ConfigError(f"{self.path}, line 1: the file must hold one object: {{...}}.")
        return replace(self, text=text, data=data)

    def encode(self) -> bytes:
        original = self.original or b""
        codec = json.detect_encoding(original)
        if original.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
            return f"\ufeff{self.text}".encode(f"{codec}-be")  # Python would write little-endian.
        return self.text.encode(codec)

    @property
    def changed(self) -> bool:
        return self.encode() != (self.original or b"")

    def table(self, keys: Keys) -> Table:
        """The object at `keys`; an empty one where it is missing or null."""
        found = self.data
        for depth, key in enumerate(keys, 1):
            found = {} if found.get(key) is None else found[key]
            if not isinstance(found, dict):
                where = ".".join(keys[:depth])
                raise ConfigError(f"{self.path}: {where}: must be an object of names. Correct it.")
        return found

    def source(self, keys: Keys) -> str:
        return self._syntax.source(self.text, keys)

    def drop(self, keys: Keys) -> "Document":
        if keys[-1] not in self.table(keys[:-1]):
            return self
        return self._checked(self._syntax.drop(self.text, keys), keys, None)

    def put(self, keys: Keys, value: Any, written: str = "") -> "Document":
        """Sets a member. `written` is its text, where it has one that should be kept."""
        if self.table(keys[:-1]).get(keys[-1]) == value:
            return self
        if len(keys) > 1 and self.table(keys[:-2]).get(keys[-2]) is None:
            return self.put(keys[:-1], {keys[-1]: value})
        text = self.drop(keys).text
        text = self._syntax.append(
            text, keys, value, _with_newline(written, self._newline), self._newline
        )
        return self._checked(text, keys, value)

    def amend(self, keys: Keys, value: Table) -> "Document":
        """Makes the object at `keys` into `value`, member by member, so that its comments stay."""
        edited, old = self, self.table(keys)
        for key in old | value:
            inner, new = (*keys, key), value.get(key)
            if new == old.get(key):
                continue
            if new is None:
                edited = edited.drop(inner)
            elif isinstance(new, dict) and isinstance(old.get(key), dict):
                edited = edited.amend(inner, new)
            else:
                text = self._syntax.assign(edited.text, inner, new, self._newline)
                edited = edited._checked(text, inner, new)
        return edited

    def revise(self, keys: Keys, value: bool | list[str]) -> "Document":
        """Sets a flag or a list in JSON, and loses no comment. False and empty are left out."""
        edit = json_text.revise if value else json_text.withdraw
        text = edit(self.text, keys, value, self._newline)
        stays = keys[-1] in self.with_text(text).table(keys[:-1])
        return self._checked(text, keys, value if stays else None)

    def with_list(self, keys: Keys, items: list[Any]) -> "Document":
        """Sets a list, in its place where it has one. An empty list is left out."""
        if not items:
            return self.drop(keys)
        holder = self.table(keys[:-1])
        if keys[-1] in holder and self._syntax is json_text:
            return self.revise(keys, items)
        if keys[-1] in holder and not isinstance(items[0], dict):
            return self.amend(keys[:-1], {**holder, keys[-1]: items})
        return self.put(keys, items)

    @property
    def _newline(self) -> str:
        return _newline_of(self.text)

    def _checked(self, text: str, keys: Keys, value: Any) -> "Document":
        try:
            edited = self.with_text(text)
            if without_empty(edited.data) == without_empty(_with(self.data, keys, value)):
                return edited
        except ConfigError:
            pass
        raise ToolsearchError(
            f"{self.path}: {'.'.join(keys)} cannot be changed without disturbing the rest, so the "
            "file is as it was. Write that entry in the plainest form, and try again."
        )


class Drafts(dict[Path, Document]):
    """Files with their pending edits. Two tables may be in one file."""

    def __missing__(self, path: Path) -> Document:
        self[path] = Document.read(path)
        return self[path]

    def changed(self) -> tuple[Document, ...]:
        return tuple(document for document in self.values() if document.changed)


def without_empty(data: Any) -> Any:
    """For comparing: an empty or null object says the same as none."""
    if not isinstance(data, dict):
        return data
    pruned = {key: without_empty(value) for key, value in data.items()}
    return {key: value for key, value in pruned.items() if value not in ({}, None)}


def _with(data: Table, keys: Keys, value: Any) -> Table:
    inner = _with(data.get(keys[0]) or {}, keys[1:], value) if keys[1:] else value
    return {**data, keys[0]: inner}


def _newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _with_newline(text: str, newline: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", newline)


def revert(current: str, before: str, after: str) -> str | None:
    """`current` without the change from `before` to `after`; None where the two overlap.

    It goes by lines and knows no syntax, so the caller checks what the result means.
    """
    newline = _newline_of(current)
    is_uniform = "\n" in current and current == _with_newline(current, newline)
    if is_uniform and newline != _newline_of(after):
        # An editor or git has changed the file's line ends since, and they stay as they are now.
        before, after = _with_newline(before, newline), _with_newline(after, newline)
    if current == after:
        return before
    now, old, written = (text.splitlines(keepends=True) for text in (current, before, after))
    untouched = SequenceMatcher(None, written, now).get_matching_blocks()[:-1]
    changes = SequenceMatcher(None, written, old).get_opcodes()
    for kind, start, end, old_start, old_end in reversed(changes):
        if kind == "equal":
            continue
        block = next((b for b in untouched if b.a <= start and end <= b.a + b.size), None)
        if block is None:
            return None
        shift = block.b - block.a
        now[start + shift : end + shift] = old[old_start:old_end]
    return "".join(now)
