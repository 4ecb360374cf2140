"""What `install` did to one client, for undoing it. `docs/reference/clients.md` has the format."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import convert, field, to_builtins
from msgspec.structs import replace

from toolsearch.config.edit import disk
from toolsearch.config.edit.document import Document, Table
from toolsearch.config.environment import PROCESS
from toolsearch.config.record import Record
from toolsearch.config.text import decode
from toolsearch.errors import ToolsearchError
from toolsearch.install.client_files import ServerTable, list_at, read_settings, value_at

VERSION = 1
_PROXY = "toolsearch"
_SAME_WRITE_SECONDS = 2
"""A file and its backup are written within this time of each other."""


class MovedServer(Record, frozen=True):
    """A server that left the client: its native entry, and the entry that it became."""

    secret_fields = ("native", "text", "entry")
    name: str
    table: ServerTable = field(name="site")
    native: Table
    text: str
    """The native entry as it was written, comments and all."""
    our_name: str
    entry: Table
    tracked: bool = False
    """Whether git tracked its file then, so that the user gave `--tracked`."""
    switch: ServerTable | None = None
    """For a server that is still in its tracked file: the client's list that switches it off."""

    @property
    def is_switched_off(self) -> bool:
        off = self.switch and list_at(read_settings(self.switch.path), *self.switch.keys)
        return self.name in (off or ())


class CopiedRule(Record, frozen=True):
    """A rule on `call_tool` that `install` wrote again for another of the proxy's call tools."""

    secret_fields = ("value",)
    path: Path
    keys: tuple[str, ...]
    value: Any
    in_list: bool
    """Whether `value` is one item of the list at `keys`."""


class ProxyEntry(Record, frozen=True):
    """Where the proxy is registered, and any hand-written registration that it replaced."""

    secret_fields = ("replaced",)
    table: ServerTable = field(name="site")
    replaced: Table | None = None


class InstalledScope(Record, frozen=True):
    """What `install` did in the user's scope, or in one project's."""

    project: Path | None
    configs: tuple[Path, ...]
    """What its proxy serves. Its own servers went into the last."""
    index: str
    proxies: tuple[ProxyEntry, ...] = ()
    servers: tuple[MovedServer, ...] = ()
    inode: int | None = None
    """That of the project's folder, which tells it from a later folder with the same path."""

    @property
    def edited_files(self) -> set[Path]:
        """The client's files that `uninstall` will write."""
        tables = [server.switch or server.table for server in self.servers]
        return {table.path for table in (*tables, *(proxy.table for proxy in self.proxies))}

    @property
    def is_in_project(self) -> bool:
        """Whether any of those goes along when the project's folder is renamed or copied."""
        return any(self.project in path.parents for path in self.edited_files)


class Backup(Record, frozen=True):
    """Copies of one client file, from before and after an install."""

    path: Path
    before: str | None
    """The name of a copy in the backups folder; None where there was no file."""
    after: str


class Journal(Record, frozen=True):
    """The record of one client's installs. Its fields are the keys of the stored file."""

    client: str
    scopes: tuple[InstalledScope, ...] = ()
    backups: tuple[Backup, ...] = ()
    wrapped: tuple[Path | None, ...] = ()
    """The scopes that `--keep-names` has edited, by their project; None is the user's."""
    rules: tuple[CopiedRule, ...] = ()
    undone: tuple[InstalledScope, ...] = ()
    """Projects that `uninstall` has restored. A copy of one may still need its servers back."""

    @classmethod
    def load(cls, client: str, folder: Path | None = None) -> "Journal":
        """A project that was renamed or copied to `folder`, or above it, counts as installed there.

        The default is the working folder. Nothing is written until the journal is saved.
        """
        return _relocated(cls._read(client), folder)

    @classmethod
    def _read(cls, client: str) -> "Journal":
        path = cls(client).path
        if not path.exists():
            return cls(client)
        try:
            data = json.loads(path.read_bytes())
            if data["version"] > VERSION:
                raise ToolsearchError(f"{path}: a newer toolsearch wrote it. Upgrade this one.")
            stored = data | {"client": client, "scopes": data["scopes"]}
            return convert(stored, cls, dec_hook=lambda _, text: Path(text))
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise ToolsearchError(
                f"{path}: is damaged ({error}). Move it away; `toolsearch uninstall {client}` "
                "then rebuilds the servers from the config."
            ) from None

    @property
    def path(self) -> Path:
        return PROCESS.state_dir / "installs" / self.client / "journal.json"

    @property
    def backup_folder(self) -> Path:
        return self.path.parent / "backups"

    def scope(self, project: Path | None) -> InstalledScope | None:
        return next((scope for scope in self.scopes if scope.project == project), None)

    def with_scope(self, scope: InstalledScope) -> "Journal":
        others = [other for other in self.scopes if other.project != scope.project]
        return replace(self, scopes=(*others, scope))

    def was_emptied(self, scope: InstalledScope) -> bool:
        """Whether it is a copy whose original was restored, which took servers from the config."""
        return any(other.configs[-1] == scope.configs[-1] for other in self.undone)

    def following(self, table: ServerTable, name: str) -> MovedServer | None:
        """The record of a server in a tracked file, if the proxy runs it in the client's place."""
        servers = (server for scope in self.scopes for server in scope.servers)
        found = (s for s in servers if (s.table, s.name) == (table, name) and s.is_switched_off)
        return next(found, None)

    def with_backup(self, document: Document) -> "Journal":
        """Copies the file as it was read, and as it is about to be written."""
        for folder in (self.path.parent, self.backup_folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{os.urandom(3).hex()}"
        before, after = (f"{stamp}-{when}-{document.path.name}" for when in ("before", "after"))
        if document.original is not None:
            disk.write(self.backup_folder / before, document.original)
        disk.write(self.backup_folder / after, document.encode())
        backup = Backup(document.path, None if document.original is None else before, after)
        return replace(self, backups=(*self.backups, backup))

    def copy(self, name: str | None) -> str:
        """The text of a backup. Raises `OSError` or `ConfigError` where it has been spoilt."""
        return decode((self.backup_folder / name).read_bytes(), Path(name)) if name else ""

    def save(self) -> None:
        """Once nothing is installed, only the user's own files and the undone projects are kept."""
        journal = self
        if not (self.scopes or self.wrapped):
            needed = {
                path for s in self.undone for path in s.edited_files if s.project in path.parents
            }
            journal = replace(self, backups=tuple(b for b in self.backups if b.path in needed))
        if self.scopes or self.wrapped or self.undone:
            text = json.dumps({"version": VERSION, **to_builtins(journal, enc_hook=str)}, indent=2)
            disk.write(self.path, text.encode(), private=True)
        else:
            disk.delete(self.path)
        for name in {b.after for b in self.backups} - {b.after for b in journal.backups}:
            disk.delete(self.backup_folder / name)


def _relocated(journal: Journal, folder: Path | None) -> Journal:
    read = cache(_readable)
    for scope in journal.scopes:
        if scope.project and scope.inode and inode_of(scope.project) not in (None, scope.inode):
            away = Path(f"{scope.project} (earlier folder {scope.inode})")
            journal = _Relocation(journal, away, read).set_aside(scope, scope.project)
    with contextlib.suppress(OSError):
        folder = folder or Path.cwd()
        for above in (folder, *folder.parents):
            journal = _Relocation(journal, above, read).apply()
    return journal


def inode_of(folder: Path | None) -> int | None:
    with contextlib.suppress(OSError):
        return folder.stat().st_ino if folder else None
    return None


def _readable(path: Path) -> Table:
    try:
        return read_settings(path)
    except ToolsearchError:
        return {}


class _Relocation:
    """Finds the installed project that a folder was renamed from, or is a copy of."""

    def __init__(self, journal: Journal, folder: Path, read: Callable[[Path], Table]) -> None:
        self._journal, self._folder, self._read = journal, folder, read

    def apply(self) -> Journal:
        journal, own = self._journal, self._journal.scope(self._folder)
        if own and self._has_proxy(own, self._folder):
            return journal
        for scope in (*journal.scopes, *reversed(journal.undone)):
            if scope.project and self._has_proxy(scope, self._folder):
                return self._with_scope(scope, scope.project)
        for scope in () if own else journal.scopes:
            if scope.project and self._has_written_file(scope.project, scope.edited_files):
                return self._with_scope(scope, scope.project)
        for old in () if self._folder in journal.wrapped else filter(None, journal.wrapped):
            if self._has_written_file(old, {backup.path for backup in journal.backups}):
                # The old path stays on record, since the client may keep entries under it.
                journal = self._with_files(old, is_copy=old.exists())
                return replace(journal, wrapped=(*journal.wrapped, self._folder))
        return journal

    def set_aside(self, scope: InstalledScope, old: Path) -> Journal:
        """Another folder has the project's path, so the project gets one that does not exist."""
        if not scope.is_in_project or self._has_proxy(scope, old):
            return self._journal
        away = self._folder
        proxies = [replace(p, table=_rebased_table(p.table, old, away)) for p in scope.proxies]
        servers = [replace(s, table=_rebased_table(s.table, old, away)) for s in scope.servers]
        journal = self._with_files(old, is_copy=False)
        journal = replace(journal, scopes=tuple(s for s in journal.scopes if s is not scope))
        return journal.with_scope(
            replace(scope, project=away, proxies=tuple(proxies), servers=tuple(servers))
        )

    def _has_proxy(self, scope: InstalledScope, folder: Path) -> bool:
        return any(self._registers(scope, proxy.table, folder) for proxy in scope.proxies)

    def _registers(self, scope: InstalledScope, table: ServerTable, folder: Path) -> bool:
        """Whether that table, as `folder` has it, starts a proxy on the scope's own config."""
        there = _rebased_table(table, scope.project or folder, folder)
        entry = value_at(self._read(there.path), *there.keys, _PROXY)
        is_its_own = there != table or folder == scope.project
        return is_its_own and json.dumps(str(scope.configs[-1])) in json.dumps(entry, default=str)

    def _has_written_file(self, old: Path, among: set[Path]) -> bool:
        """Whether a file has the bytes and the time that `install` gave the old project's."""
        for backup in (
            b for b in self._journal.backups if old in b.path.parents and b.path in among
        ):
            file = _rebased(backup.path, old, self._folder)
            copy = self._journal.backup_folder / backup.after
            with contextlib.suppress(OSError):
                apart = abs(file.stat().st_mtime - copy.stat().st_mtime)
                if apart < _SAME_WRITE_SECONDS and file.read_bytes() == copy.read_bytes():
                    return True
        return False

    def _with_scope(self, scope: InstalledScope, old: Path) -> Journal:
        """What the client keeps under the old path does not go along, so its record stays there."""
        new = self._folder
        is_copy = scope not in self._journal.scopes or (
            old.exists() and self._has_proxy(scope, old)
        )
        proxies = []
        for proxy in scope.proxies:
            if self._registers(scope, proxy.table, new):
                proxies.append(replace(proxy, table=_rebased_table(proxy.table, old, new)))
            elif not (is_copy or old in proxy.table.path.parents):
                proxies.append(proxy)
        servers = []
        for server in scope.servers:
            switch = server.switch and _rebased_table(server.switch, old, new)
            moved = replace(server, table=_rebased_table(server.table, old, new), switch=switch)
            if switch is None or moved.is_switched_off:
                servers.append(moved)
            elif not is_copy:
                servers.append(server)
        journal = self._with_files(old, is_copy=is_copy)
        # A project that had this path has gone elsewhere, and is found from there.
        displaced = [other for other in journal.scopes if other.project == new]
        left = tuple(other for other in journal.scopes if is_copy or other is not scope)
        journal = replace(journal, scopes=left, undone=(*journal.undone, *displaced))
        scope = replace(scope, project=new, inode=inode_of(new))
        return journal.with_scope(replace(scope, proxies=tuple(proxies), servers=tuple(servers)))

    def _with_files(self, old: Path, *, is_copy: bool) -> Journal:
        def along(records: tuple[Any, ...]) -> tuple[Any, ...]:
            moved = [replace(r, path=_rebased(r.path, old, self._folder)) for r in records]
            if not is_copy:
                return tuple(moved)
            return (*records, *(record for record in moved if record not in records))

        journal = self._journal
        return replace(journal, backups=along(journal.backups), rules=along(journal.rules))


def _rebased(path: Path, old: Path, new: Path) -> Path:
    return new / path.relative_to(old) if old in path.parents else path


def _rebased_table(table: ServerTable, old: Path, new: Path) -> ServerTable:
    """A project's table is in one of its files, or in the user's under the project's path."""
    if old.as_posix() in table.keys:
        keys = tuple(new.as_posix() if key == old.as_posix() else key for key in table.keys)
        return dataclasses.replace(table, keys=keys)
    return dataclasses.replace(table, path=_rebased(table.path, old, new))
