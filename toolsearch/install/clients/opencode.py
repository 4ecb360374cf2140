"""OpenCode's entries and permissions."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

from toolsearch.catalog.text import compact, tokens
from toolsearch.config.edit.document import Table
from toolsearch.install.client_files import (
    Places,
    ServerTable,
    list_at,
    pairs_at,
    read_settings,
    value_at,
)
from toolsearch.install.client_rules import (
    TOOL_IN_CLIENT,
    ClientRule,
    ClientRules,
    Effect,
    RuleCopy,
)
from toolsearch.install.clients.base import Client, duration, read_oauth, take
from toolsearch.install.dialect import NAME, Dialect
from toolsearch.skills.front_matter import markdown_files, read_page

_KEYS = ("mcp",)
_FILES = ("opencode.json", "opencode.jsonc")
_OAUTH = {"scope": "scopes", **{key: key for key in ("clientId", "clientSecret", "callbackPort")}}
_ACTIONS = {
    **dict.fromkeys(("deny", "false"), Effect.DENY),
    **dict.fromkeys(("allow", "true"), Effect.GRANT),
    "ask": Effect.ASK,
}
# The last rule that matches wins: the user's, the project's, an administrator's, an agent's.
_USER, _PROJECT, _ADMIN, _AGENT = 0, 100_000, 200_000, 300_000
_MANAGED = ("etc/opencode", "Library/Application Support/opencode", "ProgramData/opencode")
_CALL_MS = 60_000
_RESOURCE_TOOL_TOKENS = 358
"""OpenCode's three tools for reading resources, in a request recorded from 1.19.5."""


class OpenCode(Client):
    """The OpenCode client, in which `command` is a list."""

    name = "opencode"
    title = "OpenCode"
    dialect = Dialect(rf"\{{(?:env:(?P<name>{NAME})|(?:env|file):[^}}]+)\}}", "{env:%s}")
    fields: ClassVar = {"environment": "env", **{key: key for key in ("cwd", "url", "headers")}}
    can_ask = False
    merges_entries = True

    def user_tables(self, places: Places) -> list[ServerTable]:
        return _tables([_home(places) / name for name in ("config.json", *_FILES)])

    def project_tables(self, places: Places, folder: Path) -> list[ServerTable]:
        return _tables([at / name for at in (folder, folder / ".opencode") for name in _FILES])

    def user_rules(self, places: Places, servers: Sequence[str]) -> ClientRules:
        named = [places.from_variable("OPENCODE_CONFIG", _home(places) / _FILES[0])]
        tables = dict.fromkeys(
            [*self.user_tables(places), *(ServerTable(path, _KEYS) for path in named)]
        )
        yield from _rules_in_tables(list(tables), _home(places), _USER)
        managed = places.managed(*_MANAGED)
        yield from _rules_in_tables(_tables([managed / name for name in _FILES]), managed, _ADMIN)

    def project_rules(self, places: Places, folder: Path, servers: Sequence[str]) -> ClientRules:
        return _rules_in_tables(self.project_tables(places, folder), folder / ".opencode", _PROJECT)

    def tool_name(self, server: str, tool: str) -> str:
        return re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}_{tool}")

    def tool_tokens(self, server: str, name: str, definition: Table) -> float:
        function = {
            "name": self.tool_name(server, name),
            "description": definition.get("description", ""),
            "parameters": {**definition.get("inputSchema", {}), "additionalProperties": False},
        }
        return tokens(compact({"type": "function", "function": function}))

    def server_tokens(self, server: str, instructions: str, deferred: Sequence[str]) -> float:
        indented = instructions.replace("\n", "\n    ")
        return tokens(f'<server name="{server}">{indented}</server>') if instructions else 0

    def shared_tokens(self, *, deferring: bool, resources: bool) -> float:
        return _RESOURCE_TOOL_TOKENS if resources else 0

    def registration(self, entry: Table, *, deferring: bool, longest_ms: float) -> Table:
        return {**self.render(entry, {}), "timeout": round(max(longest_ms, _CALL_MS))}

    def read_special(self, rest: Table, entry: Table) -> list[str]:
        if words := self.dialect.read(take(rest, "command", list)):
            entry.update(command=words[0], args=words[1:])
        entry["disabled"] = not take(rest, "enabled", bool, True)
        if timeout := duration(rest.pop("timeout", None), "timeout"):
            # OpenCode's timeout covers the start too, and progress renews it.
            entry["startSeconds"] = entry["stallSeconds"] = timeout / 1000
        if isinstance(oauth := take(rest, "oauth", dict | bool), dict):
            read_oauth(entry, self.dialect.read(oauth), _OAUTH)
        return []

    def render(self, entry: Table, like: Table) -> Table:
        native: Table = {"type": "remote" if "url" in entry else "local"}
        if "command" in entry:
            native["command"] = self.dialect.write([entry["command"], *entry.get("args", [])])
        switch = {"enabled": False} if entry.get("disabled") else {}
        return native | super().render(entry, like) | switch


def _tables(paths: Sequence[Path]) -> list[ServerTable]:
    usual = next(path for path in paths if path.name == _FILES[0])
    return [ServerTable(path, _KEYS) for path in list(filter(Path.exists, paths)) or [usual]]


def _home(places: Places) -> Path:
    return places.xdg_config / "opencode"


def _rules_in_tables(tables: Sequence[ServerTable], folder: Path, rank: int) -> ClientRules:
    own = rank != _ADMIN
    agents: list[ClientRules] = []
    for table in tables:
        data = read_settings(table.path)
        for rule in _rules(data, table.path, () if own else None):
            rank += 1
            yield replace(rule, rank=rank)
        for name, agent in pairs_at(data, "agent"):
            agents.append(_rules(agent, table.path, ("agent", name) if own else None, name))
    for name in ("agent", "agents"):
        agents += [
            _rules(read_page(p).fields, p, () if own else None, p.stem)
            for p in markdown_files(folder / name)
        ]
    for rank, rule in enumerate(chain(*agents), _AGENT):
        # Our rules hold for every agent alike.
        effect = rule.effect if rule.effect is Effect.GRANT else Effect.HOLD
        yield replace(rule, effect=effect, kind=f"agent's {rule.kind}", rank=rank)


def _rules(data: Any, path: Path, keys: tuple[str, ...] | None, agent: str = "") -> ClientRules:
    """`keys` lead to `data` in the file; None where `install` does not edit that file."""

    def rule(key: str, names: str, effect: Effect, copy: RuleCopy) -> ClientRule:
        placed = None if keys is None else replace(copy, keys=(*keys, key, *copy.keys))
        return ClientRule(effect, f'"{key}" rule', names, path, names, condition=agent, copy=placed)

    for key in ("tools", "permission"):
        whole = value_at(data, key)
        for names, action in [("*", whole)] if isinstance(whole, str) else pairs_at(whole):
            # An object holds patterns over a tool's input, which for a server's tool is `*`.
            action = action.get("*") if isinstance(action, dict) else action
            action = False if action == "false" else action  # Front matter is read as text.
            if effect := _ACTIONS.get(str(action).lower()):
                yield rule(key, names, effect, RuleCopy((path,), (TOOL_IN_CLIENT,), action, False))
    for written in list_at(data, "permissions"):  # The newer form.
        if effect := _ACTIONS.get(str(value_at(written, "effect"))):
            copy = RuleCopy((path,), (), {**written, "action": TOOL_IN_CLIENT})
            yield rule("permissions", str(value_at(written, "action")), effect, copy)
