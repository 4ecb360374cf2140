"""What a wrapper's command line says."""

import os


class Launch:
    """One wrapped server, and where its listings and its log are kept."""

    def __init__(
        self,
        name: str,
        words: list[str],
        env: dict[str, str],
        folder: str,
        *,
        has_cwd: bool,
        index: str | None,
        state: str | None = None,
        is_shared: bool = False,
    ) -> None:
        """`env` has the variables that configure the server. `has_cwd` says that `folder` does."""
        self.name, self.words, self.env = name, words, env
        self.folder, self.has_cwd, self.is_shared = folder, has_cwd, is_shared
        self._index, self._state = index, state

    @property
    def state(self) -> str:
        named = os.environ.get("TOOLSEARCH_STATE") or self._state
        return os.path.expanduser(named or _user_place("state"))

    @property
    def listings(self) -> str:
        """A folder in the index, or in the state folder where the index is a database's URL."""
        index = self._index or os.environ.get("TOOLSEARCH_INDEX")
        index = index or os.path.join(_user_place("data"), "index")
        return os.path.join(self.state if "://" in index else os.path.expanduser(index), "wrapped")


def _user_place(kind: str) -> str:
    import platformdirs  # `install` names the index, so an idle relay does without this.

    return str(getattr(platformdirs.PlatformDirs("toolsearch", False), f"user_{kind}_dir"))
