"""Decides which of a client's servers move, under what names, and why the others stay."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from toolsearch.config.edit.disk import is_tracked
from toolsearch.config.edit.document import Document, Table
from toolsearch.config.edit.entries import config_files, entries
from toolsearch.errors import ConfigError
from toolsearch.install import proxy_config
from toolsearch.install.client_files import Places, ServerTable
from toolsearch.install.client_rules import ClientRule
from toolsearch.install.clients.base import PROXY, Client
from toolsearch.install.dialect import Unmovable
from toolsearch.install.journal import InstalledScope, Journal, inode_of
from toolsearch.install.move import tracked
from toolsearch.install.move.kept import find_kept
from toolsearch.install.registration import index_place
from toolsearch.install.rules.rulebook import Rulebook
from toolsearch.install.rules.shared_files import NO_LONGER_HIDDEN, holds_for_others, is_restricted
from toolsearch.install.scopes import ClientServer, Scope, nearest_scope, servers_in, user_scope
from toolsearch.shell import shell_words

ServerKey = tuple[Path | None, str]
"""A server's project, and its name in the client."""
Tools = Mapping[ServerKey, Sequence[str]]
Failures = Mapping[ServerKey, str]


@dataclass(frozen=True)
class InstallOptions:
    """What the user asked `install` to do."""

    client: Client
    places: Places
    scope: str | None = None
    """`user` or `project`; None is both."""
    configs: tuple[Path, ...] = ()
    index: str | None = None
    forced: frozenset[str] = frozenset()
    tracked: bool = False
    """Whether a file that git tracks may be rewritten."""


@dataclass(frozen=True)
class Move:
    """A server that will move, with its name and entry in the proxy's config."""

    found: ClientServer
    name: str
    entry: Table = field(repr=False)
    notes: tuple[str, ...]
    translated: Table = field(repr=False)
    """`entry` without what it took from a kept entry. `uninstall` finds edits by comparing."""
    switch: ServerTable | None = None
    """For a server in a tracked file: the client's list that switches it off."""


@dataclass(frozen=True)
class Stay:
    """A server that stays in the client, and why."""

    found: ClientServer
    reason: str


@dataclass(frozen=True)
class ScopePlan:
    """The moves of one scope, and the proxy's config after its servers are added."""

    scope: Scope
    before: InstalledScope
    """What earlier runs did, with the config files and the index of this one."""
    moves: tuple[Move, ...]
    stays: tuple[Stay, ...]
    config: Document = field(repr=False)


@dataclass(frozen=True)
class Plan:
    """What `install` will do in each scope."""

    request: InstallOptions
    scopes: tuple[ScopePlan, ...]
    notes: tuple[str, ...]
    blocked: bool
    """Whether one of the client's rules shuts out the proxy itself."""
    name_rules: tuple[ClientRule, ...]
    """The client's rules and hooks that look at the `name` given to `call_tool`."""
    tools: Tools


def make_plan(
    request: InstallOptions, tools: Tools | None, failures: Failures | None = None
) -> Plan:
    """`tools` and `failures` come from a trial run. Without one, plans the most that could move."""
    planner = _Planner(request, tools, failures or {}, {})
    scopes = planner.plan_all()
    if hidden := planner.left_unguarded(scopes):
        planner = _Planner(request, tools, failures or {}, hidden)
        scopes = planner.plan_all()
    known = {server.name for plan in scopes for server in planner.found[plan.scope]}
    known |= {server.name for plan in scopes for server in plan.before.servers}
    for name in sorted(request.forced - known):
        raise ConfigError(
            f'--force: there is no server "{name}". Found: {", ".join(sorted(known))}.'
        )
    notes = (*planner.notes, *planner.rules.notes())
    blocked = planner.rules.blocking_rule is not None
    return Plan(request, tuple(scopes), notes, blocked, planner.rules.name_rules(), tools or {})


class _Planner:
    """Plans the user's scope and then the project's, which depends on it."""

    def __init__(
        self,
        request: InstallOptions,
        tools: Tools | None,
        failures: Failures,
        hidden: Mapping[str, Path],
    ) -> None:
        """`hidden` is what `left_unguarded` found in an earlier plan."""
        self.failures, self.hidden = failures, hidden
        self.request, self.client, self.tools = request, request.client, tools
        self.journal = Journal.load(self.client.name, request.places.folder)
        self.user = user_scope(self.client, request.places)
        self.project = nearest_scope(self.client, request.places)
        self.found = {
            scope: [server for server in servers_in(scope.tables) if not self._is_followed(server)]
            for scope in (self.user, self.project)
        }
        names = [server.name for servers in self.found.values() for server in servers]
        names += [server.name for scope in self.journal.scopes for server in scope.servers]
        followed = [
            (at.project, s.name) for at in self.journal.scopes for s in at.servers if s.switch
        ]
        self.rules = Rulebook(self.client, request.places, list(dict.fromkeys(names)), followed)
        self.notes: list[str] = []
        installed = self.journal.scope(None)
        self.our_names = {s.name: s.our_name for s in installed.servers} if installed else {}
        """What the user's servers are called in the proxy's config."""
        self.staying = {server.name for server in self.found[self.user]}
        """The user's servers that the client goes on starting by itself."""

    def plan_all(self) -> list[ScopePlan]:
        request = self.request
        scopes = [self.plan(self.user)] if request.scope != "project" else []
        if request.scope != "user" and self.project.tables:
            scopes.append(self.plan(self.project))
        elif request.scope == "project":
            raise ConfigError(
                f"{request.client.title} has no project files in {request.places.folder}. "
                "Run this in a project's folder, or leave out --scope."
            )
        return scopes

    def left_unguarded(self, scopes: Sequence[ScopePlan]) -> dict[str, Path]:
        """The user's servers that move while a project's stricter entry stays, with its file."""
        moving = [move.found for part in scopes for move in part.moves]
        users = {found.name for found in moving if found.table in self.user.tables}
        return {
            found.name: found.table.path
            for found in self.found[self.project]
            if found.name in users and found not in moving
            if is_restricted(self.client, found.native)
        }

    def plan(self, scope: Scope) -> ScopePlan:
        before = self._before(scope)
        config = self._config(before)
        # A project's server is meant to take the place of the user's of the same name.
        below = () if scope.project else before.configs[:-1]
        taken = {name for path in below for name in entries(Document.read(path))}
        moves, stays, only_for = [], [], None if scope.project else self.client.name
        for found in self.found[scope]:
            if found.name == PROXY and found.is_proxy:
                continue
            try:
                translated, notes, switch = self._entry(scope, found)
            except Unmovable as reason:
                stays.append(Stay(found, str(reason)))
                continue
            wanted = self.our_names.get(found.name, found.name) if scope.project else found.name
            kept = find_kept(
                config, wanted, translated, self.client, taken, in_project=not only_for
            )
            entry = kept.merged if kept else translated
            if kept and (taken_up := [k for k in entry if entry[k] != translated.get(k)]):
                notes.append(f"it gets {', '.join(taken_up)} from {kept.name} in the config")
            if kept and kept.replaceable:
                config = proxy_config.replace_entry(config, kept.name, entry)
            name = proxy_config.choose_name(config, wanted, entry, self.client.name, taken)
            if name in (present := entries(config)) and not switch:
                notes.append("the config has the same server already, so they are one")
            for old in before.servers:
                if old.name == found.name and old.our_name in present.keys() - {name}:
                    notes.append(f"if it replaces the earlier one, remove {old.our_name}")
            config = proxy_config.add_entry(config, name, entry, only_for)
            taken.add(name)
            moves.append(Move(found, name, entry, tuple(notes), translated, switch))
            if scope is self.user:
                self.our_names[found.name] = name
                self.staying.discard(found.name)
        part = ScopePlan(scope, before, tuple(moves), tuple(stays), config)
        self._note_side_effects(part)
        return part

    def _is_followed(self, found: ClientServer) -> bool:
        """One that is outdated is planned anew, and so migrates its rules or goes back."""
        followed = self.journal.following(found.table, found.name)
        return followed is not None and not tracked.is_outdated(followed)

    def _config(self, before: InstalledScope) -> Document:
        """A copy of a project starts with the original's servers, in a config of its own."""
        config, earlier = Document.read(before.configs[-1]), self.journal.scope(before.project)
        if not (earlier and earlier.project):
            return config
        source = Document.read(earlier.configs[-1])
        if config.original is None and source.original is not None:
            config = config.with_text(source.text)
        is_whole = source.original is not None and not self.journal.was_emptied(earlier)
        for server in () if is_whole else earlier.servers:
            config = proxy_config.add_entry(config, server.our_name, server.entry, None)
        return config

    def _project_config(self, project: Path, user_config: Path) -> Path:
        """A renamed project keeps its config, which is named after the folder that it had."""
        earlier = self.journal.scope(project)
        taken = {other.configs[-1] for other in self.journal.scopes if other is not earlier}
        if earlier and earlier.configs[-1] not in taken:
            return earlier.configs[-1]
        return proxy_config.project_config(user_config, self.client.name, project, taken)

    def _before(self, scope: Scope) -> InstalledScope:
        user, earlier = self.journal.scope(None), self.journal.scope(scope.project)
        named = self.request.configs
        configs = user.configs if user and not named else config_files(named)
        if scope.project:
            configs = (*configs, self._project_config(scope.project, configs[-1]))
        if user and user.servers and user.configs[-1] not in configs:
            raise ConfigError(
                f"{self.client.title}'s servers are in {user.configs[-1]}, which --config would "
                "leave out. Name that file too, or uninstall first."
            )
        if user and user.servers and not scope.project and user.configs[-1] != configs[-1]:
            raise ConfigError(f"--config: name {user.configs[-1]} last, as it has the servers.")
        tables = {
            os.path.realpath(table.path) for table in (*self.user.tables, *self.project.tables)
        }
        for path in configs:
            if os.path.realpath(path) in tables:
                raise ConfigError(f"{path}: is the client's own file. Give --config another one.")
        last = earlier or user
        index = index_place(self.request.index or (last.index if last else None))
        inode = inode_of(scope.project)
        if earlier is None:
            return InstalledScope(scope.project, configs, index, inode=inode)
        # The user may have put a backup back by hand.
        present = {found.table for found in self.found[scope] if found.name == PROXY}
        proxies = tuple(
            p for p in earlier.proxies if p.table in present or p.table not in scope.tables
        )
        return InstalledScope(scope.project, configs, index, proxies, earlier.servers, inode)

    def _entry(
        self, scope: Scope, found: ClientServer
    ) -> tuple[Table, list[str], ServerTable | None]:
        if found.is_proxy:
            raise Unmovable("it is a toolsearch proxy itself")
        if found.name == PROXY:
            raise ConfigError(f'{found.table.path}: the proxy needs the name "{PROXY}". Rename it.')
        if self.rules.blocking_rule:
            raise Unmovable(f"the {self.rules.blocking_rule} would shut out the proxy")
        switch = None
        if self.journal.following(found.table, found.name) or (
            not self.request.tracked and is_tracked(found.table.path)
        ):
            switch = tracked.switch_for(self.client, self.request.places, scope, found)
        for other in self._nested_with(scope):
            raise Unmovable(f"{other} has a proxy, and one of the two would hide the other")
        self._refuse_name_clashes(scope, found)
        translation = self.client.translate(found.native)
        tools = () if self.tools is None else self.tools.get((scope.project, found.name))
        migrated = self.rules.migrate(scope, found.name, tools, translation.entry)
        holds = [*translation.holds, *migrated.holds]
        if not switch:
            holds += holds_for_others(self.client, self.request.places, found, tools)
        if not scope.project and (file := self.hidden.get(found.name)):
            holds.append(NO_LONGER_HIDDEN.format(file))
        if cause := self.failures.get((scope.project, found.name)):
            holds.insert(0, f"it was not seen to work behind the proxy: {cause}")
        if holds and found.name not in self.request.forced:
            raise Unmovable(
                f"{'; '.join(holds)}. To move it anyway, add --force {shell_words(found.name)}"
            )
        entry = tracked.following_entry(found, migrated.entry) if switch else migrated.entry
        self.rules.reported += migrated.reported
        forced = [f"forced: {hold}" for hold in holds]
        return entry, [*translation.notes, *migrated.notes, *forced], switch

    def _nested_with(self, scope: Scope) -> list[Path]:
        """Installed projects of the same repository that hold this one, or that it holds."""
        places = self.request.places
        return [
            other
            for other in (installed.project for installed in self.journal.scopes)
            if scope.project and other and other != scope.project
            if other in places.repo_dirs or scope.project in replace(places, folder=other).repo_dirs
        ]

    def _refuse_name_clashes(self, scope: Scope, found: ClientServer) -> None:
        if [server.name for server in self.found[scope]].count(found.name) > 1:
            raise Unmovable("two entries of one scope have this name. Keep one")
        if scope.project and found.name in self.staying:
            raise Unmovable("it overrides the user's server of this name, which stays")
        if self.client.merges_entries and not scope.project:
            for path in self.rules.project_files_naming(found.name):
                raise Unmovable(f"{path} has an entry that {self.client.title} merges with it")

    def _note_side_effects(self, part: ScopePlan) -> None:
        scope, config, moving = part.scope, part.config, {move.name for move in part.moves}
        native_names = {server.our_name: server.name for server in part.before.servers}
        back = {stay.found.name for stay in part.stays}
        moving |= {s.our_name for s in part.before.servers if s.switch and s.name in back}
        for name, entry in entries(config).items():
            if name not in moving and proxy_config.serves(entry, self.client.name):
                known_as = native_names.get(name, name)
                self.notes += self.rules.unenforced(scope, known_as, entry, config.path)
        for stay in part.stays:
            if scope.project and stay.found.name in self.our_names:
                self.notes.append(
                    f"In this project, {stay.found.name} no longer hides the user's server of "
                    "that name, which is behind the proxy."
                )
