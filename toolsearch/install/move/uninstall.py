"""Gives a client back its servers, with the edits made since on either side.

The client's files are written first, then our config, then the journal, so that a kill leaves a
server in two places and never in none.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import structs

from toolsearch.catalog.names.public import CALL_DESTRUCTIVE_TOOL, CALL_READ_ONLY_TOOL
from toolsearch.config.edit import disk
from toolsearch.config.edit.document import Document, Drafts, Table, revert, without_empty
from toolsearch.config.edit.entries import SERVERS, config_files, entries, keys_of
from toolsearch.config.extends import EXTENDS
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.install import proxy_config
from toolsearch.install.client_files import Places, ServerTable, list_at, value_at
from toolsearch.install.client_rules import Effect
from toolsearch.install.clients.base import PROXY, Client
from toolsearch.install.clients.claude_files import OFF_LIST
from toolsearch.install.dialect import Unmovable
from toolsearch.install.journal import InstalledScope, Journal, MovedServer, ProxyEntry
from toolsearch.install.move import tracked
from toolsearch.install.registration import split_options
from toolsearch.install.rules.routes import without_rule
from toolsearch.install.scopes import (
    ClientServer,
    project_scope,
    proxy_arguments,
    servers_in,
    user_scope,
)

_LAUNCH = {"command", "url", "args", "env", "headers"}
_MAX_STAYING = 2
"""Each costs a comparison of the whole file with every backup."""


@dataclass(frozen=True)
class StagedUninstall:
    """Every file that an uninstall will write, and the journal afterwards, edited in memory."""

    journal: Journal
    client_files: tuple[Document, ...]
    configs: tuple[Document, ...]
    to_delete: frozenset[Path]
    """Files that `install` made, and that have nothing else in them."""
    returned: tuple[MovedServer, ...]
    notes: tuple[str, ...]
    private: frozenset[Path] = frozenset()
    """Files that get a secret which they did not have before."""


def has_only_wrappers(client: Client) -> bool:
    """If so, a proxy among its servers was registered by hand, and is not ours to take out."""
    journal = Journal.load(client.name)
    return bool(journal.wrapped) and not journal.scopes


def stage(
    client: Client, places: Places, scope: str | None, *, tracked: bool = False
) -> StagedUninstall | None:
    """Writes nothing. None where the proxy is not installed."""
    journal = Journal.load(client.name, places.folder)
    chosen = [
        installed
        for installed in (*journal.scopes, *_without_journal(client, places, journal))
        if scope is None
        or (installed.project is None if scope == "user" else installed.project in places.repo_dirs)
    ]
    if not chosen:
        return None
    uninstaller = Uninstaller(client, places, Drafts(), Drafts())
    for away in [s for s in chosen if s.is_in_project and s.project and not s.project.exists()]:
        # The project may be on a disk that is not mounted, so the journal keeps it.
        chosen.remove(away)
        uninstaller.notes.append(
            f"{away.project} is not there, so it is left for later. If you have moved it, run "
            "this in its new folder."
        )
    left = tuple(installed for installed in journal.scopes if installed not in chosen)
    for installed in chosen:
        uninstaller.undo(installed, was_emptied=journal.was_emptied(installed))
    undone = {s.configs[-1]: s for s in (*journal.undone, *chosen) if s.is_in_project}
    for installed in left:  # A copy of a project shares its config with the original.
        if installed.project:
            uninstaller.configs.pop(installed.configs[-1], None)
            if not journal.was_emptied(installed):
                undone.pop(installed.configs[-1], None)
    for rule in () if left else reversed(journal.rules):  # A proxy that is left needs these.
        uninstaller.files[rule.path] = without_rule(uninstaller.files[rule.path], rule)
    for path in () if tracked else uninstaller.needing_consent:
        disk.require_untracked(path)
    # The file with the proxy goes last: until then, the proxy has the servers.
    last = {proxy.table.path for installed in chosen for proxy in installed.proxies}
    drafts = sorted(uninstaller.files.changed(), key=lambda document: document.path in last)
    files = tuple(
        uninstaller.amend(in_original_layout(document, journal, _meaning)) for document in drafts
    )
    configs = uninstaller.configs.changed()
    made = {backup.path for backup in journal.backups if backup.before is None}
    own = {installed.configs[-1] for installed in chosen if installed.project}
    to_delete = {file.path for file in files if file.path in made and not file.text}
    to_delete |= {c.path for c in configs if c.path in own and not without_empty(c.data)}
    for document in (*files, *configs):
        disk.require_writable(document.path)
    return StagedUninstall(
        structs.replace(
            journal, scopes=left, rules=journal.rules if left else (), undone=(*undone.values(),)
        ),
        files,
        configs,
        frozenset(to_delete),
        tuple(uninstaller.returned),
        (*uninstaller.notes, *_rules_naming_proxy(client, places, journal)),
        frozenset(uninstaller.private),
    )


def apply(staged: StagedUninstall) -> None:
    """Call it inside `edit_lock`, with an undoing that was staged there."""
    for document in (*staged.client_files, *staged.configs):
        if document.path in staged.to_delete:
            disk.delete(document.path)
        else:
            disk.save(document, private=document.path in staged.private)
    staged.journal.save()


class Uninstaller:
    """Collects the edits that give each scope's servers back."""

    def __init__(self, client: Client, places: Places, files: Drafts, configs: Drafts) -> None:
        self.client, self.places = client, places
        self.files, self.configs = files, configs
        self.returned: list[MovedServer] = []
        self.notes: list[str] = []
        self.private: set[Path] = set()
        self.needing_consent: set[Path] = set()
        """Files that get a secret, so git must not track them unless the user says so."""
        self._edited: list[tuple[MovedServer, Table]] = []

    def undo(self, installed: InstalledScope, *, was_emptied: bool) -> None:
        config = Document.read(installed.configs[-1])
        for proxy in installed.proxies:
            file, keys = self.files[proxy.table.path], (*proxy.table.keys, PROXY)
            if proxy_arguments(file.table(proxy.table.keys).get(PROXY)) is not None:
                replaced = proxy.replaced
                self.files[file.path] = file.put(keys, replaced) if replaced else file.drop(keys)
        servers = [*installed.servers, *self._unrecorded(installed, config)]
        for server in servers:
            # Where a name was moved twice, the later server is the one that the user wants.
            newest = [s for s in servers if (s.name, s.table) == (server.name, server.table)][-1]
            self.give_back(installed, server, is_newest=server is newest, was_emptied=was_emptied)
        left = entries(self.configs[config.path])
        for_all = [
            name for name, entry in left.items() if proxy_config.serves(entry, self.client.name)
        ]
        if added := [name for name in for_all if name not in {s.our_name for s in servers}]:
            self.notes.append(f"{', '.join(added)}: never in the client, so only in {config.path}.")

    def amend(self, file: Document) -> Document:
        """Made last, on the entries as the user wrote them, so that layout and comments stay."""
        for server, native in self._edited:
            if server.table.path == file.path:
                keys = (*server.table.keys, server.name)
                try:
                    file = file.amend(keys, native)
                except ToolsearchError:
                    file = file.put(keys, native)
        return file

    def _unrecorded(self, installed: InstalledScope, config: Document) -> list[MovedServer]:
        """Entries that are this client's though the journal lacks them, as after a renaming."""
        recorded, found = {server.our_name for server in installed.servers}, []
        for name, entry in entries(config).items():
            is_ours = self.client.name in list_at(entry, proxy_config.CLIENTS_KEY)
            if name in recorded or not (installed.proxies and (installed.project or is_ours)):
                continue
            server = MovedServer(name, installed.proxies[-1].table, {}, "", name, {})
            file = Path(str(value_at(entry, EXTENDS, "file")))
            if value_at(entry, EXTENDS) is None:
                found.append(server)
            elif switch := tracked.off_list(self.client, self.places, file.parent):
                table, known_as = ServerTable(file, (SERVERS,)), value_at(entry, EXTENDS, "server")
                server = structs.replace(server, name=str(known_as), table=table, switch=switch)
                found += [server] * (file.parent == installed.project)
        return found

    def _switch_on(self, installed: InstalledScope, server: MovedServer, current: Table) -> None:
        """The tracked file has the server still, and takes no edit."""
        config, now = self.configs[installed.configs[-1]], proxy_config.normalized(current)
        if now.pop("disabled", None):
            self.notes.append(f"{server.name} was disabled, so it stays switched off.")
        elif switch := server.switch:
            file = self.files[switch.path]
            self.files[file.path] = tracked.switched(file, switch, server.name, on=True)
            self.returned.append(server)
        if lost := [key for key in now if key != EXTENDS and now[key] != server.entry.get(key)]:
            self.notes.append(
                f"{server.our_name} is kept in {config.path}: {self.client.title} cannot take its "
                f"{', '.join(lost)}."
            )
        else:
            self.configs[config.path] = config.drop(keys_of(config, server.our_name))

    def give_back(
        self,
        installed: InstalledScope,
        server: MovedServer,
        *,
        is_newest: bool = True,
        was_emptied: bool = False,
    ) -> None:
        config = self.configs[installed.configs[-1]]
        # As it is on disk, since a copy of this project may have been undone before it.
        stored = Document.read(config.path)
        # A config that is gone altogether was lost, not edited.
        is_whole = stored.original and not was_emptied
        current = entries(stored).get(server.our_name, None if is_whole else server.entry)
        if server.switch and current is not None:
            self._switch_on(installed, server, current)
            return
        if server.switch:
            self.notes.append(f"{server.name} was removed from the config, so it stays off.")
            return
        file = self.files[server.table.path]
        present = file.table(server.table.keys).get(server.name)
        if current is None:
            if present is None and is_newest:
                self.notes.append(f"{server.name} was removed from the config, so it stays away.")
            return
        moved, now = proxy_config.normalized(server.entry), proxy_config.normalized(current)
        native, lost = with_edits(self.client, server.native, moved, now)
        why_kept = f"{self.client.title} cannot take its {', '.join(lost)}" if lost else ""
        if not is_newest or present not in (None, native):
            why_kept = f"{self.client.title} has another server of that name now"
        elif present is None and native:
            keys = (*server.table.keys, server.name)
            self.files[file.path] = _put(file, keys, server.native or native, server.text)
            self._edited.append((server, native))
            self.returned.append(server)
            secrets = proxy_config.possible_secrets(native)
            if new_secrets := secrets - proxy_config.possible_secrets(server.native):
                self.private.add(file.path)
            if new_secrets or (secrets and not server.tracked):
                self.needing_consent.add(file.path)
        if why_kept:
            self.notes.append(f"{server.our_name} is kept in {config.path}: {why_kept}.")
        if installed.project and not why_kept:
            config = config.drop(keys_of(config, server.our_name))
        else:
            config = proxy_config.release(
                config, server.our_name, self.client.name, keep=bool(why_kept)
            )
        self.configs[config.path] = config


def _rules_naming_proxy(client: Client, places: Places, journal: Journal) -> list[str]:
    """Rules that were written for the proxy's names, which the servers will not answer to."""
    try:
        rules = client.rules_here(places)
    except (ToolsearchError, OSError) as problem:
        return [f"Rules that name the proxy were not looked for: {problem}"]
    copies = (CALL_DESTRUCTIVE_TOOL, CALL_READ_ONLY_TOOL) if journal.rules else ()
    lines = (
        f"The {rule} names the proxy. Write it again for the server's own name."
        for rule in rules
        if PROXY in rule.text and rule.effect not in (Effect.GRANT, Effect.OFF)
        if not any(route in rule.text for route in copies)
    )
    return list(dict.fromkeys(lines))


def _put(file: Document, keys: tuple[str, ...], native: Table, text: str) -> Document:
    try:
        return file.put(keys, native, text)
    except ToolsearchError:
        return file.put(keys, native)  # The old text no longer fits where it would stand.


def in_original_layout(
    document: Document, journal: Journal, meaning: Callable[[Table], Table] = without_empty
) -> Document:
    """The same settings in the user's own layout, where the backups can still give that."""
    wanted = meaning(document.data)
    on_disk = Document.read(document.path).text
    backups = [backup for backup in reversed(journal.backups) if backup.path == document.path]
    # The latest installs may be another scope's, which stay.
    for staying in range(min(len(backups), _MAX_STAYING + 1)):
        text = on_disk
        for backup in backups[staying:]:
            try:
                earlier = revert(text, journal.copy(backup.before), journal.copy(backup.after))
                if earlier is not None:
                    candidate, text = document.with_text(earlier), earlier
                    if meaning(candidate.data) == wanted:
                        return candidate
            except (OSError, ConfigError):
                continue
    return document


def _meaning(data: Any) -> Any:
    """For comparing: an empty list of servers that are switched off says the same as none."""
    if not isinstance(data, dict):
        return data
    kept = {key: value for key, value in data.items() if (key, value) != (OFF_LIST, [])}
    return {k: inner for k, value in kept.items() if (inner := _meaning(value)) not in ({}, None)}


def _without_journal(client: Client, places: Places, journal: Journal) -> Iterator[InstalledScope]:
    """What the registration itself says, where the journal is lost or there never was one."""
    scopes = [] if journal.scopes else [user_scope(client, places)]
    scopes += [
        project_scope(client, places, at) for at in places.repo_dirs if not journal.scope(at)
    ]
    for scope in scopes:
        found: list[ClientServer] = []
        with suppress(*[ConfigError] * bool(scope.project)):
            found += (s for s in servers_in(scope.tables) if s.name == PROXY and s.is_proxy)
        if found:
            configs = config_files([*map(Path, split_options(found[-1].native)[0]["--config"])])
            # A teammate's entry names a config that this machine does not have.
            is_ours = proxy_config.is_project_config(configs[-1], client.name)
            if not scope.project or (is_ours and configs[-1].exists()):
                proxies = tuple(ProxyEntry(server.table) for server in found)
                yield InstalledScope(scope.project, configs, "", proxies)


def with_edits(client: Client, native: Table, moved: Table, now: Table) -> tuple[Table, list[str]]:
    """`native` with the change from `moved` to `now`, and the keys that the client cannot take.

    Only what changed is written anew, so keys that the proxy never had stay as they were.
    """
    edited = [key for key in moved | now if moved.get(key) != now.get(key)]
    if not edited:
        return native, []

    def render(entry: Table) -> Table | None:
        try:
            return client.render(entry, native)
        except Unmovable:
            return None

    # A pattern that was migrated from a rule may have no native form.
    base = {key: value for key, value in moved.items() if render({key: value}) is not None}
    wanted = {key: value for key, value in base.items() if key in now}
    lost = []
    for key in sorted(now.keys() & edited, key=lambda key: (key != "command", key)):
        if render(wanted | {key: now[key]}) is None:
            lost.append(key)
        else:
            wanted[key] = now[key]
    old, new = (render(base) if moved else None) or {}, render(wanted) or {}
    for key in edited:
        without = {other: value for other, value in wanted.items() if other != key}
        if key in wanted and key not in (*lost, "type") and render(without) == new:
            lost.append(key)
    if _LAUNCH.intersection(lost):
        return native, edited  # Half of a new way to start it would be worse than the old one.
    changes = {key: new.get(key) for key in old | new if old.get(key) != new.get(key)}
    return {key: value for key, value in (native | changes).items() if value is not None}, lost
