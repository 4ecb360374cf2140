"""Finds a client's files, and reads them as the client does: a wrong type counts as missing."""

import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from toolsearch.config.edit.document import Document, Table
from toolsearch.config.environment import Environment
from toolsearch.config.system_variables import keyed
from toolsearch.config.text import blank_comments, read_text
from toolsearch.config.variables import Expander
from toolsearch.errors import ConfigError

SYSTEM = Path(os.environ.get("SYSTEMDRIVE", "C:") + "/" if os.name == "nt" else "/")
"""The root of an administrator's settings. On Windows, `/` would be on the project's drive."""


@dataclass(frozen=True)
class Places:
    """The home folder, working folder and variables from which a client finds its files."""

    home: Path
    folder: Path
    environ: Mapping[str, str] = field(repr=False)
    platform: str = sys.platform
    system: Path = SYSTEM

    @classmethod
    def here(cls, folder: Path) -> "Places":
        return cls(Path.home(), folder.absolute(), os.environ, system=SYSTEM)

    def from_variable(self, variable: str, default: Path) -> Path:
        """A folder that the client lets `variable` move."""
        value = self.environ.get(variable)
        return self.folder / os.path.expanduser(value) if value else default

    @property
    def xdg_config(self) -> Path:
        return self.from_variable("XDG_CONFIG_HOME", self.home / ".config")

    @property
    def app_data(self) -> Path:
        """Where a desktop application keeps its settings."""
        if self.platform == "win32":
            return self.from_variable("APPDATA", self.home / "AppData" / "Roaming")
        if self.platform == "darwin":
            return self.home / "Library" / "Application Support"
        return self.xdg_config

    def managed(self, linux: str, macos: str, windows: str) -> Path:
        """An administrator's folder for one client."""
        return self.system / {"darwin": macos, "win32": windows}.get(self.platform, linux)

    def find(self, template: str) -> list[Path]:
        """The path that a template such as `${X_HOME:-~/.x}/file` means, or those that a `*` fits.

        Besides the user's variables it may have `APP_DATA`; `CONFIG`, which on macOS too is
        `~/.config`; and `SYSTEM`.
        """
        config = self.app_data if self.platform == "win32" else self.xdg_config
        own = {
            "APP_DATA": self.app_data,
            "CONFIG": config,
            "SYSTEM": str(self.system).rstrip("/\\"),
        }
        own |= dict.fromkeys(("HOME", "USERPROFILE"), self.home)
        start, *pattern = re.split(r"/(?=[^/]*\*)", template, maxsplit=1)
        variables = {name: self.environ.get(name, "") for name in re.findall(r"{(\w+)", start)}
        variables |= {name: str(value) for name, value in own.items()}
        environment = Environment(self.folder, keyed(variables))
        path = environment.path(Expander(environment).expand(start))
        return sorted(path.glob(pattern[0])) if pattern else [path]

    @property
    def repo_dirs(self) -> list[Path]:
        """The folders of the project, nearest first, up to the root of its repository."""
        chain = [self.folder, *self.folder.parents]
        # A repository of dotfiles does not make the home folder a project.
        chain = chain[: chain.index(self.home)] if self.home in chain[1:] else chain
        roots = [at for at, folder in enumerate(chain) if os.path.lexists(folder / ".git")]
        return chain[: roots[0] + 1 if roots else 1]


@dataclass(frozen=True)
class ServerTable:
    """One table of servers in one file."""

    path: Path
    keys: tuple[str, ...]


def read_settings(path: Path) -> Table:
    """Empty for a missing file. One that cannot be parsed raises, since it may hold a rule."""
    try:
        return Document.read(path).data
    except ConfigError as problem:
        try:
            # Of a key that stands twice, clients take the last.
            data = json.loads(blank_comments(read_text(path)))
        except (ValueError, RecursionError):
            raise problem from None
        if not isinstance(data, dict):
            raise
        return data


def value_at(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def list_at(data: Any, *keys: str) -> list[Any]:
    """The list at `keys`. A lone string is a list of one."""
    found = value_at(data, *keys)
    return found if isinstance(found, list) else [found] if isinstance(found, str) else []


def pairs_at(data: Any, *keys: str) -> list[tuple[str, Any]]:
    found = value_at(data, *keys)
    return list(found.items()) if isinstance(found, dict) else []
