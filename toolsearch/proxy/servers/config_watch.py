"""Notices edits to the config, its env files and the skills."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from toolsearch.config.load import reload_config
from toolsearch.config.settings import Config
from toolsearch.config.text import read_text
from toolsearch.errors import ConfigError
from toolsearch.skills.library import skill_files

_CLOCK_SECONDS = 2
_log = logging.getLogger(__name__)


class ConfigWatch:
    """Polls the files that a config was read from. It blocks, so it is for a thread."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._extra: tuple[Path, ...] = ()
        self._seen = self._applied = self._stamps()
        # A file's clock may be coarser than ours, so a file that was written lately is read again.
        if _last_written([*config.files, *config.env_files]) > config.read_at - _CLOCK_SECONDS:
            self._applied = []

    def edited(self) -> Config | None:
        """The new config, once an edit has come to rest. A broken one is only logged."""
        before, self._seen = self._seen, self._stamps()
        if self._seen != before or self._seen == self._applied:
            return None
        self._applied, old = self._seen, self._config
        try:
            for file in old.files:
                if not read_text(file).strip():
                    raise ConfigError(f"{file}: the file is empty.")
            new = reload_config(old)
            self._extra = new.env_files  # Creating a missing one mends the edit.
            if fresh := [str(p) for name, p in new.problems.items() if name not in old.problems]:
                raise ConfigError(" ".join(fresh))
        except ConfigError as error:
            _log.warning("The edited config was not applied. %s", error)
            return None
        self._config = new
        return new

    def _stamps(self) -> list[object]:
        config = self._config
        files = [*config.files, *config.env_files, *self._extra]
        return list(_stamps([*dict.fromkeys(files), *skill_files(config.settings.skills)]))


def _stamps(files: Iterable[Path]) -> Iterable[object]:
    for file in files:
        try:
            stat = os.stat(file)
        except OSError:
            yield file, None
        else:
            yield file, stat.st_mtime_ns, stat.st_size, stat.st_ino


def _last_written(files: Iterable[Path]) -> float:
    try:
        return max((os.path.getmtime(file) for file in files if os.path.isfile(file)), default=0)
    except OSError:
        return 0
