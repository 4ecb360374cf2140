"""Finds Claude Code's settings and plugins, for both `install` and `audit`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from toolsearch.config.edit.document import Table
from toolsearch.config.extends import is_approved
from toolsearch.install.client_files import Places, list_at, pairs_at, read_settings, value_at

OFF_LIST = "disabledMcpServers"
"""A project's servers that are switched off, in the user's state file. `/mcp` edits it."""


@dataclass(frozen=True)
class Plugin:
    """An installed plugin of Claude Code's."""

    name: str
    root: Path

    @property
    def _manifest(self) -> Path:
        return self.root / ".claude-plugin" / "plugin.json"

    def named(self, key: str) -> list[Path]:
        """The files and folders that the manifest gives for one kind of component."""
        found = list_at(read_settings(self._manifest), key)
        return [self.root / item for item in found if isinstance(item, str)]

    def configs(self, key: str, default: str) -> Iterator[tuple[Path, Any]]:
        """The plugin's hooks or servers: in the usual file, in files that it names, and inline."""
        for path in dict.fromkeys([self.root / default, *self.named(key)]):
            if path.suffix == ".json":
                data = read_settings(path)
                yield path, data.get(key, data)
        inline = read_settings(self._manifest).get(key)
        for item in inline if isinstance(inline, list) else [inline]:
            if isinstance(item, dict):
                yield self._manifest, item.get(key, item)


def config_dir(places: Places) -> Path:
    return places.from_variable("CLAUDE_CONFIG_DIR", places.home / ".claude")


def state_file(places: Places) -> Path:
    return places.from_variable("CLAUDE_CONFIG_DIR", places.home) / ".claude.json"


def state(places: Places) -> Table:
    path = state_file(places)
    if not path.exists():
        return {}
    found = path.stat()
    return _read_once(path, found.st_ino, found.st_mtime_ns, found.st_size)


@lru_cache(maxsize=1)
def _read_once(path: Path, *version: int) -> Table:
    """The file can run to megabytes, and is asked about once for each project in it."""
    return read_settings(path)


def managed_dir(places: Places) -> Path:
    return places.managed(
        "etc/claude-code", "Library/Application Support/ClaudeCode", "Program Files/ClaudeCode"
    )


def managed_files(places: Places) -> list[Path]:
    folder = managed_dir(places)
    return [folder / "managed-settings.json", *sorted(folder.glob("managed-settings.d/*.json"))]


def project_settings(folder: Path) -> list[Path]:
    return [folder / ".claude" / name for name in ("settings.json", "settings.local.json")]


def settings_files(places: Places) -> list[Path]:
    """All that apply in the working folder, from the lowest precedence to the highest."""
    project = [path for folder in reversed(places.repo_dirs) for path in project_settings(folder)]
    user = config_dir(places) / "settings.json"
    return list(dict.fromkeys([user, *project, *managed_files(places)]))


def switched_off(places: Places) -> set[str]:
    """The servers that Claude Code does not start in the working folder."""
    projects = [
        value_at(state(places), "projects", folder.as_posix()) for folder in places.repo_dirs
    ]
    found = [
        value_at(item, "serverName") or item
        for holder in (*projects, *map(read_settings, settings_files(places)))
        for key in (OFF_LIST, "disabledMcpjsonServers", "deniedMcpServers")
        for item in list_at(holder, key)
    ]
    return set(map(str, found))


def approves(places: Places, folder: Path, server: str) -> bool:
    """Whether Claude Code would start that server of the folder's `.mcp.json` without asking."""
    project = value_at(state(places), "projects", folder.as_posix())
    # A repository may ship its own approvals, so they count only once the user trusts it.
    trusted = value_at(project, "hasTrustDialogAccepted") is True
    own = project_settings(folder) if trusted else []
    paths = [config_dir(places) / "settings.json", *own, *managed_files(places)]
    # Earlier versions kept approvals in the state file, and Claude Code still takes them over.
    return is_approved([*[project] * trusted, *map(read_settings, paths)], server)


def enabled_plugins(places: Places) -> list[Plugin]:
    switches: dict[str, Any] = {}
    for path in settings_files(places):
        switches |= dict(pairs_at(read_settings(path), "enabledPlugins"))
    installed = read_settings(config_dir(places) / "plugins" / "installed_plugins.json")
    here = [None, *map(str, places.repo_dirs)]
    plugins = []
    for key, copies in pairs_at(installed, "plugins"):
        roots = [
            root
            for copy in (copies if isinstance(copies, list) else [copies])
            if value_at(copy, "projectPath") in here and (root := value_at(copy, "installPath"))
        ]
        if switches.get(key) and roots:
            plugins.append(Plugin(key.partition("@")[0], Path(str(roots[-1]))))
    return plugins
