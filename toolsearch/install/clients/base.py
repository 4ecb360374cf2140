"""What is particular to one client. The defaults are those of a plain `mcpServers` file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from toolsearch.catalog.names.public import name_in_client
from toolsearch.catalog.text import tokens
from toolsearch.catalog.tool import definition_tokens
from toolsearch.config.edit.document import Table
from toolsearch.config.reader import is_remark
from toolsearch.config.settings import Mode, ServerSettings
from toolsearch.config.tool_filters import ALLOW_KEYS, DENY_KEYS
from toolsearch.config.variables import variables_in
from toolsearch.install.client_files import Places, ServerTable, list_at, read_settings
from toolsearch.install.client_rules import TOOL, ClientRule, ClientRules, Effect, RuleCopy, literal
from toolsearch.install.dialect import PLACES, Dialect, Unmovable

PROXY = "toolsearch"
"""The name that the proxy is registered under."""

NEVER, ALWAYS = Mode("false"), Mode("true")
LAUNCH = {key: key for key in ("command", "args", "env", "url", "headers")}

_SHAPES: dict[str, Any] = {
    **dict.fromkeys(("command", "url", "cwd", "envFile"), str),
    **dict.fromkeys(("env", "headers", "oauth"), dict),
    **dict.fromkeys(("args", "allowTools", "denyTools"), list),
    "disabled": bool,
    "confirmTools": list | bool,
}
_EXPANDED = ("command", "args", "env", "url", "headers", "cwd", "envFile", "oauth")
_FILTERS = ("allowTools", "denyTools")
# A client's file is a valid config of ours, so it may hold our keys already.
_PROXY_KEYS = (
    *("alwaysLoad", "description", "prefix", "allowTools", "denyTools", "confirmTools"),
    *("trustReadOnly", "onChange", "maxResultTokens", "shared", "protocol"),
    *("startSeconds", "stallSeconds", "stopAfterIdleSeconds"),
)
_PROXY_OAUTH_KEYS = ("redirectUri", "assumePkceSupport", "skipIssuerMetadataValidation")
# Labels, and other clients' approvals, which come along with entries copied from a README.
_IGNORED = ("name", "title", "icon", "version", "autoApprove", "alwaysAllow", "transportType")
_TYPES = {"stdio": "", "local": "", "http": "", "remote": "", "streamablehttp": "", "sse": "sse"}


@dataclass(frozen=True)
class Translation:
    """A native entry in the proxy's form, with what could not be translated."""

    entry: Table
    holds: tuple[str, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class ToolLoading:
    """How a client puts tools before its model, by itself."""

    basis: str
    """A sentence that tells the user what is assumed."""
    defers: Mode = NEVER
    honours_always_load: bool = False
    entry_opts_out: bool = False
    """Whether a server's entry can keep all its tools upfront, though no tool can ask for that."""
    summary_characters: int = 0
    """How much of the first line of a description it keeps beside a deferred tool's name."""


class Client:
    """One client: where its files are, how it writes entries and rules, and how it loads tools."""

    name: ClassVar[str]
    title: ClassVar[str]
    dialect: ClassVar[Dialect] = Dialect()
    fields: ClassVar[Mapping[str, str]] = LAUNCH
    """The client's keys, each with the proxy's key of the same meaning."""
    dropped: ClassVar[Mapping[str, str]] = {}
    """The keys that are safe to leave behind, with what the user should know, if anything."""
    unsupported: ClassVar[Mapping[str, str]] = {}
    """The keys without which the server would not work, with the reason."""
    writes_type: ClassVar[bool] = False
    can_ask: ClassVar[bool] = True
    """Whether it takes elicitation, which `confirmTools` needs."""
    passes_environment: ClassVar[bool] = True
    """Whether its servers inherit the user's variables."""
    runs_reads_unasked: ClassVar[bool] = False
    """Whether it runs a tool that declares `readOnlyHint` without asking."""
    merges_entries: ClassVar[bool] = False
    """Whether entries of one name in two files are merged, rather than one winning whole."""
    extensions: ClassVar[tuple[str, ...]] = ()
    """How the experimental capabilities begin that it honours in a server's handshake."""
    caveat: ClassVar[str] = ""
    project_caveat: ClassVar[str] = ""
    """What to say when one of a project's servers moves."""

    def user_tables(self, places: Places) -> list[ServerTable]:
        """From the lowest precedence to the highest. There is at least one."""
        raise NotImplementedError

    def project_tables(self, places: Places, folder: Path) -> list[ServerTable]:
        return []

    def other_projects(self, places: Places) -> list[Path]:
        """The folders that the client remembers, whose rules may name the user's servers."""
        return []

    def user_rules(self, places: Places, servers: Sequence[str]) -> ClientRules:
        return iter(())

    def project_rules(self, places: Places, folder: Path, servers: Sequence[str]) -> ClientRules:
        return iter(())

    def registration_rules(self, tables: Sequence[ServerTable]) -> ClientRules:
        """The restrictions that stand inside the proxy's own entry, in those tables."""
        for table in tables:
            for key in (key for key, meaning in self.fields.items() if meaning == "denyTools"):
                keys = (*table.keys, PROXY, key)
                for tool in map(str, list_at(read_settings(table.path), *keys)):
                    rule = ClientRule(
                        Effect.DENY, f"{key} entry", tool, table.path, tool, server=PROXY
                    )
                    yield replace(rule, copy=RuleCopy((table.path,), keys, TOOL))

    def trusts_read_only_hint(self, native: Table) -> bool:
        """Whether it runs that server's read-only tools unasked, but for those it has a rule on."""
        return self.runs_reads_unasked

    def rules_here(self, places: Places) -> list[ClientRule]:
        """The user's rules and this project's."""
        project = [g for at in places.repo_dirs for g in self.project_rules(places, at, ())]
        return [*self.user_rules(places, ()), *project]

    def tool_name(self, server: str, tool: str) -> str:
        """What the client's rules call a tool."""
        return name_in_client(server, tool)

    def loading(self, places: Places) -> ToolLoading:
        return ToolLoading(f"{self.title} is taken to send every definition upfront")

    def added_variables(self, places: Places) -> dict[str, str]:
        """What the user's settings add to the environment of the client, and so of the proxy."""
        return {}

    def tool_tokens(self, server: str, name: str, definition: Table) -> float:
        """What one tool adds to a request, as the client rewrites its definition."""
        return definition_tokens(definition)

    def server_tokens(self, server: str, instructions: str, deferred: Sequence[str]) -> float:
        """What a server adds besides definitions. `deferred` names the tools that are held back."""
        names = "".join(f"{self.tool_name(server, name)}\n" for name in deferred)
        return tokens(instructions + names)

    def shared_tokens(self, *, deferring: bool, resources: bool) -> float:
        """The client's own tools that come with its first server, or the first with resources."""
        return 0

    def forwarded(self, entries: Sequence[Table]) -> Table:
        """The `env` that brings the proxy the variables that `entries` use.

        Named there, a variable passes the client's filter, and is empty if it is unset.
        """
        names = [name for name in variables_in(entries) if name not in PLACES]
        return {name: f"${{{name}}}" for name in names}

    def registration(self, entry: Table, *, deferring: bool, longest_ms: float) -> Table:
        """The native form of the entry that starts the proxy."""
        return self.render(entry, {})

    def translate(self, native: Any) -> Translation:
        """Raises `Unmovable` where no entry in the proxy's config would start the same server."""
        if not isinstance(native, dict):
            raise Unmovable("its entry is not an object")
        rest = {key: value for key, value in native.items() if value is not None}
        for key in rest.keys() & self.unsupported.keys():
            raise Unmovable(f'it has "{key}": {self.unsupported[key]}')
        named = str(rest.pop("type", "http"))
        transport = _TYPES.get(re.sub("[-_]", "", named).lower())
        if transport is None:
            raise Unmovable(f'the proxy has no transport "{named}"')
        entry = self._read_fields(rest)
        holds = self.read_special(rest, entry)
        # Another client may read this file too, so its filters move along.
        for key in (*_PROXY_KEYS, *ALLOW_KEYS, *DENY_KEYS):
            if key in rest and key not in entry and key not in self.dropped:
                entry[key] = take(rest, key, _SHAPES.get(key, object))
        if ("command" in entry) == ("url" in entry):
            raise Unmovable("it must have either a command or a URL")
        if "url" in entry:
            entry = {"type": transport or "http", **entry}
        notes = [self.dropped[key] for key in rest if rest[key] and self.dropped.get(key)]
        unknown = [key for key in rest if not (key in (*self.dropped, *_IGNORED) or is_remark(key))]
        holds += [f'the proxy has nothing that stands for its "{key}"' for key in unknown]
        return Translation(_normalized(entry), tuple(holds), tuple(dict.fromkeys(notes)))

    def render(self, entry: Table, like: Table) -> Table:
        """The native form of what the client has keys for, spelt as in the entry `like`."""
        native: Table = {"type": entry.get("type", "stdio")} if self.writes_type else {}
        for proxy_key, value in entry.items():
            keys = [key for key, meaning in self.fields.items() if meaning == proxy_key]
            if not keys:
                continue
            if proxy_key in _FILTERS and any(literal(glob) != glob for glob in value):
                raise Unmovable("the client takes whole names of tools, not patterns")
            key = next((key for key in keys if key in like), keys[0])
            native[key] = self.dialect.write(value) if proxy_key in _EXPANDED else value
        return native

    def read_special(self, rest: Table, entry: Table) -> list[str]:
        """Takes keys with no plain counterpart from `rest` into `entry`. Returns the holds."""
        return []

    def _read_fields(self, rest: Table) -> Table:
        entry = {}
        for key, proxy_key in self.fields.items():
            if key not in rest:
                continue
            value = take(rest, key, _SHAPES.get(proxy_key, object))
            if proxy_key in _FILTERS:
                value = [literal(str(tool)) for tool in value]
            entry[proxy_key] = self.dialect.read(value) if proxy_key in _EXPANDED else value
        return entry


def take(rest: Table, key: str, shape: Any, default: Any = None) -> Any:
    value = rest.pop(key, default)
    if value is not None and not isinstance(value, shape):
        raise Unmovable(f'its "{key}" has the wrong type')
    return value


def duration(value: Any, key: str) -> float:
    """0 where there is none."""
    if value is None:
        return 0
    if isinstance(value, bool) or not (isinstance(value, int | float) and 0 <= value < 2**40):
        raise Unmovable(f'its "{key}" is not a length of time')
    return value


def read_oauth(entry: Table, oauth: Table, keys: Mapping[str, str]) -> None:
    """Renames the keys of a client's OAuth settings; an empty name drops the key."""
    keys = {key: key for key in _PROXY_OAUTH_KEYS} | dict(keys)
    for key in oauth.keys() - keys.keys():
        raise Unmovable(f'the proxy has nothing that stands for the OAuth setting "{key}"')
    entry["oauth"] = {keys[key]: value for key, value in oauth.items() if keys[key]}


def _normalized(entry: Table) -> Table:
    """Leaves out what says nothing, so that one server reads the same from every client."""
    tidy = {
        key: value
        for key, value in entry.items()
        if key in ALLOW_KEYS or not (value is False or value in ([], {}))
    }
    timeout = duration(tidy.get("timeout"), "timeout")
    if timeout > ServerSettings("").stall_seconds * 1000:
        tidy.setdefault("stallSeconds", timeout / 1000)
    if re.match(r"(?!\$\{|~|[/\\]|[A-Za-z]:).", tidy.get("envFile", "")):
        # The proxy would look for a relative one beside its own config.
        tidy["envFile"] = "${workspaceFolder}/" + tidy["envFile"]
    if not isinstance(tidy.get("command", ""), str):
        raise Unmovable('its "command" has the wrong type')
    if not re.match(r"https?://|\$\{", tidy.get("url", "http://"), re.IGNORECASE):
        raise Unmovable("the proxy reaches only http and https addresses")
    return tidy
