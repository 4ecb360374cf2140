"""What `install` did to one client, for undoing it. `docs/reference/clients.md` has the format."""

import json
import os
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from toolsearch.config.edit import disk
from toolsearch.config.edit.document import Document, Table
from toolsearch.config.environment import PROCESS
from toolsearch.config.text import decode
from toolsearch.errors import ToolsearchError
from toolsearch.install.client_files import ServerTable

VERSION = 1


@dataclass(frozen=True)
class MovedServer:
    """A server that left the client: its native entry, and the entry that it became."""

    name: str
    table: ServerTable
    native: Table = field(repr=False)
    text: str = field(repr=False)
    """The native entry as it was written, comments and all."""
    our_name: str
    entry: Table = field(repr=False)
    tracked: bool = False
    """Whether git tracked its file then, so that the user gave `--tracked`."""


@dataclass(frozen=True)
class CopiedRule:
    """A rule on `call_tool` that `install` wrote again for another of the proxy's call tools."""

    path: Path
    keys: tuple[str, ...]
    value: Any = field(repr=False)
    in_list: bool
    """Whether `value` is one item of the list at `keys`."""


@dataclass(frozen=True)
class ProxyEntry:
    """Where the proxy is registered, and any hand-written registration that it replaced."""

    table: ServerTable
    replaced: Table | None = field(default=None, repr=False)


@dataclass(frozen=True)
class InstalledScope:
    """What `install` did in the user's scope, or in one project's."""

    project: Path | None
    configs: tuple[Path, ...]
    """What its proxy serves. Its own servers went into the last."""
    index: str
    proxies: tuple[ProxyEntry, ...] = ()
    servers: tuple[MovedServer, ...] = ()


@dataclass(frozen=True)
class Backup:
    """Copies of one client file, from before and after an install."""

    path: Path
    before: str | None
    """The name of a copy in the backups folder; None where there was no file."""
    after: str


@dataclass(frozen=True)
class Journal:
    """One client's installs. The stored keys are the field names, with `site` for `table`."""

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
            backups = (Backup(Path(b["path"]), b["before"], b["after"]) for b in data["backups"])
            wrapped = tuple(project and Path(project) for project in data.get("wrapped", ()))
            rules = tuple(
                CopiedRule(Path(r["path"]), tuple(r["keys"]), r["value"], r["in_list"])
                for r in data.get("rules", ())
            )
            scopes = tuple(map(_installed, data["scopes"]))
            return cls(client, scopes, tuple(backups), wrapped, rules)
        except (ValueError, KeyError, TypeError) as error:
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
            text = json.dumps(
                {"version": VERSION, **asdict(self, dict_factory=_stored)}, indent=2, default=str
            )
            disk.write(self.path, text.encode(), private=True)
            return
        self.path.unlink(missing_ok=True)
        for backup in self.backups:
            (self.backup_folder / backup.after).unlink(missing_ok=True)


def _stored(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {"site" if name == "table" else name: value for name, value in fields}


def _installed(data: Any) -> InstalledScope:
    return InstalledScope(
        project=Path(data["project"]) if data["project"] else None,
        configs=tuple(map(Path, data["configs"])),
        index=data["index"],
        proxies=tuple(ProxyEntry(_table(p), p["replaced"]) for p in data["proxies"]),
        servers=tuple(map(_moved, data["servers"])),
    )


def _moved(data: Any) -> MovedServer:
    rest = (data[key] for key in ("native", "text", "our_name", "entry"))
    server = MovedServer(data["name"], _table(data), *rest)
    return replace(server, tracked=data.get("tracked", False))


def _table(holder: Any) -> ServerTable:
    return ServerTable(Path(holder["site"]["path"]), tuple(holder["site"]["keys"]))
