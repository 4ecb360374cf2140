"""What `install` did to one client, for undoing it. `docs/reference/clients.md` has the format."""

import json
import os
from datetime import UTC, datetime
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
from toolsearch.install.client_files import ServerTable

VERSION = 1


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

    @classmethod
    def load(cls, client: str) -> "Journal":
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
        """Once nothing is installed, only the copies of the user's own files are left."""
        if self.scopes or self.wrapped:
            text = json.dumps({"version": VERSION, **to_builtins(self, enc_hook=str)}, indent=2)
            disk.write(self.path, text.encode(), private=True)
            return
        self.path.unlink(missing_ok=True)
        for backup in self.backups:
            (self.backup_folder / backup.after).unlink(missing_ok=True)
