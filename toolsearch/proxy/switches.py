"""Pins, denies and switches off: small edits of a server's entry, for the commands and the page.

Each returns lines that say what it did. A running proxy notices the file's change by itself.
"""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from toolsearch.catalog.catalog import ServerTools
from toolsearch.catalog.tool import Tool
from toolsearch.config.edit import disk
from toolsearch.config.edit.document import Document
from toolsearch.config.edit.entries import edit_lock, files_with, keys_of
from toolsearch.config.settings import EVERYTHING
from toolsearch.config.tool_filters import DENY_KEYS
from toolsearch.deferral.access import covers
from toolsearch.errors import ConfigError, ToolsearchError

_ALWAYS_LOAD = "alwaysLoad"


class _Entry:
    """One server's entry, while it is edited."""

    def __init__(self, document: Document, server: str) -> None:
        self.document, self._keys = document, keys_of(document, server)

    def get(self, key: str) -> Any:
        return self.document.table(self._keys).get(key)

    def patterns(self, key: str) -> list[str]:
        value = self.get(key) or []
        if not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
            where = ".".join((*self._keys, key))
            raise ConfigError(f"{self.document.path}: {where}: must be a list of patterns.")
        return value

    def set(self, key: str, value: bool | list[str]) -> None:
        if value != (self.get(key) or type(value)()):
            self.document = self.document.revise((*self._keys, key), value)

    def outcome(self, name: str, state: str) -> str:
        if self.document.changed:
            return f"{name} is now {state}, in {self.document.path}."
        return f"{name} is {state} already."


def set_enabled(paths: Sequence[Path], server: str, on: bool) -> list[str]:
    with _editing(paths, server) as entry:
        if on and entry.get("enabled") is False:
            entry.set("enabled", True)
        if on or entry.get("enabled") is not False:
            entry.set("disabled", not on)
    return [entry.outcome(server, "enabled" if on else "disabled")]


def set_server_pinned(paths: Sequence[Path], server: str, on: bool) -> list[str]:
    with _editing(paths, server) as entry:
        entry.set(_ALWAYS_LOAD, on)
    return [entry.outcome(server, "pinned" if on else "unpinned")]


def set_pinned(paths: Sequence[Path], server: ServerTools, tool: Tool, on: bool) -> list[str]:
    """What covers more than this tool and stands in the way is replaced by its tools' names."""
    with _editing(paths, server.name) as entry:
        value, wider = entry.get(_ALWAYS_LOAD), []
        if value == "requested":
            patterns = [_pattern(other) for other in server.tools if other.asks_to_be_loaded]
            wider = [value]
        else:
            patterns = list(EVERYTHING) if value is True else entry.patterns(_ALWAYS_LOAD)
        covering = [pattern for pattern in patterns if covers((pattern,), tool)]
        if bool(covering) != on:
            kept = [pattern for pattern in patterns if pattern not in covering]
            others = (t for t in server.tools if t is not tool and covers(tuple(covering), t))
            added = [tool] if on else [other for other in others if not covers(tuple(kept), other)]
            entry.set(_ALWAYS_LOAD, [*kept, *map(_pattern, added)])
            wider += [pattern for pattern in covering if not _names_only(pattern, tool)]
    said = [entry.outcome(tool.public, "pinned" if on else "unpinned")]
    if wider and entry.document.changed:
        was = "true" if value is True else ", ".join(f'"{pattern}"' for pattern in wider)
        said.append(f"alwaysLoad now has names in place of {was}, so a new tool is not pinned.")
    return said


def set_denied(paths: Sequence[Path], server: ServerTools, tool: Tool, on: bool) -> list[str]:
    """Taking a wider rule apart would let in tools that the server adds later, so it stays."""
    if not on and (rule := wider_denial(server, tool)):
        raise ToolsearchError(f"{tool.public} is {rule}. Edit that in {server.settings.source}.")
    with _editing(paths, server.name) as entry:
        rules = {key: entry.patterns(key) for key in DENY_KEYS}
        if not on:
            for key, patterns in rules.items():
                entry.set(key, [p for p in patterns if not _names_only(p, tool)])
        elif not any(covers(tuple(patterns), tool) for patterns in rules.values()):
            key = next((key for key in DENY_KEYS if rules[key]), DENY_KEYS[0])
            entry.set(key, [*rules[key], _pattern(tool)])
    return [entry.outcome(tool.public, "denied" if on else "allowed")]


def wider_denial(server: ServerTools, tool: Tool) -> str:
    """How a rule that is not about this tool alone forbids it; empty if none does."""
    for pattern in server.settings.deny_tools:
        if covers((pattern,), tool) and not _names_only(pattern, tool):
            return f'denied by the pattern "{pattern}"'
    return "" if covers(server.settings.allow_tools, tool) else "left out of allowTools"


@contextmanager
def _editing(paths: Sequence[Path], server: str) -> Iterator[_Entry]:
    with edit_lock():
        entry = _Entry(files_with(paths, server)[-1], server)
        yield entry
        if entry.document.changed:
            disk.require_writable(entry.document.path)
            disk.save(entry.document)


def _pattern(tool: Tool) -> str:
    """A server chooses its tools' names, and one called `*` must not cover the rest."""
    return glob.escape(tool.name)


def _names_only(pattern: str, tool: Tool) -> bool:
    literal = pattern == _pattern(tool) or pattern == glob.escape(pattern)
    return literal and covers((pattern,), tool)
