"""Codex's entries, approvals and hooks."""

import os
import re
from collections.abc import Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from toolsearch.catalog.schema.references import without_unused_definitions
from toolsearch.catalog.text import compact, size, tokens
from toolsearch.config.edit.document import Table
from toolsearch.install.client_files import Places, ServerTable, pairs_at, read_settings, value_at
from toolsearch.install.client_rules import (
    TOOL,
    ClientRule,
    ClientRules,
    Effect,
    RuleCopy,
    hook_rules,
    literal,
)
from toolsearch.install.clients.base import (
    ALWAYS,
    PROXY,
    Client,
    ToolLoading,
    duration,
    read_oauth,
    take,
)
from toolsearch.install.dialect import NAME, Unmovable

_KEYS = ("mcp_servers",)
_WHOLE_VARIABLE = re.compile(rf"(Bearer )?\$\{{(?:env:)?({NAME})(?::-)?\}}")
_OAUTH = {
    "client_id": "clientId",
    "client_secret": "clientSecret",
    "callback_port": "callbackPort",
    "scopes": "scopes",
}
_NETWORK = re.compile(r"(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)", re.IGNORECASE)
_START_SECONDS = 30
"""Past the proxy's own wait for servers that it has no saved listing of."""
_CALL_SECONDS = 300
"""At least, so that one server's short timeout does not become every server's."""
# How 0.177.3 rewrites tools and instructions, and its three tools for resources, as recorded.
_SCHEMA_KEYWORDS = {
    *("type", "description", "properties", "required", "additionalProperties", "enum", "const"),
    *("items", "minItems", "anyOf", "oneOf", "allOf", "$ref", "$defs", "definitions"),
}
_LARGEST_SCHEMA_BYTES = 5000
_OPENING_CHARS = 250
_RESOURCE_TOOL_TOKENS = 468
_TRUSTING = (None, "auto", "writes", "approve")
"""The approval modes in which it runs a read-only tool unasked."""
_REVIEW_HOOK = " Codex skips a new hook until you have reviewed it there: do that before you go on."
_APPROVALS_LOST = "Codex's standing approvals no longer match its tools"


class Codex(Client):
    """OpenAI's command-line client, whose config is TOML."""

    name = "codex"
    title = "Codex"
    fields: ClassVar = {
        **{key: key for key in ("command", "args", "env", "cwd", "url")},
        "http_headers": "headers",
        "enabled_tools": "allowTools",
        "disabled_tools": "denyTools",
        "startup_timeout_sec": "startSeconds",
    }
    dropped: ClassVar = {
        "required": "Codex no longer stops when this one server fails to start",
        "supports_parallel_tool_calls": "",
        "default_tools_approval_mode": _APPROVALS_LOST,
        "tools": _APPROVALS_LOST,
    }
    unsupported: ClassVar = {"http_headers_helper": "the proxy runs no command to get headers"}
    passes_environment = False
    merges_entries = True
    extensions = ("codex/",)

    def user_tables(self, places: Places) -> list[ServerTable]:
        return [ServerTable(_home(places) / "config.toml", _KEYS)]

    def project_tables(self, places: Places, folder: Path) -> list[ServerTable]:
        return [ServerTable(folder / ".codex" / "config.toml", _KEYS)]

    def other_projects(self, places: Places) -> list[Path]:
        return [
            Path(key)
            for key, _ in pairs_at(read_settings(_home(places) / "config.toml"), "projects")
        ]

    def user_rules(self, places: Places, servers: Sequence[str]) -> ClientRules:
        yield from _hooks(_home(places))
        for path in _overlays(_home(places)):
            for name, _ in pairs_at(read_settings(path), *_KEYS):
                yield ClientRule(Effect.HOLD, "entry", f"mcp_servers.{name}", path, server=name)
        managed = (
            places.managed("etc/codex", "etc/codex", "ProgramData/OpenAI/Codex")
            / "requirements.toml"
        )
        if "mcp_servers" in read_settings(managed):
            yield ClientRule(Effect.OFF, "policy", "mcp_servers", managed, server="*")

    def project_rules(self, places: Places, folder: Path, servers: Sequence[str]) -> ClientRules:
        return _hooks(folder / ".codex")

    def registration_rules(self, tables: Sequence[ServerTable]) -> ClientRules:
        tables = [
            *tables,
            *(ServerTable(path, _KEYS) for s in tables for path in _overlays(s.path.parent)),
        ]
        yield from super().registration_rules(tables)
        for table in tables:
            keys = (*table.keys, PROXY, "tools")
            for tool, options in pairs_at(read_settings(table.path), *keys):
                if (mode := value_at(options, "approval_mode")) not in (None, "approve"):
                    copy = RuleCopy((table.path,), (*keys, TOOL, "approval_mode"), mode, False)
                    kind = f'approval mode "{mode}" of'
                    yield ClientRule(
                        Effect.ASK, kind, tool, table.path, tool, server=PROXY, copy=copy
                    )

    def trusts_read_only_hint(self, native: Table) -> bool:
        modes = [value_at(options, "approval_mode") for _, options in pairs_at(native, "tools")]
        default = native.get("default_tools_approval_mode")
        return default in _TRUSTING and all(mode in (*_TRUSTING, "prompt") for mode in modes)

    def tool_name(self, server: str, tool: str) -> str:
        return super().tool_name(server, tool).replace("-", "_")

    def loading(self, places: Places) -> ToolLoading:
        model = str(read_settings(_home(places) / "config.toml").get("model", ""))
        if model and not re.match(r"gpt-[5-9]|codex", model):
            return ToolLoading(f"Codex sends every definition upfront to a model such as {model}")
        basis = "Codex defers tools by itself with its own models, and shows no names"
        return ToolLoading(basis, ALWAYS)

    def tool_tokens(self, server: str, name: str, definition: Table) -> float:
        schema = without_unused_definitions(definition.get("inputSchema", {}))
        parameters = _with_keywords(schema, _SCHEMA_KEYWORDS)
        if size(compact(parameters)) > _LARGEST_SCHEMA_BYTES:
            parameters = _with_keywords(schema, _SCHEMA_KEYWORDS - {"description"})
        sent = {"type": "function", "name": name, "description": definition.get("description", "")}
        return tokens(compact({**sent, "strict": False, "parameters": parameters}))

    def server_tokens(self, server: str, instructions: str, deferred: Sequence[str]) -> float:
        namespace = self.tool_name(server, "").removesuffix("__")
        if deferred:
            opening = instructions.strip().partition("\n")[0][:_OPENING_CHARS]
            return tokens(f"- {namespace}: {opening}\n")
        about = instructions or f"Tools in the {namespace} namespace."
        sent = {"type": "namespace", "name": namespace, "description": about, "tools": []}
        return tokens(compact(sent))

    def shared_tokens(self, *, deferring: bool, resources: bool) -> float:
        return _RESOURCE_TOOL_TOKENS

    def forwarded(self, entries: Sequence[Table]) -> Table:
        """Codex reached remote servers with its own network settings, which it filters out."""
        is_remote = any(value_at(entry, "url") for entry in entries)
        names = sorted(filter(_NETWORK.fullmatch, os.environ)) if is_remote else []
        return super().forwarded(entries) | {name: f"${{{name}}}" for name in names}

    def registration(self, entry: Table, *, deferring: bool, longest_ms: float) -> Table:
        # Without `required`, the first request waits about a second for a server, then goes.
        native = {**self.render(entry, {}), "required": True, "startup_timeout_sec": _START_SECONDS}
        if longest_ms:
            native["tool_timeout_sec"] = max(longest_ms / 1000, _CALL_SECONDS)
        return native

    def read_special(self, rest: Table, entry: Table) -> list[str]:
        for name in take(rest, "env_vars", list, []):
            if not isinstance(name, str):
                raise Unmovable('its "env_vars" names a source other than the environment')
            entry["env"] = {name: f"${{{name}:-}}", **entry.get("env", {})}
        for header, name in take(rest, "env_http_headers", dict, {}).items():
            entry.setdefault("headers", {})[header] = f"${{{name}:-}}"
        if name := take(rest, "bearer_token_env_var", str):
            entry.setdefault("headers", {})["Authorization"] = f"Bearer ${{{name}}}"
        if seconds := duration(rest.pop("tool_timeout_sec", None), "tool_timeout_sec"):
            entry["timeout"] = round(seconds * 1000)
        if milliseconds := duration(rest.pop("startup_timeout_ms", None), "startup_timeout_ms"):
            entry.setdefault("startSeconds", milliseconds / 1000)
        entry["disabled"] = not take(rest, "enabled", bool, True)
        scopes = {"scopes": rest.pop("scopes")} if "scopes" in rest else {}
        read_oauth(entry, self.dialect.read(take(rest, "oauth", dict, {}) | scopes), _OAUTH)
        return _read_approvals(rest, entry)

    def render(self, entry: Table, like: Table) -> Table:
        env, headers = dict(entry.get("env", {})), dict(entry.get("headers", {}))
        special: Table = {}
        for name, value in list(env.items()):
            if (found := _WHOLE_VARIABLE.fullmatch(str(value))) and found.groups() == (None, name):
                special.setdefault("env_vars", []).append(name)
                del env[name]
        for header, value in list(headers.items()):
            found = _WHOLE_VARIABLE.fullmatch(str(value))
            if found and not found[1]:
                special.setdefault("env_http_headers", {})[header] = found[2]
                del headers[header]
            elif found and header.lower() == "authorization":
                special["bearer_token_env_var"] = found[2]
                del headers[header]
        if entry.get("disabled"):
            special["enabled"] = False
        if entry.get("timeout"):
            special["tool_timeout_sec"] = entry["timeout"] / 1000
        native = super().render({**entry, "env": env, "headers": headers}, like) | special
        return {key: value for key, value in native.items() if value != {}}


def _with_keywords(schema: Any, kept: Set[str]) -> Any:
    if isinstance(schema, list):
        return [_with_keywords(item, kept) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: {name: _with_keywords(item, kept) for name, item in pairs_at(value)}
        if key in ("properties", "$defs", "definitions")
        else _with_keywords(value, kept)
        for key, value in schema.items()
        if key in kept
    }


def _home(places: Places) -> Path:
    return places.from_variable("CODEX_HOME", places.home / ".codex")


def _overlays(folder: Path) -> list[Path]:
    """A profile or a role is laid over the main file, and may change one key of a server."""
    return sorted([*folder.glob("*.config.toml"), *folder.glob("agents/*.toml")])


def _hooks(folder: Path) -> ClientRules:
    for path in (folder / "config.toml", folder / "hooks.json"):
        for rule in hook_rules(read_settings(path).get("hooks"), path, (folder / "hooks.json",)):
            # A matcher may spell a server as its entry does, while `tool_name` has no hyphens.
            names = re.sub(r"(\[[^]]*\])|\\?-", lambda found: found[1] or "_", rule.names)
            copy = rule.copy and replace(rule.copy, caveat=_REVIEW_HOOK)
            yield replace(rule, names=names, copy=copy)


def _read_approvals(rest: Table, entry: Table) -> list[str]:
    """Codex keeps its ask rules inside the entry."""
    modes = {"*": rest.get("default_tools_approval_mode", "auto")}
    holds = []
    for tool, options in pairs_at(rest, "tools"):
        modes[literal(tool)] = value_at(options, "approval_mode") or modes["*"]
        extra = [key for key, _ in pairs_at(options) if key != "approval_mode"]
        holds += [f'the proxy has nothing that stands for its "tools.{tool}.{k}"' for k in extra]
    entry["confirmTools"] = [tool for tool, mode in modes.items() if mode == "prompt"]
    for mode in sorted(set(map(str, modes.values())) - {"auto", "prompt", "approve"}):
        holds.append(f'the proxy has nothing that stands for the approval mode "{mode}"')
    if "approve" not in modes.values():
        rest.pop("default_tools_approval_mode", None)
        rest.pop("tools", None)
    return holds
