"""Turns a plan into file changes, and makes them in an order that a kill cannot spoil.

Backups, the journal, our config, then the client's files: at every moment each server is in the
client's files, or in our config with the proxy registered, or in both.
"""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msgspec import structs

from toolsearch.catalog.names.public import CALL_READ_ONLY_TOOL
from toolsearch.config.edit import disk
from toolsearch.config.edit.document import Document, Drafts, Table
from toolsearch.config.edit.entries import SERVERS
from toolsearch.config.environment import PROCESS, PROJECT_CONFIG
from toolsearch.config.inheritance import client_withholds
from toolsearch.errors import ConfigError
from toolsearch.install.client_files import ServerTable, list_at, pairs_at, value_at
from toolsearch.install.clients.base import PROXY
from toolsearch.install.journal import InstalledScope, Journal, MovedServer, ProxyEntry
from toolsearch.install.move import tracked
from toolsearch.install.move.plan import Move, Plan, ScopePlan
from toolsearch.install.move.uninstall import Uninstaller
from toolsearch.install.proxy_config import served
from toolsearch.install.registration import launch_for, registration, split_options
from toolsearch.install.rules.routes import RouteRules, close_gaps
from toolsearch.install.rules.trust import with_trust
from toolsearch.install.scopes import proxy_arguments, servers_in
from toolsearch.shell import shell_words


@dataclass(frozen=True)
class StagedInstall:
    """Every file that an install will write, edited in memory."""

    journal: Journal
    configs: tuple[Document, ...]
    client_files: tuple[Document, ...]
    """Only those that change, in the order of writing."""
    registrations: tuple[tuple[ServerTable, Table], ...]
    notes: tuple[str, ...]
    unfinished: tuple[str, ...] = ()
    """Rules on `call_tool` that the user has to copy by hand."""

    @property
    def is_empty(self) -> bool:
        return not (self.configs or self.client_files)


def stage(plan: Plan, deferring: Collection[Path | None]) -> StagedInstall:
    """Writes nothing. `deferring` has the scopes whose proxy was measured to defer."""
    client = plan.request.client
    journal = Journal.load(client.name, plan.request.places.folder)
    configs, files = Drafts({part.config.path: part.config for part in plan.scopes}), Drafts()
    registrations, notes = [], []
    rules = RouteRules(client, plan.request.places, journal)
    # Behind a rule or hook on `call_tool`, the client did not run reads unasked.
    reads_ran_unasked = not any(rules.missing(CALL_READ_ONLY_TOOL))
    for part in plan.scopes:
        installed, said = _give_back_followed(plan, part, files, configs)
        notes += said
        servers = served((configs[path] for path in installed.configs), client.name)
        tables = _proxy_tables(plan, part, has_servers=bool(servers))
        if not tables:
            if installed != part.before:
                journal = journal.with_scope(installed)
            continue
        for move in part.moves:
            installed = _take_out(plan, move, installed, files)
        entry = launch_for(client, installed)
        for table in tables:
            existing = _proxy_in(files, table)
            installed = _with_proxy(installed, table, existing)
            if existing is None and PROJECT_CONFIG in entry.get("env", {}):
                existing = _users_arguments(plan, files)
            deferred = part.scope.project in deferring
            native = registration(client, entry, servers, existing, deferring=deferred)
            files[table.path] = files[table.path].put((*table.keys, PROXY), native)
            registrations.append((table, native))
        for path in installed.configs:
            if not configs[path].text.strip():
                configs[path] = configs[path].put((SERVERS,), {})
        if reads_ran_unasked:
            notes += _trust_reads(plan, installed, configs)
        notes += _warn_of_unused_variables(
            client.name, native, entry, [*servers, client.forwarded(servers)]
        )
        notes += _warn_of_aliases(plan, installed, configs)
        journal = journal.with_scope(installed)
    if any(table in client.user_tables(plan.request.places) for table, _ in registrations):
        notes += _renew_other_projects(plan, journal, files, configs)
    in_use = [
        path
        for scope in (*journal.scopes, *(p.before for p in plan.scopes))
        for path in scope.configs
    ]
    gaps = rules.gaps(configs[path] for path in in_use)
    copied, said, unfinished = close_gaps(gaps, files, tracked=plan.request.tracked)
    filled = {part.config.path for part in plan.scopes if journal.scope(part.scope.project)}
    undone = tuple(scope for scope in journal.undone if scope.configs[-1] not in filled)
    journal = structs.replace(journal, rules=(*journal.rules, *copied), undone=undone)
    change = StagedInstall(
        journal, configs.changed(), files.changed(), tuple(registrations), (), tuple(unfinished)
    )
    return replace(change, notes=(*dict.fromkeys([*notes, *said]), *_check(plan, change)))


def apply(change: StagedInstall) -> None:
    """Call it inside `edit_lock`, with a change that was staged there."""
    journal = change.journal
    for document in change.client_files:
        journal = journal.with_backup(document)
    journal.save()
    for config in change.configs:
        disk.save(config, private=True)
    for document in change.client_files:
        disk.save(document)


def _take_out(plan: Plan, move: Move, installed: InstalledScope, files: Drafts) -> InstalledScope:
    found, switch = move.found, move.switch
    file, keys = files[found.table.path], (*found.table.keys, found.name)
    text, was_tracked = file.source(keys), plan.request.tracked and disk.is_tracked(file.path)
    if switch:
        files[switch.path] = tracked.switched(files[switch.path], switch, found.name, on=False)
    else:
        files[file.path] = file.drop(keys)
    moved = MovedServer(
        found.name, found.table, found.native, text, move.name, move.translated, was_tracked, switch
    )
    others = [other for other in installed.servers if other.our_name != move.name]
    return structs.replace(installed, servers=(*others, moved))


def _give_back_followed(
    plan: Plan, part: ScopePlan, files: Drafts, configs: Drafts
) -> tuple[InstalledScope, list[str]]:
    """A server in a tracked file goes back to the client once it cannot be behind the proxy."""
    staying = {(stay.found.table, stay.found.name) for stay in part.stays}
    back = [s for s in part.before.servers if s.switch and (s.table, s.name) in staying]
    uninstaller = Uninstaller(plan.request.client, plan.request.places, files, configs)
    for server in back:
        uninstaller.give_back(part.before, server)
    left = tuple(server for server in part.before.servers if server not in back)
    return structs.replace(part.before, servers=left), uninstaller.notes


def _proxy_in(files: Drafts, table: ServerTable) -> Any:
    return files[table.path].table(table.keys).get(PROXY)


def _users_arguments(plan: Plan, files: Drafts) -> Table | None:
    """A project's proxy takes the place of the user's, so it starts with the same options."""
    native = _proxy_in(files, plan.request.client.user_tables(plan.request.places)[-1])
    return {key: native[key] for key in ("command", "args")} if split_options(native)[1] else None


def _renew_other_projects(
    plan: Plan, journal: Journal, files: Drafts, configs: Drafts
) -> Iterator[str]:
    """Their proxies serve the user's servers too. Only the user's own file is edited."""
    client, planned = plan.request.client, [part.scope.project for part in plan.scopes]
    own = {table.path for table in client.user_tables(plan.request.places)}
    for other in (scope for scope in journal.scopes if scope.project not in planned):
        for table in (proxy.table for proxy in other.proxies):
            try:
                existing = _proxy_in(files, table)
                servers = served((configs[path] for path in other.configs), client.name)
            except ConfigError:
                continue  # Another project's broken file is no reason to stop.
            if proxy_arguments(existing) is None:
                continue
            entry, deferring = launch_for(client, other), bool(existing.get("alwaysLoad"))
            native = registration(client, entry, servers, existing, deferring=deferring)
            if table.path in own:
                files[table.path] = files[table.path].put((*table.keys, PROXY), native)
            elif native != existing:
                yield f"{other.project} has a proxy of its own. Run this there too, to renew it."


def _trust_reads(plan: Plan, installed: InstalledScope, configs: Drafts) -> list[str]:
    client, path = plan.request.client, installed.configs[-1]
    before = configs[path]
    for server in installed.servers:
        tools = plan.tools.get((installed.project, server.name), ())
        configs[path] = with_trust(configs[path], client, server, tools)
    if configs[path] is before:
        return []
    return [f"{client.title} runs read-only tools unasked, so trustReadOnly is set for it."]


def _warn_of_unused_variables(client: str, native: Table, ours: Table, users: object) -> list[str]:
    """The user may have put a variable into the registration for every server to inherit."""
    given = dict.fromkeys(map(str, list_at(native, "env_vars")), "") | dict(pairs_at(native, "env"))
    named = set(re.findall(r"\w+", str([ours, users])))
    return [
        f"No server gets {name} from the proxy's entry, since none names it. For a server that "
        f'needs it, add "{name}": "${{{name}}}" to its "env" in the config.'
        for name, value in given.items()
        if name not in named and not name.startswith(("TOOLSEARCH_", "HF_"))
        if client_withholds(client, name, str(value))
    ]


def _warn_of_aliases(plan: Plan, installed: InstalledScope, configs: Drafts) -> list[str]:
    given = [value_at(configs[path].data, "toolSearch", "exactNames") for path in installed.configs]
    if next((value for value in reversed(given) if value is not None), True):
        return []
    return [
        f"toolSearch.exactNames is false, so an alias of a tool would get past the {rule}."
        for rule in plan.name_rules[:1]
    ]


def _proxy_tables(plan: Plan, part: ScopePlan, *, has_servers: bool) -> list[ServerTable]:
    """The table that wins among those that lose a server or have the proxy; none for no proxy.

    If that one is outside the project, a project's file gets the proxy too, for the day that the
    folder is renamed or copied.
    """
    tables, project = part.scope.tables, part.scope.project
    used = [tables[-1] if move.switch else move.found.table for move in part.moves]
    used += [found.table for found in servers_in(tables) if found.name == PROXY]
    if plan.blocked:
        return []
    if used:
        winner = max(used, key=tables.index)
        inside = [table for table in dict.fromkeys(used) if project in table.path.parents]
        spare = [
            table for table in inside if winner not in inside and not disk.is_tracked(table.path)
        ]
        return [*spare, winner]
    # With nothing to move, a proxy is still of use for what the config has or is about to get.
    nothing_at_all = not any(p.moves or p.stays or p.before.servers for p in plan.scopes)
    is_first = part is plan.scopes[0]
    is_wanted = part.before.servers or (is_first and (has_servers or nothing_at_all))
    may_write = plan.request.tracked or not disk.is_tracked(tables[-1].path)
    return [tables[-1]] if is_wanted and may_write else []


def _with_proxy(installed: InstalledScope, table: ServerTable, existing: Any) -> InstalledScope:
    if any(proxy.table == table for proxy in installed.proxies):
        return installed
    if existing is not None:
        named = split_options(existing)[0]["--config"] or [str(PROCESS.default_config)]
        served = {os.path.realpath(path) for path in installed.configs}
        for path in named:
            if os.path.realpath(os.path.expanduser(path)) not in served:
                raise ConfigError(
                    f"{table.path}: the proxy is registered there already, and serves {path}. "
                    f"To keep those servers, add --config {shell_words(path)}."
                )
    return structs.replace(installed, proxies=(*installed.proxies, ProxyEntry(table, existing)))


def _check(plan: Plan, change: StagedInstall) -> Sequence[str]:
    """Refuses now what would otherwise stop the writing halfway."""
    notes = []
    for document in (*change.configs, *change.client_files):
        disk.require_writable(document.path)
        if not plan.request.tracked:
            disk.require_untracked(document.path)
        if not (plan.request.tracked and disk.is_tracked(document.path)):
            continue
        holds = "any secrets" if document in change.configs else "this machine's paths"
        notes.append(f"git tracks {document.path}. It will hold {holds}: look before you commit.")
    return notes
