"""The working folder and the variables that a proxy runs with, and the per-user places."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import field

from toolsearch.config.record import Record
from toolsearch.config.system_variables import keyed

PROJECT_CONFIG = "TOOLSEARCH_PROJECT_CONFIG"
"""One more config for `serve`, after those of `--config`."""
SECRET_KEY = "TOOLSEARCH_SECRET_KEY"
"""Encrypts the logins that a service keeps in its index."""
SERVICE_TOKEN = "TOOLSEARCH_TOKEN"
"""A user's bearer token for a service, for `login --service`."""


class Environment(Record, frozen=True):
    """What a config is expanded with, and what its servers inherit.

    The default is the process's own. A proxy inside another program has a copy, so that neither
    that program nor a second proxy can change it.
    """

    secret_fields = ("variables",)

    folder: Path = Path()
    variables: Mapping[str, str] = field(default_factory=lambda: os.environ)
    """By `variable_key`."""

    def with_variables(self, added: Mapping[str, str]) -> "Environment":
        return Environment(self.folder, {**self.variables, **keyed(added)})

    def expand_home(self, text: str) -> str:
        home = self.variables.get("USERPROFILE" if os.name == "nt" else "HOME")
        if home and text[:2] in ("~", "~/", f"~{os.sep}"):
            return home.rstrip("/") + text[1:] or "/"
        return os.path.expanduser(text)

    def path(self, text: str | os.PathLike[str]) -> Path:
        """The absolute form of a path that a user wrote."""
        return (self.folder / self.expand_home(os.fspath(text))).absolute()

    @property
    def default_config(self) -> Path:
        return self._path_in("TOOLSEARCH_CONFIG") or _user_place("config") / "config.json"

    @property
    def default_index(self) -> str:
        """A folder, or a PostgreSQL URL."""
        return self.variables.get("TOOLSEARCH_INDEX") or str(_user_place("data") / "index")

    @property
    def state_dir(self) -> Path:
        """Tokens, backups and logs: what must stay out of an index that may be copied or shared."""
        return self._path_in("TOOLSEARCH_STATE") or _user_place("state")

    @property
    def workspace(self) -> Path:
        """Cursor starts a user's servers outside the project, and names it in this variable."""
        return self._path_in("TOOLSEARCH_WORKSPACE") or self.folder.absolute()

    def _path_in(self, variable: str) -> Path | None:
        value = self.variables.get(variable)
        return self.path(value) if value else None


PROCESS = Environment()
"""The process's own, for the command line."""


def _user_place(kind: str) -> Path:
    import platformdirs  # This import takes 14 ms, and a registered proxy is told its places.

    places = platformdirs.PlatformDirs("toolsearch", appauthor=False)
    return Path(getattr(places, f"user_{kind}_path"))
