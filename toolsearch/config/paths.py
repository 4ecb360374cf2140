"""The per-user places, and the variables that move them."""

import os
from pathlib import Path

_APP = "toolsearch"


def default_config() -> Path:
    return _from_environment("TOOLSEARCH_CONFIG") or _user_place("config") / "config.json"


def default_index() -> str:
    """A folder, or a PostgreSQL URL."""
    return os.environ.get("TOOLSEARCH_INDEX") or str(_user_place("data") / "index")


def state_dir() -> Path:
    """Tokens, backups and logs: what must stay out of an index that may be copied or shared."""
    return _from_environment("TOOLSEARCH_STATE") or _user_place("state")


def _from_environment(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser() if value else None


def _user_place(kind: str) -> Path:
    import platformdirs

    place: Path = getattr(platformdirs.PlatformDirs(_APP, appauthor=False), f"user_{kind}_path")
    return place
