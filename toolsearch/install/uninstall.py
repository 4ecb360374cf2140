"""Gives a client back its servers, with the edits made since on either side.

The client's files are written first, then our config, then the journal, so that a kill leaves a
server in two places and never in none.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.install import ours
from toolsearch.install.carry_back import with_edits
from toolsearch.install.edit import disk
from toolsearch.install.edit.document import Document, Table, without_empty
from toolsearch.install.edit.revert import revert
from toolsearch.install.guards import Effect
from toolsearch.install.install import Drafts
from toolsearch.install.journal import Installed, Journal, Moved, Registered
from toolsearch.install.known.base import PROXY, Client
from toolsearch.install.lenient import items
from toolsearch.install.places import Places
from toolsearch.install.registration import split_options
from toolsearch.install.scopes import proxy_arguments, servers_in


@dataclass(frozen=True)
class Undoing:
    journal: Journal
    """As it will be."""
    client_files: tuple[Document, ...]
    configs: tuple[Document, ...]
    to_delete: frozenset[Path]
    """Files that `install` made, and that have nothing else in them."""
    returned: tuple[Moved, ...]
    notes: tuple[str, ...]


def stage(client: Client, places: Places, scope: str | None) -> Undoing | None:
    """Writes nothing. None where the proxy is not installed."""
    journal = Journal.load(client.name)
    chosen = [
        installed
        for installed in journal.scopes or _without_journal(client, places)
        if scope is None
        or (installed.project is None if scope == "user" else installed.project in places.lineage)
    ]
    if not chosen:
        return None
    undoer = _Undoer(client)
    for installed in list(chosen):
        if installed.project and not installed.project.exists():
            # It may be on a disk that is not mounted, so the journal keeps it.
            chosen.remove(installed)
            undoer.notes.append(f"{installed.project} is not there, so it is left for later.")
        else:
            undoer.undo(installed)
    # The file with the proxy goes last: until then, the proxy has the servers.
    last = {proxy.site.path for installed in chosen for proxy in installed.proxies}
    drafts = sorted(undoer.files.changed(), key=lambda document: document.path in last)
    files = tuple(undoer.amend(_as_it_was(document, journal)) for document in drafts)
    configs = undoer.configs.changed()
    made = {backup.path for backup in journal.backups if backup.before is None}
    own = {installed.configs[-1] for installed in chosen if installed.project}
    to_delete = {file.path for file in files if file.path in made and not file.text}
    to_delete |= {c.path for c in configs if c.path in own and not without_empty(c.data)}
    for document in (*files, *configs):
        disk.require_writable(document.path)
    left = tuple(installed for installed in journal.scopes if installed not in chosen)
    return Undoing(
        replace(journal, scopes=left),
        files,
        configs,
        frozenset(to_delete),
        tuple(undoer.returned),
        (*undoer.notes, *_lapsing(client, places)),
    )


def apply(undoing: Undoing) -> None:
    """Call it inside `ours.editing`, with an undoing that was staged there."""
    for document in (*undoing.client_files, *undoing.configs):
        if document.path in undoing.to_delete:
            document.path.resolve().unlink(missing_ok=True)
        else:
            disk.save(document)
    undoing.journal.save()


class _Undoer:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.files, self.configs = Drafts(), Drafts()
        self.returned: list[Moved] = []
        self.notes: list[str] = []
        self._edited: list[tuple[Moved, Table]] = []

    def undo(self, installed: Installed) -> None:
        config = self.configs[installed.configs[-1]]
        for proxy in installed.proxies:
            file, keys = self.files[proxy.site.path], (*proxy.site.keys, PROXY)
            if proxy_arguments(file.table(proxy.site.keys).get(PROXY)) is not None:
                replaced = proxy.replaced
                self.files[file.path] = file.put(keys, replaced) if replaced else file.drop(keys)
        servers = [*installed.servers, *self._unrecorded(installed, config)]
        for server in servers:
            # Where a name was moved twice, the later server is the one that the user wants.
            newest = [s for s in servers if (s.name, s.site) == (server.name, server.site)][-1]
            self._give_back(installed, server, is_newest=server is newest)
        left = ours.entries(self.configs[config.path])
        for_all = [name for name, entry in left.items() if ours.serves(entry, self.client.name)]
        if added := [name for name in for_all if name not in {s.our_name for s in servers}]:
            self.notes.append(f"{', '.join(added)}: never in the client, so only in {config.path}.")

    def amend(self, file: Document) -> Document:
        """Made last, on the entries as the user wrote them, so that layout and comments stay."""
        for server, native in self._edited:
            if server.site.path == file.path:
                keys = (*server.site.keys, server.name)
                try:
                    file = file.amend(keys, native)
                except ToolsearchError:
                    file = file.put(keys, native)
        return file

    def _unrecorded(self, installed: Installed, config: Document) -> list[Moved]:
        """Entries that are this client's though the journal lacks them, as after a renaming."""
        recorded = {server.our_name for server in installed.servers}
        return [
            Moved(name, installed.proxies[-1].site, {}, "", name, {})
            for name, entry in ours.entries(config).items()
            if name not in recorded
            and (installed.project or self.client.name in items(entry, ours.CLIENTS_KEY))
        ]

    def _give_back(self, installed: Installed, server: Moved, *, is_newest: bool) -> None:
        config, file = self.configs[installed.configs[-1]], self.files[server.site.path]
        present = file.table(server.site.keys).get(server.name)
        # A config that is gone altogether was lost, not edited.
        current = ours.entries(config).get(server.our_name) if config.original else server.entry
        if current is None:
            if present is None and is_newest:
                self.notes.append(f"{server.name} was removed from the config, so it stays away.")
            return
        moved, now = ours.plain(server.entry), ours.plain(current)
        native, lost = with_edits(self.client, server.native, moved, now)
        why_kept = f"{self.client.title} cannot take its {', '.join(lost)}" if lost else ""
        if not is_newest or present not in (None, native):
            why_kept = f"{self.client.title} has another server of that name now"
        elif present is None and native:
            keys = (*server.site.keys, server.name)
            self.files[file.path] = _put(file, keys, server.native or native, server.text)
            self._edited.append((server, native))
            self.returned.append(server)
        if why_kept:
            self.notes.append(f"{server.our_name} is kept in {config.path}: {why_kept}.")
        if installed.project and not why_kept:
            config = config.drop(ours.keys_of(config, server.our_name))
        else:
            config = ours.release(config, server.our_name, self.client.name, keep=bool(why_kept))
        self.configs[config.path] = config


def _lapsing(client: Client, places: Places) -> list[str]:
    """Guards that were written for the proxy's names, which the servers will not answer to."""
    try:
        guards = [*client.user_guards(places, ())]
        guards += [g for at in places.lineage for g in client.project_guards(places, at, ())]
    except (ToolsearchError, OSError) as problem:
        return [f"Rules that name the proxy were not looked for: {problem}"]
    lines = (
        f"The {guard} names the proxy. Write it again for the server's own name."
        for guard in guards
        if PROXY in guard.text and guard.effect not in (Effect.GRANT, Effect.OFF)
    )
    return list(dict.fromkeys(lines))


def _put(file: Document, keys: tuple[str, ...], native: Table, text: str) -> Document:
    try:
        return file.put(keys, native, text)
    except ToolsearchError:
        return file.put(keys, native)  # The old text no longer fits where it would stand.


def _as_it_was(document: Document, journal: Journal) -> Document:
    """The same settings in the user's own layout, where the backups can still give that."""
    wanted = without_empty(document.data)
    text = Document.read(document.path).text
    for backup in reversed([backup for backup in journal.backups if backup.path == document.path]):
        try:
            earlier = revert(text, journal.copy(backup.before), journal.copy(backup.after))
            if earlier is not None:
                candidate, text = document.with_text(earlier), earlier
                if without_empty(candidate.data) == wanted:
                    return candidate
        except (OSError, ConfigError):
            continue
    return document


def _without_journal(client: Client, places: Places) -> Sequence[Installed]:
    """What the registration itself says, where the journal is lost or there never was one."""
    return [
        Installed(None, ours.config_files([*map(Path, named)]), "", (Registered(found.site),))
        for found in servers_in(client.user_sites(places))
        if found.name == PROXY and proxy_arguments(found.native) is not None
        for named in [split_options(found.native)[0]["--config"]]
    ]
