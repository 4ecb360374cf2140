"""Turns a plan into file changes, and makes them in an order that a kill cannot spoil.

Backups, the journal, our config, then the client's files: at every moment each server is in the
client's files, or in our config with the proxy registered, or in both.
"""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from toolsearch.config.environment import PROCESS
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.install.client_files import Site, value_at
from toolsearch.install.clients.base import PROXY
from toolsearch.install.edit import disk
from toolsearch.install.edit.document import Document, Table
from toolsearch.install.journal import InstalledScope, Journal, MovedServer, ProxyEntry
from toolsearch.install.plan import Plan, ScopePlan
from toolsearch.install.proxy_config import SERVERS, served
from toolsearch.install.registration import is_temporary, launch, registration, split_options
from toolsearch.install.scopes import servers_in


@dataclass(frozen=True)
class StagedInstall:
    """Every file that an install will write, edited in memory."""

    journal: Journal
    configs: tuple[Document, ...]
    client_files: tuple[Document, ...]
    """Only those that change, in the order of writing."""
    registrations: tuple[tuple[Site, Table], ...]
    notes: tuple[str, ...]

    @property
    def is_empty(self) -> bool:
        return not (self.configs or self.client_files)


class Drafts(dict[Path, Document]):
    """Files with their pending edits. Two sites may be in one file."""

    def __missing__(self, path: Path) -> Document:
        self[path] = Document.read(path)
        return self[path]

    def changed(self) -> tuple[Document, ...]:
        return tuple(document for document in self.values() if document.changed)


def stage(plan: Plan, deferring: Collection[Path | None]) -> StagedInstall:
    """Writes nothing. `deferring` has the scopes whose proxy was measured to defer."""
    client = plan.request.client
    journal = Journal.load(client.name)
    configs, files = Drafts({part.config.path: part.config for part in plan.scopes}), Drafts()
    registrations, notes = [], []
    for part in plan.scopes:
        servers = served((configs[path] for path in part.before.configs), client.name)
        site = _proxy_site(plan, part, has_servers=bool(servers))
        if site is None:
            continue
        existing = files[site.path].table(site.keys).get(PROXY)
        installed = _with_proxy(part.before, site, existing)
        entry = launch(client.name, installed.configs, installed.index)
        native = registration(
            client, entry, servers, existing, deferring=part.scope.project in deferring
        )
        for move in part.moves:
            file, keys = files[move.found.site.path], (*move.found.site.keys, move.found.name)
            found = move.found
            moved = MovedServer(
                found.name, found.site, found.native, file.source(keys), move.name, move.entry
            )
            others = [other for other in installed.servers if other.our_name != move.name]
            installed = replace(installed, servers=(*others, moved))
            files[file.path] = file.drop(keys)
        files[site.path] = files[site.path].put((*site.keys, PROXY), native)
        for path in installed.configs:
            if not configs[path].text.strip():
                configs[path] = configs[path].put((SERVERS,), {})
        notes += _require_exact_names(plan, installed, configs)
        journal = journal.with_scope(installed)
        registrations.append((site, native))
        if is_temporary(entry["command"]):
            notes.append(
                f"{entry['command']} is in a cache. Install toolsearch to stay, and rerun this."
            )
    change = StagedInstall(journal, configs.changed(), files.changed(), tuple(registrations), ())
    return replace(change, notes=(*dict.fromkeys(notes), *_check(plan, change)))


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


def _require_exact_names(plan: Plan, installed: InstalledScope, configs: Drafts) -> list[str]:
    """Sets `exactNames` where an alias of a tool would get past one of the client's rules."""
    keys = ("toolSearch", "exactNames")
    given = [value_at(configs[path].data, *keys) for path in installed.configs]
    chosen = next((value for value in reversed(given) if value is not None), None)
    if chosen or not plan.name_guards:
        return []
    risk = f"an alias of a tool would get past the {plan.name_guards[0]}"
    if chosen is not None:
        return [f"toolSearch.exactNames is false, so {risk}."]
    # A project's own config is deleted by `uninstall`, once it holds nothing.
    path = installed.configs[-2 if installed.project else -1]
    configs[path] = configs[path].put(keys, True)
    return [f"toolSearch.exactNames is set in {path}, since otherwise {risk}."]


def _proxy_site(plan: Plan, part: ScopePlan, *, has_servers: bool) -> Site | None:
    """The site that wins among those that lose a server or have the proxy; None for no proxy."""
    sites = part.scope.sites
    used = [move.found.site for move in part.moves]
    used += [found.site for found in servers_in(sites) if found.name == PROXY]
    if plan.blocked:
        return None
    if used:
        return max(used, key=sites.index)
    # With nothing to move, a proxy is still of use for what the config has or is about to get.
    nothing_at_all = not any(other.moves or other.stays for other in plan.scopes)
    is_first = part is plan.scopes[0]
    if part.before.servers or (is_first and (has_servers or nothing_at_all)):
        return sites[-1] if plan.request.tracked or not disk.is_tracked(sites[-1].path) else None
    return None


def _with_proxy(installed: InstalledScope, site: Site, existing: Any) -> InstalledScope:
    if any(proxy.site == site for proxy in installed.proxies):
        return installed
    if existing is not None:
        named = split_options(existing)[0]["--config"] or [str(PROCESS.default_config)]
        served = {os.path.realpath(path) for path in installed.configs}
        for path in named:
            if os.path.realpath(os.path.expanduser(path)) not in served:
                raise ConfigError(
                    f"{site.path}: the proxy is registered there already, and serves {path}. "
                    f"To keep those servers, add --config {path}."
                )
    return replace(installed, proxies=(*installed.proxies, ProxyEntry(site, existing)))


def _check(plan: Plan, change: StagedInstall) -> Sequence[str]:
    """Refuses now what would otherwise stop the writing halfway."""
    notes = []
    for document in (*change.configs, *change.client_files):
        disk.require_writable(document.path)
        if not disk.is_tracked(document.path):
            continue
        if not plan.request.tracked:
            raise ToolsearchError(
                f"{document.path}: git tracks it, so nothing was changed. To rewrite it, add "
                "--tracked."
            )
        holds = "any secrets" if document in change.configs else "this machine's paths"
        notes.append(f"git tracks {document.path}. It will hold {holds}: look before you commit.")
    planned = [part.scope.project for part in plan.scopes]
    if any(part.moves and part.scope.project is None for part in plan.scopes):
        notes += [
            f"{other.project} has a proxy of its own. Run this there too, to pass it new variables."
            for other in change.journal.scopes
            if other.project not in planned
        ]
    return notes
