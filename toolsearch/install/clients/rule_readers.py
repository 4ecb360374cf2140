"""The forms in which clients write rules. A client's description says which file has which."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from toolsearch.config.text import read_text
from toolsearch.errors import ConfigError
from toolsearch.install.client_files import list_at, pairs_at, read_settings, value_at
from toolsearch.install.client_rules import (
    TOOL,
    TOOL_IN_CLIENT,
    ClientRule,
    ClientRules,
    Effect,
    RuleCopy,
    hook_rules,
    hook_scripts,
)
from toolsearch.install.clients.base import PROXY
from toolsearch.skills.front_matter import read_page

PERMISSIONS = {"deny": Effect.DENY, "ask": Effect.ASK, "allow": Effect.GRANT}
_TOOL_EVENT = re.compile(r"(?i)(pre|post)_?(mcp_?)?tool_?(use|call).*|permissionRequest")


@dataclass(frozen=True)
class RuleFile:
    """A file that may hold rules, with the names of the servers that they may speak of."""

    path: Path
    data: Any = field(repr=False)
    servers: Sequence[str]

    @classmethod
    def read(cls, path: Path, servers: Sequence[str]) -> "RuleFile":
        if _TOOL_EVENT.fullmatch(path.stem) and path.suffix != ".json":
            return cls(path, {path.stem: [{"command": f'"{path}"'}]}, servers)  # A hook's script.
        if path.suffix == ".md":
            return cls(path, read_page(path).fields, servers)
        return cls(path, _yaml(path) if path.suffix == ".yaml" else read_settings(path), servers)

    def copy(self, keys: Sequence[str], value: Any, *, in_list: bool = True) -> RuleCopy | None:
        editable = self.path.suffix == ".json"
        return RuleCopy((self.path,), tuple(keys), value, in_list) if editable else None


RuleReader = Callable[[RuleFile], ClientRules]


@dataclass(frozen=True)
class ToolLists:
    """Lists of tools under `keys`, such as `permissions.deny`."""

    keys: tuple[str, ...] | None
    """None for any depth."""
    effects: Mapping[str, Effect]
    syntax: str = "(?P<names>.+)"
    """An item that the client honours. Its groups are `names`, `server` and `condition`."""
    template: str = TOOL_IN_CLIENT
    """An item for one of the proxy's tools."""
    respells: bool = False
    """Whether the client puts `_` for an odd character in a pattern, as it does in a name."""

    def __call__(self, file: RuleFile) -> ClientRules:
        holders = _objects(file.data) if self.keys is None else [value_at(file.data, *self.keys)]
        for holder in holders:
            for key, effect in self.effects.items():
                items = list_at(holder, key)
                if isinstance(value_at(holder, key), str):
                    items = items[0].split(",")
                for item in items:
                    yield from self._rule(file, key, effect, str(item).strip())

    def _rule(self, file: RuleFile, key: str, effect: Effect, text: str) -> ClientRules:
        if not (found := re.fullmatch(self.syntax, text)):
            return
        names, server, condition = map(found.groupdict().get, ("names", "server", "condition"))
        if condition and effect is not Effect.GRANT:
            effect = Effect.HOLD
        if self.respells and server is None and text.endswith("*"):
            names = re.sub(r"[^\w*-]", "_", text, flags=re.ASCII)
        kind = f"{key} rule" if key in PERMISSIONS else f'"{key}" entry'
        rule = ClientRule(effect, kind, text, file.path, names or "*", server=server)
        copy = file.copy((*(self.keys or ()), key), self.template + (condition or ""))
        yield replace(rule, condition=condition or "", copy=None if self.keys is None else copy)


@dataclass(frozen=True)
class ServerLists:
    """A list of the servers that are off, and perhaps one of the only servers that are on."""

    off: tuple[str, ...]
    only: tuple[str, ...] = ()

    def __call__(self, file: RuleFile) -> ClientRules:
        for name in list_at(file.data, *self.off):
            yield ClientRule(Effect.OFF, "list", ".".join(self.off), file.path, server=str(name))
        if self.only and isinstance(allowed := value_at(file.data, *self.only), list):
            rule = ClientRule(Effect.OFF, "list", ".".join(self.only), file.path)
            for name in file.servers:
                if not any(fnmatchcase(name, str(pattern)) for pattern in allowed):
                    yield replace(rule, server=name)


@dataclass(frozen=True)
class Policies:
    """Keys that govern servers by command or address. The proxy would let any server past them."""

    keys: tuple[str, ...]

    def __call__(self, file: RuleFile) -> ClientRules:
        for key in self.keys:
            if value_at(file.data, key) not in (None, False):
                yield ClientRule(Effect.OFF, "policy", key, file.path, server="*")


@dataclass(frozen=True)
class Mentions:
    """Restrictions in a syntax that is not known. Each holds the servers that it names."""

    keys: tuple[str, ...]

    def __call__(self, file: RuleFile) -> ClientRules:
        for text in _strings(value_at(file.data, *self.keys)):
            for server in _named_in(text, file.servers):
                kind = f"{'.'.join(self.keys)} entry"
                yield ClientRule(Effect.HOLD, kind, text, file.path, server=server)


@dataclass(frozen=True)
class Hooks:
    """Hooks on tool calls at any depth: in a list under their event, or with it as `trigger`."""

    whole_names: bool = False
    """Whether a matcher is known to have to match all of a tool's name."""

    def __call__(self, file: RuleFile) -> ClientRules:
        for holder in _objects(file.data):
            pairs = [(key, hook) for key, hooks in holder.items() for hook in list_at(hooks)]
            for event, hook in (*pairs, (holder.get("trigger"), holder)):
                if _TOOL_EVENT.fullmatch(str(event)):
                    yield from self._rules(file, str(event), hook)

    def _rules(self, file: RuleFile, event: str, hook: Any) -> ClientRules:
        matcher = str(value_at(hook, "matcher") or "*")
        rule = ClientRule(Effect.HOLD, f"{event} hook", matcher, file.path, condition=str(hook))
        regex = f"^(?:{matcher})$" if self.whole_names else matcher
        yield rule if matcher == "*" else replace(rule, names=regex, is_regex=True)
        texts = [matcher]
        if matcher in ("*", ".*") or "mcp" in matcher.lower():
            # A hook on every tool may pick out a server by name, in its command or its script.
            words = [text for text in _strings(hook) if text not in ("command", event)]
            texts += [*words, *(text for _, text in hook_scripts({"command": words}, file.path))]
        for server in _named_in(" ".join(texts), file.servers):
            if server != PROXY:
                yield replace(rule, text=f"that names {server}", server=server)


@dataclass(frozen=True)
class Sometimes:
    """Rules of one agent or one workspace. A rule of the proxy's would hold for all of them."""

    reader: RuleReader

    def __call__(self, file: RuleFile) -> ClientRules:
        for rule in self.reader(file):
            effect = rule.effect if rule.effect is Effect.GRANT else Effect.HOLD
            yield replace(rule, effect=effect, condition=rule.condition or str(file.path))


def matcher_groups(file: RuleFile) -> ClientRules:
    """Hooks as Claude Code writes them, where every matcher is an expression."""
    copies_in = (file.path,) * (file.path.suffix == ".json")
    return hook_rules(value_at(file.data, "hooks"), file.path, copies_in, exact_lists=False)


def rejections(file: RuleFile) -> ClientRules:
    """By project and server, the user's answers on whether that server may start."""
    for project, servers in pairs_at(file.data):
        for name, answer in pairs_at(servers):
            if value_at(answer, "status") == "rejected":
                yield ClientRule(Effect.HOLD, "rejection", f"for {project}", file.path, server=name)


def capability_rules(file: RuleFile) -> ClientRules:
    """Kiro's `rules`, each with a `capability`, an `effect`, and patterns over `server/tool`."""
    for written in (*list_at(file.data, "rules"), *list_at(file.data, "permissions", "rules")):
        decision = str(value_at(written, "effect"))
        effect = PERMISSIONS.get(decision, Effect.HOLD)  # Kiro may answer a slip by denying.
        capability = str(value_at(written, "capability"))
        if decision == "evaluate" or not re.search(r"(?i)\b(mcp|all)\b", capability):
            continue
        for pattern in map(str, list_at(written, "match") or ["*"]):
            names = "@" + pattern.removeprefix("@") + "/*" * (not re.search("[/*]", pattern))
            yield ClientRule(effect, f"{decision} rule", pattern, file.path, names)
        for pattern in map(str, list_at(written, "exclude")):
            rule = ClientRule(Effect.GRANT, "exclusion", pattern, file.path, f"@{pattern}", rank=1)
            # Kiro asks about a tool that an allow rule leaves out.
            yield replace(rule, effect=Effect.ASK, rank=0) if effect is Effect.GRANT else rule


def tool_permissions(file: RuleFile) -> ClientRules:
    """Zed's: a default for all tools, and for a tool its own default and patterns."""
    keys = ("agent", "tool_permissions")
    effects = {"deny": Effect.DENY, "confirm": Effect.ASK, "allow": Effect.GRANT}
    if value_at(file.data, *keys, "default") == "deny":
        yield ClientRule(Effect.DENY, "tool permission", '"default": "deny"', file.path)
    for name, given in pairs_at(file.data, *keys, "tools"):
        has_patterns = any(list_at(given, key) for key in ("always_deny", "always_confirm"))
        effect = Effect.HOLD if has_patterns else effects.get(str(value_at(given, "default")))
        if effect and name.startswith("mcp:"):
            copy = file.copy((*keys, "tools", TOOL_IN_CLIENT), given, in_list=False)
            yield ClientRule(effect, "tool permission", name, file.path, name, rank=1, copy=copy)


def agent_profiles(file: RuleFile) -> ClientRules:
    """Zed's profiles, each of which has all servers' tools or none, with exceptions by name."""
    given = dict(pairs_at(file.data, "agent", "profiles"))
    profiles = {name: dict(pairs_at(given.get(name))) for name in ("write", *given)}
    profiles["write"].setdefault("enable_all_context_servers", True)

    def has(profile: Any, server: str, tool: str) -> bool:
        own = value_at(profile, "context_servers", server, "tools", tool)
        return bool(profile.get("enable_all_context_servers") if own is None else own)

    for name, profile in profiles.items():
        rule = ClientRule(Effect.HOLD, f'profile "{name}" with its switch for', "", file.path)
        for server, preset in pairs_at(profile, "context_servers"):
            for tool, is_on in pairs_at(preset, "tools"):
                switch = replace(rule, text=f"{server}/{tool}", names=tool, server=server)
                keys = ("agent", "profiles", name, "context_servers", server, "tools", TOOL)
                if is_on and server == PROXY and not profile.get("enable_all_context_servers"):
                    # A server that moved would be open to a profile that did not have it.
                    others = (other for other in file.servers if other != PROXY)
                    yield from (replace(switch, names="*", server=other) for other in others)
                elif is_on:
                    yield replace(switch, effect=Effect.GRANT)
                elif profile.get("enable_all_context_servers"):
                    elsewhere = any(has(other, server, tool) for other in profiles.values())
                    switch = replace(switch, effect=Effect.HOLD if elsewhere else Effect.DENY)
                    yield replace(switch, rank=1, copy=file.copy(keys, False, in_list=False))


def _yaml(path: Path) -> Any:
    import yaml

    try:
        return yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or "it cannot be read"
        raise ConfigError(f"{path}{where}: not valid YAML: {cause}.") from None


def _walk(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _walk(item)


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in _walk(value) if isinstance(item, dict)]


def _strings(value: Any) -> list[str]:
    return [item for item in _walk(value) if isinstance(item, str)]


def _named_in(text: str, servers: Sequence[str]) -> list[str]:
    """A name counts inside `mcp_NAME_tool` and `NAME-tool` too."""
    return [s for s in servers if re.search(rf"(?<![^\W_]){re.escape(s)}(?![^\W_])", text)]
