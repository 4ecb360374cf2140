"""Decides what becomes of each rule when a server moves: it is migrated, holds, or is reported."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from toolsearch.catalog.names.public import CALL_READ_ONLY_TOOL, CALL_TOOL, SEARCH_TOOLS
from toolsearch.catalog.text import compact
from toolsearch.config.edit.document import Table
from toolsearch.errors import ToolsearchError
from toolsearch.install.client_files import Places, list_at
from toolsearch.install.client_rules import ClientRule, Effect, ServerInClient
from toolsearch.install.clients.base import PROXY, Client
from toolsearch.install.proxy_config import normalized
from toolsearch.install.rules.shared_files import lost_rules
from toolsearch.install.scopes import Scope, project_scope, servers_in

_KEYS = {Effect.DENY: "denyTools", Effect.ASK: "confirmTools"}


@dataclass(frozen=True)
class Migrated:
    """A server's entry with the rules that could be migrated, and what became of the rest."""

    entry: Table
    notes: tuple[str, ...]
    holds: tuple[str, ...]
    """Why the server stays, unless the user says otherwise."""
    reported: tuple[ClientRule, ...]
    """Rules that stop matching but allow nothing new, so they are only reported."""


def migrate_rules(
    client: Client, server: ServerInClient, entry: Table, rules: Sequence[ClientRule]
) -> Migrated:
    entry = dict(entry)
    migrated, holds, reported = [], [], []
    grants = [rule for rule in rules if rule.effect is Effect.GRANT and server.applies(rule)]
    proxy = ServerInClient(PROXY, client.tool_name)
    answering = [g for g in rules if g.kind.startswith("Elicitation") and proxy.is_server_of(g)]
    for rule in filter(server.could_apply, rules):
        if rule.effect is Effect.GRANT:
            reported += [rule] * (rule in grants and not _covers_proxy(client, rule))
        elif rule.effect is Effect.OFF:
            entry["disabled"] = True
        elif _covers_proxy(client, rule):
            reported.append(rule)
        elif (
            obstacle := _why_not_migrated(client, rule, grants, answering)
        ) or rule.effect is Effect.HOLD:
            if server.applies(rule):
                holds.append(f"the {rule} does not match behind the proxy{obstacle}")
            else:
                reported.append(rule)
        else:
            key = _KEYS[rule.effect]
            known = ["*"] if entry.get(key) is True else map(str, list_at(entry, key))
            entry[key] = list(dict.fromkeys([*known, *server.globs(rule)]))
            migrated.append(f"the {rule} becomes {key}")
            if server.tools is None and "." not in client.tool_name("", "."):
                migrated.append(
                    f"its tools were not listed: check that no _ in {key} stands for a ."
                )
    return Migrated(entry, tuple(dict.fromkeys(migrated)), tuple(holds), tuple(reported))


def blocking_rule(client: Client, rules: Sequence[ClientRule]) -> ClientRule | None:
    """A rule that would shut out the proxy itself, and with it every server behind it."""
    proxy = ServerInClient(PROXY, client.tool_name)
    for tool in (SEARCH_TOOLS, CALL_TOOL):
        found = [rule for rule in rules if proxy.is_covered(rule, tool)]
        grants = [rule.rank for rule in found if rule.effect is Effect.GRANT]
        for rule in found:
            overruled = rule.effect is Effect.DENY and any(rank > rule.rank for rank in grants)
            if rule.effect in (Effect.OFF, Effect.DENY) and not overruled:
                return rule
    return None


def _describe(client: Client, reported: Iterable[ClientRule]) -> list[str]:
    """One line for all the rules of one kind in one file."""
    groups: dict[tuple[str, str], list[str]] = {}
    for rule in dict.fromkeys(reported):
        if rule.effect is Effect.GRANT:
            fate = "No longer matches"
        elif _covers_proxy(client, rule) and rule.is_regex and rule.server:
            fate = f"Still applies, but sees {PROXY} in place of a server's name"
        elif _covers_proxy(client, rule):
            fate = f"Still applies, but sees {CALL_TOOL} in place of a tool's name"
        else:
            fate = "Fits no tool that moves, and would miss one that a server adds later"
        groups.setdefault((f"{fate}: {rule.kind}", str(rule.source)), []).append(rule.text)
    return [f"{what} {', '.join(texts)} in {file}" for (what, file), texts in groups.items()]


def _covers_proxy(client: Client, rule: ClientRule) -> bool:
    """A rule over every tool goes on matching, whichever way a tool is called."""
    proxy = ServerInClient(PROXY, client.tool_name)
    general = rule.effect is not Effect.DENY
    return general and all(proxy.is_covered(rule, tool) for tool in (CALL_TOOL, "any__other"))


def _why_not_migrated(
    client: Client, rule: ClientRule, grants: Sequence[ClientRule], answering: Sequence[ClientRule]
) -> str:
    """Why a deny or ask rule cannot be migrated, as the end of a sentence; else nothing."""
    if rule.effect is Effect.HOLD:
        return ""
    if rule.effect is Effect.ASK and not client.can_ask:
        return f", and the proxy cannot ask through {client.title}"
    if rule.effect is Effect.ASK and answering:
        return f", and the {answering[0]} could answer the proxy's question for you"
    for grant in grants:
        if grant.rank > rule.rank:
            return f", and the {grant.kind} {grant.text} makes an exception that cannot be carried"
    return ""


class Rulebook:
    """All of one client's rules: the user's, this project's, and its other projects'."""

    def __init__(
        self,
        client: Client,
        places: Places,
        servers: Sequence[str],
        followed: Collection[tuple[Path | None, str]] = (),
    ) -> None:
        """`followed` are the servers, by project, that `install` itself has switched off."""
        self._client, self._places = client, places
        self._user = list(client.user_rules(places, servers))
        self._here: list[ClientRule] = []
        self._elsewhere: list[ClientRule] = []
        self.reported: list[ClientRule] = []
        self._unread: list[str] = []
        self._project_servers: list[tuple[str, Path]] = []
        here = places.repo_dirs
        for folder in dict.fromkeys([*here, *client.other_projects(places)]):
            try:
                rules = list(client.project_rules(places, folder, servers))
                tables = (
                    project_scope(client, places, folder).tables if client.merges_entries else ()
                )
                self._project_servers += [(s.name, s.table.path) for s in servers_in(tables)]
            except (ToolsearchError, OSError) as problem:
                if folder in here:
                    raise
                self._unread.append(f"The rules of another project were not read: {problem}")
                continue
            # In the home folder, a project's settings are the user's own file.
            users = {rule.source for rule in self._user}
            rules = [rule for rule in rules if rule.source not in users]
            rules = [r for r in rules if r.kind != "switch" or (folder, r.server) not in followed]
            if folder in here:
                self._here += rules
            else:
                self._elsewhere += [rule for rule in rules if rule.effect is not Effect.GRANT]
        self.blocking_rule = blocking_rule(client, [*self._user, *self._here])

    def migrate(
        self, scope: Scope, name: str, tools: Sequence[str] | None, entry: Table
    ) -> Migrated:
        server = ServerInClient(name, self._client.tool_name, tools)
        local = self._here
        if scope.project is None:
            local = [_from_a_project(rule, server) for rule in (*local, *self._elsewhere)]
        return migrate_rules(self._client, server, entry, [*self._user, *local])

    def name_rules(self) -> tuple[ClientRule, ...]:
        """Hooks, and rules with a condition, that were written for the proxy's call tools."""
        proxy = ServerInClient(PROXY, self._client.tool_name)
        return tuple(
            rule
            for rule in dict.fromkeys([*self._user, *self._here, *self._elsewhere])
            if rule.effect is Effect.HOLD
            # A hook over every tool is there for other ends; a condition on one may be for this.
            if re.search(rf"{PROXY}|{CALL_TOOL}|\(\s*name\s*:", rule.text) or rule.on_arguments
            if any(proxy.is_covered(rule, tool) for tool in (CALL_TOOL, CALL_READ_ONLY_TOOL))
        )

    def notes(self) -> list[str]:
        return [*_describe(self._client, self.reported), *self._unread, *lost_rules(self._places)]

    def unenforced(self, scope: Scope, name: str, entry: Table, config: Path) -> Iterator[str]:
        """Rules on a server that is behind the proxy already, which its entry does not enforce."""
        migrated = self.migrate(scope, name, (), entry := normalized(entry))
        for hold in migrated.holds:
            yield f"{name} is behind the proxy already, though {hold}."
        for key, value in migrated.entry.items():
            if value != entry.get(key) and entry.get(key) is not True:
                yield (
                    f"{name} is behind the proxy already, and a rule of the client's does "
                    f'not reach it. In {config}, set its "{key}" to {compact(value)}.'
                )

    def project_files_naming(self, name: str) -> list[Path]:
        return [path for server, path in self._project_servers if server == name]


def _from_a_project(rule: ClientRule, server: ServerInClient) -> ClientRule:
    """What is migrated holds in every project: right for one tool, too much for a whole server."""
    whole = rule.effect is Effect.OFF or (rule.effect is Effect.DENY and "*" in server.globs(rule))
    return replace(rule, effect=Effect.HOLD) if whole else rule
