"""Claude Code's entries and rules, and when its own tool search is on."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from toolsearch.config.client_formats import CLAUDE_CODE_MIN_TIMEOUT_MS
from toolsearch.config.edit.document import Table
from toolsearch.config.inheritance import ALLOWLIST, passes_allowlist
from toolsearch.config.options import parse_mode
from toolsearch.config.settings import Mode
from toolsearch.config.system_variables import variable_key
from toolsearch.errors import ConfigError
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
    hook_rules,
)
from toolsearch.install.clients import claude_files
from toolsearch.install.clients.base import (
    ALWAYS,
    LAUNCH,
    NEVER,
    Client,
    ToolLoading,
    Translation,
    read_oauth,
    take,
)
from toolsearch.install.dialect import BRACED, Dialect, each_string
from toolsearch.skills.front_matter import markdown_files, read_page

_RULES = {"deny": Effect.DENY, "ask": Effect.ASK, "allow": Effect.GRANT}
_TOOL_LISTS = {
    "tools": Effect.GRANT,
    "allowed-tools": Effect.GRANT,
    "disallowedTools": Effect.HOLD,
    "disallowed-tools": Effect.HOLD,
}
_MANAGED_ONLY = ("allowManagedPermissionRulesOnly", "allowManagedHooksOnly")
_OAUTH = {key: key for key in ("clientId", "callbackPort", "scopes")}
_CUT_CHARS = 4096
_RESOURCE_TOOL_TOKENS = 521
"""Claude Code's three tools for reading resources, in a request recorded from 2.1.358."""
_NETWORK = re.compile(r"(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)", re.IGNORECASE)
_NO = ("0", "false", "no", "off")
# By Claude Code's docs, tool search is off behind any other host. On loopback it was seen to be on.
_SEARCH_HOSTS = r"api\.anthropic\.com|localhost|127(\.\d+){3}|\[::1\]"
_KEEPS_SEARCH = re.compile(rf"(https?://({_SEARCH_HOSTS})(:\d+)?(/.*)?)?")


class ClaudeCode(Client):
    """Anthropic's command-line client."""

    name = "claude-code"
    title = "Claude Code"
    dialect = Dialect(BRACED, "${%s}", has_defaults=True)
    fields: ClassVar = {**LAUNCH, "timeout": "timeout"}
    dropped: ClassVar = {
        key: f'Claude Code ignores its "{key}", so that is left out' for key in ("disabled", "cwd")
    }
    unsupported: ClassVar = {"headersHelper": "the proxy runs no command to get headers"}
    writes_type = True
    extensions = ("claude/",)
    project_caveat = (
        "Claude Code asks before it first starts a server from .mcp.json. It will not ask about "
        "those that move, so go ahead only if you trust them."
    )

    def user_tables(self, places: Places) -> list[ServerTable]:
        return [ServerTable(claude_files.state_file(places), ("mcpServers",))]

    def project_tables(self, places: Places, folder: Path) -> list[ServerTable]:
        local = ("projects", folder.as_posix(), "mcpServers")
        return [
            ServerTable(folder / ".mcp.json", ("mcpServers",)),
            ServerTable(claude_files.state_file(places), local),
        ]

    def other_projects(self, places: Places) -> list[Path]:
        return [Path(key) for key, _ in pairs_at(claude_files.state(places), "projects")]

    def user_rules(self, places: Places, servers: Sequence[str]) -> ClientRules:
        home = claude_files.config_dir(places)
        own, managed = home / "settings.json", claude_files.managed_files(places)
        ignores_own = any(read_settings(path).get(key) for path in managed for key in _MANAGED_ONLY)
        for path in (own, *managed):
            yield from _settings_rules(path, () if ignores_own and path != own else (own,))
        yield from _page_rules(home)
        for plugin in claude_files.enabled_plugins(places):
            for rule in _plugin_rules(plugin):
                copy = rule.copy and replace(rule.copy, by_hand=() if ignores_own else (own,))
                yield replace(rule, copy=copy)

    def project_rules(self, places: Places, folder: Path, servers: Sequence[str]) -> ClientRules:
        shared, local = claude_files.project_settings(folder)
        yield from _settings_rules(shared, (shared, local))
        yield from _settings_rules(local, (local,))
        yield from _page_rules(folder / ".claude")
        source = claude_files.state_file(places)
        project = value_at(claude_files.state(places), "projects", folder.as_posix())
        own = {name for name, _ in pairs_at(project, "mcpServers")}
        own |= {name for name, _ in pairs_at(read_settings(folder / ".mcp.json"), "mcpServers")}
        for name in map(str, list_at(project, claude_files.OFF_LIST)):
            # The proxy has no switch for one of the user's servers in one project alone.
            effect = Effect.OFF if name in own and folder in places.repo_dirs else Effect.HOLD
            yield ClientRule(
                effect, "switch", f"that turns it off for {folder}", source, server=name
            )
        if folder in places.repo_dirs:
            yield from _rejections(project, source)

    def loading(self, places: Places) -> ToolLoading:
        environ = dict(places.environ)
        for path in claude_files.settings_files(places):
            environ |= {
                variable_key(key): str(value).lower()
                for key, value in pairs_at(read_settings(path), "env")
            }
        return ToolLoading(*_own_search(environ), honours_always_load=True)

    def added_variables(self, places: Places) -> dict[str, str]:
        # Not a project's, which may be a stranger's.
        settings = read_settings(claude_files.config_dir(places) / "settings.json")
        return {name: str(value) for name, value in pairs_at(settings, "env")}

    def tool_tokens(self, server: str, name: str, definition: Table) -> float:
        description = str(definition.get("description", ""))[:_CUT_CHARS]
        return super().tool_tokens(server, name, {**definition, "description": description})

    def server_tokens(self, server: str, instructions: str, deferred: Sequence[str]) -> float:
        return super().server_tokens(server, instructions[:_CUT_CHARS], deferred)

    def shared_tokens(self, *, deferring: bool, resources: bool) -> float:
        return _RESOURCE_TOOL_TOKENS if resources and not deferring else 0

    def forwarded(self, entries: Sequence[Table]) -> Table:
        """With `CLAUDE_CODE_MCP_ALLOWLIST_ENV`, a server gets only the variables that it names.

        One that is unset arrives as its own reference, which `serve` takes out. Claude Code warns
        of that, so a variable that no entry needs has a default.
        """
        needing = json.dumps([e for e in entries if not value_at(e, "envFile")], default=str)
        names = list(super().forwarded(entries))
        if any(value_at(entry, "url") for entry in entries):
            names += sorted(filter(_NETWORK.fullmatch, os.environ))
        names = [name for name in names if not passes_allowlist(name)]
        return {
            name: f"${{{name}}}" if f"${{{name}}}" in needing else f"${{{name}:-}}"
            for name in (*names, *[ALLOWLIST] * bool(names))
        }

    def registration(self, entry: Table, *, deferring: bool, longest_ms: float) -> Table:
        # `alwaysLoad` makes the first request wait for us. On a proxy that lists every tool it
        # would also undo Claude Code's own deferral.
        return {**self.render(entry, {}), "alwaysLoad": deferring or None}

    def translate(self, native: Any) -> Translation:
        timeout = value_at(native, "timeout")
        if not (type(timeout) in (int, float) and 0 < timeout < CLAUDE_CODE_MIN_TIMEOUT_MS):
            return super().translate(native)
        translation = super().translate({**native, "timeout": None})
        note = f'Claude Code ignores a "timeout" under 1000 ms, so its {timeout} is left out'
        return replace(translation, notes=(*translation.notes, note))

    def read_special(self, rest: Table, entry: Table) -> list[str]:
        read_oauth(entry, take(rest, "oauth", dict, {}), _OAUTH)
        return []


def _own_search(environ: Mapping[str, str]) -> tuple[str, Mode]:
    if environ.get("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "") not in ("", *_NO):
        return "Claude Code's own tool search is off with its experimental betas", NEVER
    if value := environ.get("ENABLE_TOOL_SEARCH"):
        basis = f"Claude Code has ENABLE_TOOL_SEARCH={value}"
        try:
            return basis, parse_mode(value, "ENABLE_TOOL_SEARCH")
        except ConfigError:
            return basis, NEVER if value.lower() in _NO else ALWAYS
    if not _KEEPS_SEARCH.fullmatch(environ.get("ANTHROPIC_BASE_URL", "")):
        return (
            "Claude Code's own tool search is taken to be off behind your ANTHROPIC_BASE_URL",
            NEVER,
        )
    return "Claude Code defers tools by itself, and keeps only names and instructions", ALWAYS


def _settings_rules(path: Path, copies_in: tuple[Path, ...]) -> ClientRules:
    data = read_settings(path)
    for key, effect in _RULES.items():
        for written in list_at(data, "permissions", key):
            rule = _rule(str(written), effect, f"{key} rule", path)
            copy = RuleCopy(copies_in, ("permissions", key), TOOL_IN_CLIENT + rule.condition)
            yield replace(rule, copy=copy)
    yield from hook_rules(data.get("hooks"), path, copies_in)
    yield from _rejections(data, path)
    denied = [value_at(item, "serverName") for item in list_at(data, "deniedMcpServers")]
    for name in filter(None, denied):
        yield ClientRule(Effect.OFF, "list", "deniedMcpServers", path, server=str(name))
    # The proxy would let any server past a policy on commands and addresses.
    if "allowedMcpServers" in data or not all(denied):
        key = "allowedMcpServers" if "allowedMcpServers" in data else "deniedMcpServers"
        yield ClientRule(Effect.OFF, "policy", key, path, server="*")


def _plugin_rules(plugin: claude_files.Plugin) -> ClientRules:
    def with_root(text: str) -> str:
        """As the user has to write it, since the variable is set only for a plugin's own hooks."""
        return re.sub(r"\$\{?CLAUDE_PLUGIN_ROOT\}?", lambda _: str(plugin.root), text)

    for path, hooks in plugin.configs("hooks", "hooks/hooks.json"):
        yield from hook_rules(each_string(hooks, with_root), path)
    yield from _page_rules(plugin.root, editable=False)


def _rejections(data: Any, source: Path) -> ClientRules:
    for name in list_at(data, "disabledMcpjsonServers"):
        yield ClientRule(Effect.HOLD, "list", "disabledMcpjsonServers", source, server=str(name))


def _page_rules(root: Path, *, editable: bool = True) -> ClientRules:
    pages = [*markdown_files(root / "agents"), *markdown_files(root / "commands")]
    for path in (*pages, *sorted(root.glob("skills/*/SKILL.md"))):
        fields, copies_in = read_page(path).fields, (path,) * editable
        for key, effect in _TOOL_LISTS.items():
            for written in re.findall(r"mcp__[^\s,]*", " ".join(map(str, list_at(fields, key)))):
                rule = _rule(written, effect, f'"{key}" entry', path)
                copy = RuleCopy(copies_in, (key,), TOOL_IN_CLIENT + rule.condition)
                yield replace(rule, copy=copy)
        for name in list_at(fields, "mcpServers"):
            if isinstance(name, str):
                yield ClientRule(Effect.GRANT, '"mcpServers" entry', name, path, server=name)
        yield from hook_rules(fields.get("hooks"), path, copies_in)


def _rule(rule: str, effect: Effect, kind: str, source: Path) -> ClientRule:
    names, _, condition = rule.strip().partition("(")
    condition = "" if condition in ("", ")", "*)") else f"({condition}"
    if condition and effect is not Effect.GRANT:
        effect = Effect.HOLD
    return ClientRule(effect, kind, rule, source, names, condition=condition)
