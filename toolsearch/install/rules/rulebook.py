"""Decides what becomes of each guard when a server moves: it is carried, holds, or is reported."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from toolsearch.catalog.names import CALL_READ_ONLY_TOOL, CALL_TOOL, SEARCH_TOOLS
from toolsearch.catalog.text import compact
from toolsearch.config.edit.document import Table
from toolsearch.errors import ToolsearchError
from toolsearch.install.client_files import Places, list_at
from toolsearch.install.client_rules import Effect, Guard, GuardedServer
from toolsearch.install.clients.base import PROXY, Client
from toolsearch.install.proxy_config import normalized
from toolsearch.install.scopes import Scope, project_scope, servers_in

_KEYS = {Effect.DENY: "denyTools", Effect.ASK: "confirmTools"}


@dataclass(frozen=True)
class Carried:
    """A server's entry with the guards that could be carried, and what became of the rest."""

    entry: Table
    notes: tuple[str, ...]
    holds: tuple[str, ...]
    """Why the server stays, unless the user says otherwise."""
    reported: tuple[Guard, ...]
    """Guards that stop matching but allow nothing new, so they are only reported."""


def carry_guards(
    client: Client, server: GuardedServer, entry: Table, guards: Sequence[Guard]
) -> Carried:
    entry = dict(entry)
    carried, holds, reported = [], [], []
    grants = [guard for guard in guards if guard.effect is Effect.GRANT and server.applies(guard)]
    proxy = GuardedServer(PROXY, client.tool_name)
    answering = [g for g in guards if g.kind.startswith("Elicitation") and proxy.is_server_of(g)]
    for guard in filter(server.could_apply, guards):
        if guard.effect is Effect.GRANT:
            reported += [guard] * (guard in grants and not _covers_proxy(client, guard))
        elif guard.effect is Effect.OFF:
            entry["disabled"] = True
        elif _covers_proxy(client, guard):
            reported.append(guard)
        elif (
            obstacle := _why_not_carried(client, guard, grants, answering)
        ) or guard.effect is Effect.HOLD:
            if server.applies(guard):
                holds.append(f"the {guard} does not match behind the proxy{obstacle}")
            else:
                reported.append(guard)
        else:
            key = _KEYS[guard.effect]
            known = ["*"] if entry.get(key) is True else map(str, list_at(entry, key))
            entry[key] = list(dict.fromkeys([*known, *server.globs(guard)]))
            carried.append(f"the {guard} becomes {key}")
            if server.tools is None and client.tool_name("", ".") == client.tool_name("", "_"):
                carried.append(
                    f"its tools were not listed: check that no _ in {key} stands for a ."
                )
    return Carried(entry, tuple(dict.fromkeys(carried)), tuple(holds), tuple(reported))


def blocking_guard(client: Client, guards: Sequence[Guard]) -> Guard | None:
    """A rule that would shut out the proxy itself, and with it every server behind it."""
    proxy = GuardedServer(PROXY, client.tool_name)
    for tool in (SEARCH_TOOLS, CALL_TOOL):
        found = [guard for guard in guards if proxy.is_covered(guard, tool)]
        grants = [guard.rank for guard in found if guard.effect is Effect.GRANT]
        for guard in found:
            overruled = guard.effect is Effect.DENY and any(rank > guard.rank for rank in grants)
            if guard.effect in (Effect.OFF, Effect.DENY) and not overruled:
                return guard
    return None


def _describe(client: Client, reported: Iterable[Guard]) -> list[str]:
    """One line for all the guards of one kind in one file."""
    groups: dict[tuple[str, str], list[str]] = {}
    for guard in dict.fromkeys(reported):
        if guard.effect is Effect.GRANT:
            fate = "No longer matches"
        elif _covers_proxy(client, guard) and guard.is_regex and guard.server:
            fate = f"Still applies, but sees {PROXY} in place of a server's name"
        elif _covers_proxy(client, guard):
            fate = f"Still applies, but sees {CALL_TOOL} in place of a tool's name"
        else:
            fate = "Fits no tool that moves, and would miss one that a server adds later"
        groups.setdefault((f"{fate}: {guard.kind}", str(guard.source)), []).append(guard.text)
    return [f"{what} {', '.join(texts)} in {file}" for (what, file), texts in groups.items()]


def _covers_proxy(client: Client, guard: Guard) -> bool:
    """A guard over every tool goes on matching, whichever way a tool is called."""
    proxy = GuardedServer(PROXY, client.tool_name)
    general = guard.effect is not Effect.DENY
    return general and all(proxy.is_covered(guard, tool) for tool in (CALL_TOOL, "any__other"))


def _why_not_carried(
    client: Client, guard: Guard, grants: Sequence[Guard], answering: Sequence[Guard]
) -> str:
    """Why a deny or ask rule cannot be carried, as the end of a sentence; else nothing."""
    if guard.effect is Effect.HOLD:
        return ""
    if guard.effect is Effect.ASK and not client.can_ask:
        return f", and the proxy cannot ask through {client.title}"
    if guard.effect is Effect.ASK and answering:
        return f", and the {answering[0]} could answer the proxy's question for you"
    for grant in grants:
        if grant.rank > guard.rank:
            return f", and the {grant.kind} {grant.text} makes an exception that cannot be carried"
    return ""


class Rulebook:
    """All of one client's guards: the user's, this project's, and its other projects'."""

    def __init__(self, client: Client, places: Places, servers: Sequence[str]) -> None:
        self._client = client
        self._user = list(client.user_guards(places, servers))
        self._here: list[Guard] = []
        self._elsewhere: list[Guard] = []
        self.reported: list[Guard] = []
        self._unread: list[str] = []
        self._project_servers: list[tuple[str, Path]] = []
        here = places.repo_dirs
        for folder in dict.fromkeys([*here, *client.other_projects(places)]):
            try:
                guards = list(client.project_guards(places, folder, servers))
                sites = project_scope(client, places, folder).sites if client.merges_entries else ()
                self._project_servers += [(s.name, s.site.path) for s in servers_in(sites)]
            except (ToolsearchError, OSError) as problem:
                if folder in here:
                    raise
                self._unread.append(f"The rules of another project were not read: {problem}")
                continue
            # In the home folder, a project's settings are the user's own file.
            users = {guard.source for guard in self._user}
            guards = [guard for guard in guards if guard.source not in users]
            if folder in here:
                self._here += guards
            else:
                self._elsewhere += [guard for guard in guards if guard.effect is not Effect.GRANT]
        self.blocking_guard = blocking_guard(client, [*self._user, *self._here])

    def carry(self, scope: Scope, name: str, tools: Sequence[str] | None, entry: Table) -> Carried:
        server = GuardedServer(name, self._client.tool_name, tools)
        local = self._here
        if scope.project is None:
            local = [_from_a_project(guard, server) for guard in (*local, *self._elsewhere)]
        return carry_guards(self._client, server, entry, [*self._user, *local])

    def name_guards(self) -> tuple[Guard, ...]:
        """Hooks, and rules with a condition, that were written for the proxy's call tools."""
        proxy = GuardedServer(PROXY, self._client.tool_name)
        return tuple(
            guard
            for guard in dict.fromkeys([*self._user, *self._here, *self._elsewhere])
            if guard.effect is Effect.HOLD
            # A hook over every tool is there for other ends; a condition on one may be for this.
            if re.search(rf"{PROXY}|{CALL_TOOL}|\(\s*name\s*:", guard.text) or guard.on_arguments
            if any(proxy.is_covered(guard, tool) for tool in (CALL_TOOL, CALL_READ_ONLY_TOOL))
        )

    def notes(self) -> list[str]:
        return [*_describe(self._client, self.reported), *self._unread]

    def unenforced(self, scope: Scope, name: str, entry: Table, config: Path) -> Iterator[str]:
        """Guards on a server that is behind the proxy already, which its entry does not carry."""
        carried = self.carry(scope, name, (), entry := normalized(entry))
        for hold in carried.holds:
            yield f"{name} is behind the proxy already, though {hold}."
        for key, value in carried.entry.items():
            if value != entry.get(key) and entry.get(key) is not True:
                yield (
                    f"{name} is behind the proxy already, and a rule of the client's does "
                    f'not reach it. In {config}, set its "{key}" to {compact(value)}.'
                )

    def project_files_naming(self, name: str) -> list[Path]:
        return [path for server, path in self._project_servers if server == name]


def _from_a_project(guard: Guard, server: GuardedServer) -> Guard:
    """What is carried holds in every project: right for one tool, too much for a whole server."""
    whole = guard.effect is Effect.OFF or (
        guard.effect is Effect.DENY and "*" in server.globs(guard)
    )
    return replace(guard, effect=Effect.HOLD) if whole else guard
