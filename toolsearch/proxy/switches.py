"""Pins, denies, shares and switches off: small edits of an entry, for the commands and the page.

Each returns lines that say what it did. A running proxy notices the file's change by itself.
"""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from toolsearch.catalog.catalog import ServerTools
from toolsearch.catalog.tool import Tool
from toolsearch.config.edit import disk
from toolsearch.config.edit.document import Document, Keys
from toolsearch.config.edit.entries import edit_lock, files_with, keys_of
from toolsearch.config.settings import EVERYTHING
from toolsearch.config.setup import Placement, Setup
from toolsearch.config.tool_filters import DENY_KEYS
from toolsearch.deferral.access import covers
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.shell import shell_words

_ALWAYS_LOAD = "alwaysLoad"


class _Entry:
    """One server's entry, while it is edited."""

    def __init__(self, document: Document, keys: Keys) -> None:
        self.document, self._keys = document, keys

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


def set_enabled(setup: Setup, server: str, on: bool) -> list[str]:
    with _editing(setup, server) as (entries, wrapped):
        for entry in entries:
            if on and entry.get("enabled") is False:
                entry.set("enabled", True)
            if on or entry.get("enabled") is not False:
                entry.set("disabled", not on)
        entries += [_switch_in_client(placement, on) for placement in wrapped]
    said = _outcome(entries, server, "enabled" if on else "disabled", wrapped)
    return said + [
        f"In {placement.clients[0]} that is for this project alone, since it has no switch for all."
        for placement in wrapped
        if placement.off_list
    ]


def _switch_in_client(server: Placement, on: bool) -> _Entry:
    path, keys = server.off_list or (server.file, server.keys)
    file = Document.read(path)
    if server.off_list:
        off = _Entry(file, keys[:-1]).patterns(keys[-1])
        if on == (server.name in off):
            names = [name for name in off if name != server.name] if on else [*off, server.name]
            file = file.with_list(keys, names)
    elif on == (file.table(keys).get("enabled") is False):
        file = file.amend(keys, file.table(keys) | {"enabled": None if on else False})
    return _Entry(file, keys)


def set_shared(setup: Setup, server: str, on: bool) -> list[str]:
    with _editing(setup, server) as (entries, wrapped):
        for entry in entries:
            if on and not entry.get("command"):
                raise ConfigError(f"{server} is remote, so it has no process to share.")
            entry.set("shared", on)
        entries += [_share_in_client(placement, on) for placement in wrapped]
    return _outcome(entries, server, "shared" if on else "not shared", wrapped)


def _share_in_client(server: Placement, on: bool) -> _Entry:
    file = Document.read(server.file)
    args = file.table(server.keys)["args"]
    ours, its_own = args[: args.index("--")], args[args.index("--") :]
    if on != ("--shared" in ours):
        args = [*(word for word in ours if word != "--shared"), *["--shared"] * on, *its_own]
        file = file.amend(server.keys, file.table(server.keys) | {"args": args})
    return _Entry(file, server.keys)


def set_server_pinned(setup: Setup, server: str, on: bool) -> list[str]:
    with _editing(setup, server) as (entries, wrapped):
        wrapped = [placement for placement in wrapped if placement.can_pin]
        entries += [_Entry(Document.read(placement.file), placement.keys) for placement in wrapped]
        if not entries:
            raise ToolsearchError(f"{server} is wrapped, and its client has no way to pin it.")
        for entry in entries:
            entry.set(_ALWAYS_LOAD, on)
    return _outcome(entries, server, "pinned" if on else "unpinned", wrapped)


def set_pinned(setup: Setup, server: ServerTools, tool: Tool, on: bool) -> list[str]:
    """What covers more than this tool and stands in the way is replaced by its tools' names."""
    with _editing(setup, server.name) as (entries, _):
        if not entries:
            raise ToolsearchError(
                f"{server.name} is wrapped, and its client pins no single tool. "
                f"See `toolsearch pin {shell_words(server.name)}`."
            )
        notes = [note for entry in entries for note in _pin_tool(entry, server, tool, on)]
    return [*_outcome(entries, tool.public, "pinned" if on else "unpinned"), *dict.fromkeys(notes)]


def _pin_tool(entry: _Entry, server: ServerTools, tool: Tool, on: bool) -> Iterator[str]:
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
    if wider and entry.document.changed:
        was = "true" if value is True else ", ".join(f'"{pattern}"' for pattern in wider)
        yield f"alwaysLoad now has names in place of {was}, so a new tool is not pinned."


def set_denied(setup: Setup, server: ServerTools, tool: Tool, on: bool) -> list[str]:
    """Taking a wider rule apart would let in tools that the server adds later, so it stays."""
    with _editing(setup, server.name) as (entries, wrapped):
        if not entries:
            raise ToolsearchError(
                f"{server.name} is wrapped, so its client's own rules allow and deny its tools."
            )
        if not on and (rule := wider_denial(server, tool)):
            source = server.settings.source
            raise ToolsearchError(f"{tool.public} is {rule}. Edit that in {source}.")
        for entry in entries:
            rules = {key: entry.patterns(key) for key in DENY_KEYS}
            if not on:
                for key, patterns in rules.items():
                    entry.set(key, [p for p in patterns if not _names_only(p, tool)])
            elif not any(covers(tuple(patterns), tool) for patterns in rules.values()):
                key = next((key for key in DENY_KEYS if rules[key]), DENY_KEYS[0])
                entry.set(key, [*rules[key], _pattern(tool)])
    said = _outcome(entries, tool.public, "denied" if on else "allowed")
    return said + [f"It is wrapped in {p.clients[0]}, whose own rules hold there." for p in wrapped]


def wider_denial(server: ServerTools, tool: Tool) -> str:
    """How a rule that is not about this tool alone forbids it; empty if none does."""
    for pattern in server.settings.deny_tools:
        if covers((pattern,), tool) and not _names_only(pattern, tool):
            return f'denied by the pattern "{pattern}"'
    return "" if covers(server.settings.allow_tools, tool) else "left out of allowTools"


@contextmanager
def _editing(setup: Setup, server: str) -> Iterator[tuple[list[_Entry], list[Placement]]]:
    """The server's entries in the proxy's configs, and its wrappers. What the list has is saved."""
    with edit_lock():
        placements = setup.placements(server)
        wrapped = [placement for placement in placements if placement.kind == "wrapped"]
        files = [Document.read(p.file) for p in placements if p.kind == "proxied"]
        files = files if placements else files_with(setup, server)[-1:]
        entries = [_Entry(file, keys_of(file, server)) for file in files]
        yield entries, wrapped
        changed = [entry.document for entry in entries if entry.document.changed]
        for document in changed:
            disk.require_writable(document.path)
        for document in changed:
            disk.save(document)


def _outcome(
    entries: Sequence[_Entry], name: str, state: str, wrapped: Sequence[Placement] = ()
) -> list[str]:
    paths = [str(entry.document.path) for entry in entries if entry.document.changed]
    if not paths:
        return [f"{name} is {state} already."]
    restart = [f"It is wrapped, so restart {placement.clients[0]}." for placement in wrapped]
    return [f"{name} is now {state}, in {' and '.join(paths)}.", *restart]


def _pattern(tool: Tool) -> str:
    """A server chooses its tools' names, and one called `*` must not cover the rest."""
    return glob.escape(tool.name)


def _names_only(pattern: str, tool: Tool) -> bool:
    literal = pattern == _pattern(tool) or pattern == glob.escape(pattern)
    return literal and covers((pattern,), tool)
