"""OpenCode's entries and permissions."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

from toolsearch.catalog.text import compact, tokens
from toolsearch.install.client_files import Places, Site, list_at, pairs_at, read_settings, value_at
from toolsearch.install.clients.base import Client, duration, read_oauth, take
from toolsearch.install.dialect import NAME, Dialect
from toolsearch.install.edit.document import Table
from toolsearch.install.guards import Effect, Guard, Guards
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
"""Its three tools for reading resources, in a request recorded from 1.19.5."""


class OpenCode(Client):
    """The OpenCode client, in which `command` is a list."""

    name = "opencode"
    title = "OpenCode"
    dialect = Dialect(rf"\{{(?:env:(?P<name>{NAME})|(?:env|file):[^}}]+)\}}", "{env:%s}")
    fields: ClassVar = {"environment": "env", **{key: key for key in ("cwd", "url", "headers")}}
    can_ask = False
    merges_entries = True

    def user_sites(self, places: Places) -> list[Site]:
        return _sites([_home(places) / name for name in ("config.json", *_FILES)])

    def project_sites(self, places: Places, folder: Path) -> list[Site]:
        return _sites([at / name for at in (folder, folder / ".opencode") for name in _FILES])

    def user_guards(self, places: Places, servers: Sequence[str]) -> Guards:
        named = [places.from_variable("OPENCODE_CONFIG", _home(places) / _FILES[0])]
        sites = dict.fromkeys([*self.user_sites(places), *(Site(path, _KEYS) for path in named)])
        yield from _guards(list(sites), _home(places), _USER)
        managed = places.managed(*_MANAGED)
        yield from _guards(_sites([managed / name for name in _FILES]), managed, _ADMIN)

    def project_guards(self, places: Places, folder: Path, servers: Sequence[str]) -> Guards:
        return _guards(self.project_sites(places, folder), folder / ".opencode", _PROJECT)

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
            # It covers the start too, and progress renews it.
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


def _sites(paths: Sequence[Path]) -> list[Site]:
    usual = next(path for path in paths if path.name == _FILES[0])
    return [Site(path, _KEYS) for path in list(filter(Path.exists, paths)) or [usual]]


def _home(places: Places) -> Path:
    return places.xdg_config / "opencode"


def _guards(sites: Sequence[Site], folder: Path, rank: int) -> Guards:
    agents = []
    for site in sites:
        data = read_settings(site.path)
        for kind, names, effect in _rules(data):
            rank += 1
            yield Guard(effect, kind, names, site.path, names, rank=rank)
        agents += [(site.path, agent) for _, agent in pairs_at(data, "agent")]
    for name in ("agent", "agents"):
        agents += [(path, read_page(path).fields) for path in markdown_files(folder / name)]
    for path, agent in agents:
        for kind, names, effect in _rules(agent):
            # Our rules hold for every agent alike.
            effect = effect if effect is Effect.GRANT else Effect.HOLD
            yield Guard(effect, f"agent's {kind}", names, path, names, rank=_AGENT)


def _rules(data: Any) -> Iterator[tuple[str, str, Effect]]:
    for key in ("tools", "permission"):
        whole = value_at(data, key)
        for names, action in [("*", whole)] if isinstance(whole, str) else pairs_at(whole):
            # An object holds patterns over a tool's input, which for a server's tool is `*`.
            action = action.get("*") if isinstance(action, dict) else action
            if effect := _ACTIONS.get(str(action).lower()):
                yield f'"{key}" rule', names, effect
    for rule in list_at(data, "permissions"):  # The newer form.
        if effect := _ACTIONS.get(str(value_at(rule, "effect"))):
            yield '"permissions" rule', str(value_at(rule, "action")), effect
