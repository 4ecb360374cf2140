"""Starts and lists servers, to learn their tools and what a plan saves."""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from msgspec.structs import replace

from toolsearch.catalog.text import counted
from toolsearch.config.edit.document import Table
from toolsearch.config.edit.entries import SERVERS
from toolsearch.config.environment import Environment
from toolsearch.config.extends import with_base
from toolsearch.config.inheritance import client_withholds, off_allowlist
from toolsearch.config.load import load_config
from toolsearch.config.settings import Config
from toolsearch.config.system_variables import variable_key
from toolsearch.deferral.view import View
from toolsearch.errors import ToolsearchError
from toolsearch.install.client_files import Places, pairs_at
from toolsearch.install.clients import CLIENTS
from toolsearch.install.clients.base import Client
from toolsearch.install.costs import ToolSet, costs
from toolsearch.install.journal import InstalledScope
from toolsearch.install.move.install import StagedInstall
from toolsearch.install.move.login import in_client_terms, login_command, login_need
from toolsearch.install.move.plan import Move, Plan, ScopePlan, ServerKey
from toolsearch.install.proxy_config import temporary_config
from toolsearch.proxy.status import collect_status
from toolsearch.store.opening import open_store
from toolsearch.store.records import Usage

_OFF = {"disabled": True}


@dataclass(frozen=True)
class Measurement:
    """What the proxy shows for a config, and by server, why it could not be listed."""

    view: View
    errors: Mapping[str, str]
    overlay: Path
    """The temporary config that held the new entries, which an error may name."""

    def lost_extension(self, client: Client, name: str) -> str:
        """Why a server that lists its tools would still not work as it did; else nothing."""
        server = self.view.servers.get(name)
        for key, _ in pairs_at(server.listing.capabilities, "experimental") if server else ():
            if key.startswith(client.extensions):
                return (
                    f'it uses {client.title}\'s extension "{key}", which needs a direct connection'
                )
        return ""


def measure(
    files: Sequence[Path],
    entries: Table,
    index: str,
    client: str | None,
    start: str,
    capabilities: Table | None = None,
    *,
    wrapped: bool = False,
) -> Measurement:
    """`entries` are laid over `files`. `start` is `all`, `unlisted` or `none`."""
    with temporary_config(entries) as overlay:
        config = _load([*files, overlay], client)
    if wrapped:  # A wrapper knows of no other entry, so it withholds none of their variables.
        servers = {
            name: replace(s, unset=frozenset(), private=frozenset())
            for name, s in config.servers.items()
        }
        config = replace(config, servers=servers)
    found = collect_status(
        config, index, start=start, embed=False, client=client, capabilities=capabilities
    )
    errors = {s.name: s.cause or s.error for s in found.servers if s.error and not s.remembered}
    for name, (file, key, cause) in config.problems.items():
        if file == overlay:  # The user has never seen that file, so only the entry's key is named.
            inner = key.removeprefix(f"{SERVERS}.{name}").lstrip(".")
            errors[name] = f"{inner}: {cause}" if inner else cause
    return Measurement(found.view, errors, overlay)


def _load(files: Sequence[Path], client: str | None) -> Config:
    """With the variables that the proxy will have when that client starts it."""
    added = CLIENTS[client].added_variables(Places.here(Path.cwd())) if client else {}
    return load_config(files, client=client, environment=Environment().with_variables(added))


def build_index(installed: InstalledScope, client: str) -> Iterator[str]:
    """Embeds the saved listings. The move is done by now, so a failure is only reported."""
    try:
        config = _load(installed.configs, client)
        if not collect_status(config, installed.index, start="none", embed=False).tools:
            return
        found = collect_status(
            config, installed.index, start="none", show_download=sys.stderr.isatty()
        )
    except ToolsearchError as error:
        yield f"The index was not built, so the proxy will do that as it starts: {error}"
        return
    yield f"Indexed {counted(found.tools, 'tool')} in {installed.index}."
    if found.search and found.search.problem:
        yield f"For now, search is by keyword only. {found.search.problem}"
    yield from found.notices


def recorded_usage(index: str) -> list[Usage]:
    store = open_store(index)
    with closing(store.database):
        return store.usage()


@dataclass(frozen=True)
class Savings:
    """Tokens in a request, for the servers that move and those that moved before."""

    basis: str
    tools: int
    upfront: float
    today: float
    after: float
    deferring: frozenset[Path | None]
    """The scopes whose proxy defers, by their project; None is the user's."""
    failures: Mapping[str, str]
    """By server, why it could not be listed. It counts for nothing in the figures."""
    withheld: Mapping[str, Sequence[str]]
    """By variable, the servers that will not get it, since another entry refers to it."""
    resident_for_apps: int
    anonymous: Sequence[str]
    """The servers that move with no login, though they offer one."""
    has_scripts: bool


class TrialRun:
    """Starts the servers that could move as the proxy would, in the scopes that are allowed."""

    def __init__(
        self, outline: Plan, staged: StagedInstall, allowed: Collection[Path | None], index: str
    ) -> None:
        self._client, self._allowed, self._index = outline.request.client, allowed, index
        tables = {table for table, _ in staged.registrations}
        # A proxy that is registered although nothing moves has to work too.
        self._proxy_only = {p.scope for p in outline.scopes if tables & {*p.scope.tables}}
        self.tools: dict[ServerKey, Sequence[str]] = {}
        self.failures = {
            _key(part, move): "you did not let it be started"
            for part in outline.scopes
            for move in part.moves
            if part.scope.project not in allowed and not move.entry.get("disabled")
        }
        self.logins: list[tuple[ServerKey, Move]] = []
        """The servers that failed for want of a login, or that offer one."""
        self.anonymous: dict[ServerKey, Move] = {}
        """The servers that offer a login and have none, though they were not seen to need it."""
        self._broken: dict[str, str] = {}
        """The failures of servers that are in the proxy's config already."""
        if not (parts := self.parts(outline)):
            return
        entries = {move.name: move.entry for part in parts for move in part.moves}
        found = self._measure(parts[-1].before, entries, "all")
        self._broken = {name: cause for name, cause in found.errors.items() if name not in entries}
        for part in parts:
            for old in part.before.servers:
                if listed := found.view.servers.get(old.our_name):
                    self.tools[part.scope.project, old.name] = [tool.name for tool in listed.tools]
            for move in part.moves:
                self.tools.pop(_key(part, move), None)
                if entries[move.name] is move.entry:
                    self._record(_key(part, move), move, found)
                else:  # A project's server has taken its place.
                    self.retry(_key(part, move), move)

    def retry(self, key: ServerKey, move: Move) -> None:
        """Starts one server by itself."""
        self.failures.pop(key, None)
        self.anonymous.pop(key, None)
        self._record(key, move, self._measure(None, {move.name: move.entry}, "all"))

    def _record(self, key: ServerKey, move: Move, found: Measurement) -> None:
        cause = found.errors.get(move.name)
        if not cause and (listed := found.view.servers.get(move.name)) and listed.settings.url:
            need = login_need(listed.settings)
            cause = need.refusal
            if need.is_offered:
                self.logins.append((key, move))
                self.anonymous[key] = move
        if cause:
            self.failures[key] = in_client_terms(cause, self._client, move, found.overlay).rstrip(
                "."
            )
            if login_command(move.name) in cause:
                self.logins.append((key, move))
        elif move.name in found.view.servers:
            self.tools[key] = [tool.name for tool in found.view.servers[move.name].tools]
            if cause := found.lost_extension(self._client, move.name):
                self.failures[key] = cause

    def parts(self, plan: Plan) -> list[ScopePlan]:
        allowed = [part for part in plan.scopes if part.scope.project in self._allowed]
        return [
            part
            for part in allowed
            if part.moves or part.before.proxies or part.scope in self._proxy_only
        ]

    def savings(self, plan: Plan) -> Savings | None:
        """For the working folder. None where there is no proxy, and will be none."""
        parts = self.parts(plan)
        if not parts:
            return None
        views = {
            part.scope.project: self._view(part.before, self._entries(parts[:count]))
            for count, part in enumerate(parts, 1)
        }
        view, loading = views[parts[-1].scope.project], self._client.loading(plan.request.places)

        def resident(servers: Sequence[ToolSet]) -> float:
            return costs(self._client, loading, servers, view.settings.context_window).resident

        moves = {_key(part, move): move for part in parts for move in part.moves}
        moving = {move.name for move in moves.values()} & view.servers.keys()
        today = [ToolSet.direct(view, name) for name in sorted(moving)]
        if installed := [part.before for part in parts if part.before.proxies]:
            today.append(ToolSet.proxy(self._view(installed[-1], {})))
        forced = {moves[key].name: cause for key, cause in self.failures.items() if key in moves}
        return Savings(
            basis=loading.basis,
            tools=len(view.tools),
            upfront=sum(tool.tokens for tool in view.tools.values()),
            today=resident(today),
            after=resident([ToolSet.proxy(view)]),
            deferring=frozenset(scope for scope in views if views[scope].deferred),
            resident_for_apps=len(view.resident_for_apps),
            anonymous=[moves[key].name for key in self.anonymous if key in moves],
            has_scripts=view.settings.scripts is not None,
            failures=self._broken | forced,
            withheld=_withheld(view, moves.values(), self._client.name)
            if moves and self._client.passes_environment
            else {},
        )

    def _entries(self, parts: Sequence[ScopePlan]) -> Table:
        """A server that failed is not started again."""
        return {
            move.name: _OFF if _key(part, move) in self.failures else move.entry
            for part in parts
            for move in part.moves
        }

    def _view(self, installed: InstalledScope, entries: Table) -> View:
        off = dict.fromkeys(self._broken, _OFF)
        return self._measure(installed, off | entries, "unlisted").view

    def _measure(self, installed: InstalledScope | None, entries: Table, start: str) -> Measurement:
        files = [path for path in installed.configs if path.exists()] if installed else []
        return measure(files, entries, self._index, self._client.name, start)


def _key(part: ScopePlan, move: Move) -> ServerKey:
    return part.scope.project, move.found.name


def _withheld(view: View, moves: Iterable[Move], client: str) -> dict[str, list[str]]:
    own = {move.name: with_base(move.entry).get("env", {}) for move in moves}
    lost: dict[str, list[str]] = {}
    for name, server in view.servers.items():
        settings = server.settings
        variables = settings.environment.variables
        set_by_entry = set(map(variable_key, (*settings.env, *own.get(name, ()))))
        passed = variables.keys() - off_allowlist(client, variables)
        for variable in sorted(filterfalse(settings.inherits, passed)):
            had_it = not client_withholds(client, variable, variables[variable])
            if had_it and settings.command and variable not in set_by_entry:
                lost.setdefault(variable, []).append(name)
    return lost
