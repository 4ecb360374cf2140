"""Gemini CLI's entries, policies and hooks."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from toolsearch.catalog.text import compact, tokens
from toolsearch.config.edit.document import Table
from toolsearch.install.client_files import Places, ServerTable, list_at, read_settings, value_at
from toolsearch.install.client_rules import (
    TOOL,
    TOOL_IN_CLIENT,
    ClientRule,
    ClientRules,
    Effect,
    RuleCopy,
    hook_rules,
)
from toolsearch.install.clients.base import LAUNCH, PROXY, Client, Translation, read_oauth, take
from toolsearch.install.dialect import BRACED, NAME, Dialect, Unmovable, each_string
from toolsearch.skills.front_matter import markdown_files, read_page

_KEYS = ("mcpServers",)
_OAUTH = {"enabled": "", **{key: key for key in ("clientId", "clientSecret", "scopes")}}
_DECISIONS = {"deny": Effect.DENY, "ask_user": Effect.ASK, "allow": Effect.GRANT}
_CONDITIONS = ("argsPattern", "toolAnnotations", "modes", "interactive", "subagent")
# Gemini CLI ranks these above any rule in a user's policy file.
_TOOL_LISTS = {
    "exclude": (Effect.DENY, 1003),
    "confirmationRequired": (Effect.ASK, 1002),
    "allowed": (Effect.GRANT, 1001),
}
_MANAGED = ("etc/gemini-cli", "Library/Application Support/GeminiCli", "ProgramData/gemini-cli")
_ADMIN_RANK = 2000
_OWN_CALL_MS = 600_000
_LONGEST_NAME = 63
# In requests recorded from 0.72.0: `wait_for_previous`, and the lines around instructions.
_ADDED_PARAMETER_TOKENS = 64
_INSTRUCTION_FRAME_TOKENS = 35
_GOOGLE = "only Gemini CLI can sign in that way"


class Gemini(Client):
    """Google's command-line client."""

    name = "gemini"
    title = "Gemini CLI"
    dialect = Dialect(rf"\$(?P<bare>{NAME})|{BRACED}", "${%s}", has_defaults=True)
    fields: ClassVar = {
        **LAUNCH,
        "httpUrl": "url",
        "cwd": "cwd",
        "timeout": "timeout",
        "includeTools": "allowTools",
        "excludeTools": "denyTools",
    }
    dropped: ClassVar = {"trust": 'its "trust" is left out, so Gemini CLI asks before each call'}
    unsupported: ClassVar = dict.fromkeys(("targetAudience", "targetServiceAccount"), _GOOGLE)
    can_ask = False

    def user_tables(self, places: Places) -> list[ServerTable]:
        return [ServerTable(_home(places) / "settings.json", _KEYS)]

    def project_tables(self, places: Places, folder: Path) -> list[ServerTable]:
        return [ServerTable(folder / ".gemini" / "settings.json", _KEYS)]

    def user_rules(self, places: Places, servers: Sequence[str]) -> ClientRules:
        managed = places.managed(*_MANAGED)
        system = places.from_variable("GEMINI_CLI_SYSTEM_SETTINGS_PATH", managed / "settings.json")
        yield from _folder_rules(_home(places), servers)
        yield from _settings_rules(system, servers, _home(places))
        yield from _policy_rules(managed, _ADMIN_RANK, _home(places))
        path = _home(places) / "mcp-server-enablement.json"
        for name in (*servers, PROXY):
            if value_at(read_settings(path), name.lower().strip(), "enabled") is False:
                yield ClientRule(Effect.OFF, "switch", name, path, server=name)

    def project_rules(self, places: Places, folder: Path, servers: Sequence[str]) -> ClientRules:
        return _folder_rules(folder / ".gemini", servers)

    def tool_name(self, server: str, tool: str) -> str:
        name = re.sub(r"[^\w.:-]", "_", f"mcp_{server.removeprefix('mcp_')}_{tool}", flags=re.ASCII)
        return f"{name[:30]}...{name[-30:]}" if tool and len(name) > _LONGEST_NAME else name

    def tool_tokens(self, server: str, name: str, definition: Table) -> float:
        sent = {
            "name": self.tool_name(server, name),
            "description": definition.get("description", ""),
            "parametersJsonSchema": definition.get("inputSchema", {}),
        }
        return tokens(compact(sent)) + _ADDED_PARAMETER_TOKENS

    def server_tokens(self, server: str, instructions: str, deferred: Sequence[str]) -> float:
        return tokens(server + instructions) + _INSTRUCTION_FRAME_TOKENS if instructions else 0

    def registration(self, entry: Table, *, deferring: bool, longest_ms: float) -> Table:
        timeout = {"timeout": round(longest_ms)} if longest_ms > _OWN_CALL_MS else {}
        return self.render(entry | timeout, {})

    def translate(self, native: Any) -> Translation:
        if isinstance(value_at(native, "args"), list):
            native = {**native, "args": each_string(native["args"], _keep_unset)}
        for key in ("env", "headers"):
            if isinstance(value_at(native, key), dict):
                native = {**native, key: each_string(native[key], _empty_unset)}
        return super().translate(native)

    def read_special(self, rest: Table, entry: Table) -> list[str]:
        if rest.pop("authProviderType", "dynamic_discovery") != "dynamic_discovery":
            raise Unmovable(f'it has "authProviderType": {_GOOGLE}')
        if any(re.search(rf"%{NAME}%", str(value)) for value in entry.get("env", {}).values()):
            raise Unmovable("%NAME% is a variable only on Windows. Write ${NAME}, and it can move")
        if "allowTools" in entry:
            entry["allowTools"] = [tool.partition("(")[0] for tool in entry["allowTools"]]
        read_oauth(entry, self.dialect.read(take(rest, "oauth", dict, {})), _OAUTH)
        return []


def _keep_unset(argument: str) -> str:
    """Gemini CLI leaves an unset `$name` in an argument alone, as in a script or a password."""
    return re.sub(
        rf"\$\{{[^}}]*\}}|\$({NAME})",
        lambda found: (
            f"${{{found[1]}:-{found[0]}}}" if found[1] and found[1] not in os.environ else found[0]
        ),
        argument,
    )


def _empty_unset(value: str) -> str:
    """In `env` and `headers`, Gemini CLI puts nothing in place of an unset variable."""

    def with_default(found: re.Match[str]) -> str:
        name = found["bare"] or found["name"]
        return found[0] if name in os.environ or found["default"] else f"${{{name}:-}}"

    return re.sub(Gemini.dialect.pattern, with_default, value)


def _home(places: Places) -> Path:
    return places.from_variable("GEMINI_CLI_HOME", places.home) / ".gemini"


def _folder_rules(folder: Path, servers: Sequence[str]) -> ClientRules:
    yield from _settings_rules(folder / "settings.json", servers, folder)
    yield from _policy_rules(folder, 0, folder)
    for path in markdown_files(folder / "agents"):
        for tool in map(str, list_at(read_page(path).fields, "tools")):
            yield ClientRule(Effect.GRANT, '"tools" entry', tool, path, tool)


def _settings_rules(path: Path, servers: Sequence[str], copies_in: Path) -> ClientRules:
    data, own = read_settings(path), (copies_in / "settings.json",)
    allowed, excluded = (
        [str(name).lower().strip() for name in list_at(data, "mcp", key)]
        for key in ("allowed", "excluded")
    )
    for name in (*servers, PROXY):
        if name.lower() in excluded:
            yield ClientRule(Effect.OFF, "list", "mcp.excluded", path, server=name)
        elif allowed and name.lower() not in allowed:
            yield ClientRule(Effect.OFF, "list", "mcp.allowed", path, server=name)
    for key, (effect, rank) in _TOOL_LISTS.items():
        for tool in map(str, list_at(data, "tools", key)):
            name, mark, arguments = tool.partition("(")
            copy = RuleCopy(own, ("tools", key), TOOL_IN_CLIENT + mark + arguments)
            rule = ClientRule(effect, f"tools.{key} entry", tool, path, name, rank=rank, copy=copy)
            yield replace(rule, condition=arguments)
    for tool in map(str, list_at(data, "tools", "exclude")):
        if re.fullmatch(r"(?!mcp_)[\w.-]+", tool):
            bare = ClientRule(Effect.DENY, "tools.exclude entry", tool, path, tool, server="*")
            copy = RuleCopy(own, ("tools", "exclude"), TOOL)
            yield replace(bare, rank=_TOOL_LISTS["exclude"][1], may_be_built_in=True, copy=copy)
    yield from hook_rules(data.get("hooks"), path, own, exact_lists=False)


def _policy_rules(folder: Path, tier: int, copies_in: Path) -> ClientRules:
    for path in sorted(folder.glob("policies/*.toml")):
        for rule in list_at(read_settings(path), "rule"):
            yield from _policy_rule(rule, path, tier, copies_in / "policies" / f"{PROXY}.toml")


def _policy_rule(written: Any, path: Path, tier: int, copies_in: Path) -> ClientRules:
    decision, priority = value_at(written, "decision"), value_at(written, "priority")
    server = str(value_at(written, "mcpName") or "") or None
    effect = _DECISIONS.get(str(decision))
    if effect is None:
        return
    if effect is not Effect.GRANT and any(key in written for key in _CONDITIONS):
        effect = Effect.HOLD
    rank = tier + (priority if isinstance(priority, int) else 0)
    condition = "".join(f"{key}={written[key]}" for key in _CONDITIONS if key in written)
    copy = RuleCopy(
        (copies_in,), ("rule",), {**written, "toolName": TOOL if server else TOOL_IN_CLIENT}
    )
    for tool in map(str, list_at(written, "toolName") or ["*"]):
        text = f"{server}/{tool}" if server else tool
        names = tool.removeprefix(f"mcp_{server}_")
        rule = ClientRule(effect, f"{decision} policy", text, path, names, server=server, rank=rank)
        yield replace(rule, on_arguments="argsPattern" in written, condition=condition, copy=copy)
