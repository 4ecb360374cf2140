"""Where clients keep things on this system."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

SYSTEM = Path("/")
"""The root under which an administrator's settings are."""


@dataclass(frozen=True)
class Places:
    home: Path
    folder: Path
    """The working folder."""
    environ: Mapping[str, str] = field(repr=False)
    platform: str = sys.platform
    system: Path = SYSTEM

    @classmethod
    def here(cls, folder: Path) -> "Places":
        return cls(Path.home(), folder.absolute(), os.environ, system=SYSTEM)

    def movable(self, variable: str, default: Path) -> Path:
        """A folder that the client lets `variable` move."""
        value = self.environ.get(variable)
        return self.folder / os.path.expanduser(value) if value else default

    @property
    def xdg_config(self) -> Path:
        return self.movable("XDG_CONFIG_HOME", self.home / ".config")

    @property
    def app_data(self) -> Path:
        """Where a desktop application keeps its settings."""
        if self.platform == "win32":
            return self.movable("APPDATA", self.home / "AppData" / "Roaming")
        if self.platform == "darwin":
            return self.home / "Library" / "Application Support"
        return self.xdg_config

    def managed(self, linux: str, macos: str, windows: str) -> Path:
        """An administrator's folder for one client."""
        return self.system / {"darwin": macos, "win32": windows}.get(self.platform, linux)

    @property
    def lineage(self) -> list[Path]:
        """The folders of the project, nearest first, up to the root of its repository."""
        chain = [self.folder, *self.folder.parents]
        # A repository of dotfiles does not make the home folder a project.
        chain = chain[: chain.index(self.home)] if self.home in chain[1:] else chain
        roots = [at for at, folder in enumerate(chain) if os.path.lexists(folder / ".git")]
        return chain[: roots[0] + 1 if roots else 1]


@dataclass(frozen=True)
class Site:
    """One object of servers in one file."""

    path: Path
    keys: tuple[str, ...]
