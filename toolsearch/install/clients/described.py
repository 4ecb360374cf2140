"""A client that is given as data: where its files are, what its keys mean, where its rules are."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from toolsearch.config.edit.document import Table
from toolsearch.config.inheritance import client_withholds
from toolsearch.config.tool_filters import ALLOW_KEYS, DENY_KEYS
from toolsearch.config.variables import variables_in
from toolsearch.errors import ToolsearchError
from toolsearch.install.client_files import Places, ServerTable, read_settings
from toolsearch.install.client_rules import ClientRules, literal
from toolsearch.install.clients.base import (
    LAUNCH,
    PROXY,
    Client,
    ToolLoading,
    Translation,
    duration,
    read_oauth,
    take,
)
from toolsearch.install.clients.rule_readers import RuleFile, RuleReader
from toolsearch.install.dialect import NAME, Unmovable, each_string

RuleFiles = Mapping[str, Sequence[RuleReader]]
_OTHERS_FILTERS = {*ALLOW_KEYS, *DENY_KEYS} - {"allowTools", "denyTools"}


class DescribedClient(Client):
    """Paths are templates for `Places.find`. A project's are relative to its folder."""

    user_files: ClassVar[tuple[str, ...]]
    """Where its editions keep the user's servers. `install` takes the first that has any."""
    reads_first_file_too: ClassVar[bool] = False
    """Whether every edition reads the first, so that one proxy there can have all the servers."""
    project_files: ClassVar[tuple[str, ...]] = ()
    """From the lowest precedence to the highest."""
    servers_key: ClassVar[str] = "mcpServers"
    bare_project_files: ClassVar[bool] = False
    """Whether a project's file may leave out that key."""
    user_rule_files: ClassVar[RuleFiles] = {}
    project_rule_files: ClassVar[RuleFiles] = {}

    launch_key: ClassVar[str] = ""
    """The key of an object that may hold the command or the address."""
    transport_key: ClassVar[str] = ""
    """Another key for `type`."""
    url_keys: ClassVar[Mapping[str, str]] = {}
    """The transport that each key for an address means, where there is no `type`."""
    type_names: ClassVar[Mapping[str, str]] = {}
    """The `type` to write for each transport that needs one."""
    timeout: ClassVar[tuple[str, int, int] | None] = ("timeout", 1000, 60_000)
    """The key that limits a call, the milliseconds of its unit, and its default in milliseconds."""
    oauth: ClassVar[tuple[str, Mapping[str, str]]] = ("oauth", {})
    """The key of the OAuth settings, and the proxy's name for each."""
    needs_client: ClassVar[Mapping[str, str]] = {}
    """The flags under which only the client can run the server, with the reason."""
    without_launch: ClassVar[str] = ""
    """What an entry with no command and no address is."""
    allowed_names_end_at: ClassVar[str] = ""
    every_tool: ClassVar[Mapping[str, list[str]]] = {}
    """For a filter, the value that means all tools."""
    ignores_other_filters: ClassVar[bool] = False
    """Whether it is known to. Otherwise another client's filter in an entry moves along."""
    names_as_values: ClassVar[bool] = False
    """Whether a value in `env` that is a variable's bare name stands for that variable."""
    unsure_variables: ClassVar[str] = ""
    """Why an entry with a variable stays, where the client may or may not fill it in."""
    forwards: ClassVar[bool] = False
    """Whether the proxy's entry names every variable in use, so that the client decides on each."""
    always_load: ClassVar[Table] = {}
    """The keys that keep a server's tools out of the client's own tool search."""
    own_search: ClassVar[ToolLoading | None] = None

    def user_tables(self, places: Places) -> list[ServerTable]:
        def rank(path: Path) -> tuple[bool, ...]:
            has_servers = bool(_read_or(path, {self.servers_key: True}).get(self.servers_key))
            return has_servers, os.path.exists(path), os.path.exists(path.parent)

        paths = [path for template in self.user_files for path in places.find(template)]
        if len(paths) > 1:
            used = [path for path in paths if self.reads_first_file_too and rank(path)[0]]
            paths = used[::-1] or [max(paths, key=rank)]
        return [ServerTable(path, (self.servers_key,)) for path in paths]

    def project_tables(self, places: Places, folder: Path) -> list[ServerTable]:
        def keys(path: Path) -> tuple[str, ...]:
            data = _read_or(path, {}) if self.bare_project_files else {}
            has_entries = any(isinstance(value, dict) for value in data.values())
            return () if has_entries and self.servers_key not in data else (self.servers_key,)

        return [ServerTable(folder / name, keys(folder / name)) for name in self.project_files]

    def user_rules(self, places: Places, servers: Sequence[str]) -> ClientRules:
        return _rules(self.user_rule_files, places, servers)

    def project_rules(self, places: Places, folder: Path, servers: Sequence[str]) -> ClientRules:
        return _rules(self.project_rule_files, replace(places, folder=folder), servers)

    def loading(self, places: Places) -> ToolLoading:
        return self.own_search or super().loading(places)

    def forwarded(self, entries: Sequence[Table]) -> Table:
        named = super().forwarded(entries)
        return {n: named[n] for n in named if self.forwards or client_withholds(self.name, n, "")}

    def registration(self, entry: Table, *, deferring: bool, longest_ms: float) -> Table:
        timeout = {"timeout": longest_ms} if self.timeout and longest_ms > self.timeout[2] else {}
        return self.render(entry | timeout, {}) | (self.always_load if deferring else {})

    def translate(self, native: Any) -> Translation:
        if not isinstance(native, dict):
            return super().translate(native)
        if self.without_launch and native.keys().isdisjoint(("command", "url")):
            raise Unmovable(self.without_launch)
        ignored = _OTHERS_FILTERS - self.fields.keys() if self.ignores_other_filters else set()
        found = super().translate(
            {k: v for k, v in self._plain(native).items() if k not in ignored}
        )
        notes = [
            f'{self.title} ignores its "{key}", so that is left out'
            for key in native
            if key in ignored and native[key]
        ]
        holds = (
            [self.unsure_variables] if self.unsure_variables and variables_in(found.entry) else []
        )
        return Translation(found.entry, (*found.holds, *holds), (*found.notes, *notes))

    def _plain(self, native: Table) -> Table:
        """The same entry in the one spelling that `fields` describes."""
        native = dict(native)
        if isinstance(native.get(self.launch_key), dict):
            launch = native.pop(self.launch_key)
            native |= {"command" if key == "path" else key: launch[key] for key in launch}
        if isinstance(native.get(self.transport_key), str):
            native.setdefault("type", native.pop(self.transport_key))
        for key in (key for key in self.url_keys if key in native):
            native.setdefault("type", self.url_keys[key])
        if self.names_as_values and isinstance(native.get("env"), dict):
            native["env"] = each_string(native["env"], _as_reference)
        return native

    def read_special(self, rest: Table, entry: Table) -> list[str]:
        for key, reason in self.needs_client.items():
            if rest.pop(key, False):
                raise Unmovable(reason)
        if self.timeout and (limit := duration(rest.pop(self.timeout[0], None), self.timeout[0])):
            entry["timeout"] = limit * self.timeout[1]
        if "enabled" in self.fields:
            entry["disabled"] = entry.get("disabled") is False
        read_oauth(entry, self.dialect.read(take(rest, self.oauth[0], dict, {})), self.oauth[1])
        for key, everything in self.every_tool.items():
            names = entry.get(self.fields[key])
            if names is not None and (literal("*") in names if everything else not names):
                entry[self.fields[key]] = ["*"]
        if (end := self.allowed_names_end_at) and "allowTools" in entry:
            entry["allowTools"] = [tool.partition(end)[0] for tool in entry["allowTools"]]
        if entry.get("allowTools") == ["*"]:
            del entry["allowTools"]
        for key, value in self.always_load.items():
            if key not in self.dropped and rest.pop(key, None) == value:
                entry["alwaysLoad"] = True
        return []

    def render(self, entry: Table, like: Table) -> Table:
        if entry.get("allowTools") == [] and [] in self.every_tool.values():
            raise Unmovable("an empty list would allow every tool")
        native = super().render(entry, like)
        transport = entry.get("type", "stdio")
        for key in (key for key, meant in self.url_keys.items() if meant == transport):
            native = {key if self.fields.get(k) == "url" else k: native[k] for k in native}
        if transport in self.type_names:
            native = {"type": self.type_names[transport], **native}
        if "enabled" in native:
            native["enabled"] = not native["enabled"]
        if self.timeout and isinstance(entry.get("timeout"), int | float):
            native[self.timeout[0]] = round(entry["timeout"] / self.timeout[1]) or 1
        if entry.get("alwaysLoad") is True and self.dropped.keys().isdisjoint(self.always_load):
            native |= self.always_load
        if isinstance(nested := like.get(self.launch_key), dict):
            launch = {k: native.pop(k) for k in ("type", "cwd", *LAUNCH) if k in native}
            if "path" in nested and "command" in launch:
                launch["path"] = launch.pop("command")
            native[self.launch_key] = launch
        return native


def _as_reference(value: str) -> str:
    return f"${{{value}}}" if re.fullmatch(NAME, value) and value in os.environ else value


def _read_or(path: Path, unreadable: Table) -> Table:
    """Whoever reads the servers of that file says what is wrong with it."""
    try:
        return read_settings(path)
    except ToolsearchError:
        return unreadable


def _rules(files: RuleFiles, places: Places, servers: Sequence[str]) -> ClientRules:
    for template, readers in files.items():
        for path in filter(os.path.isfile, places.find(template)):
            file = RuleFile.read(path, (*servers, PROXY))
            for reader in readers:
                yield from reader(file)
