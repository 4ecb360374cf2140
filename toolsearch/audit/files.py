"""The five surfaces that are files alone, so that nothing has to be started to measure them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolsearch.audit.item import HOOK, Item
from toolsearch.audit.memory import memory_items
from toolsearch.audit.pages import own_items, plugin_items
from toolsearch.install.known import claude_files
from toolsearch.install.lenient import items, member, pairs, settings
from toolsearch.install.places import Places


def file_items(places: Places) -> list[Item]:
    user = claude_files.config_dir(places)
    roots = [("user", user)]
    roots += [("project", at / ".claude") for at in places.lineage if at / ".claude" != user]
    found: list[Item] = []
    overrides: dict[str, str] = {}
    excluded: list[str] = []
    managed = claude_files.managed_files(places)
    for path in claude_files.settings_files(places):
        data = settings(path)
        overrides |= {name: str(value) for name, value in pairs(data, "skillOverrides")}
        excluded += map(str, items(data, "claudeMdExcludes"))
        scope = "managed" if path in managed else "user" if path.parent == user else "project"
        found += _hooks(data.get("hooks"), scope, path)
    found += own_items(roots, overrides)
    for plugin in claude_files.enabled_plugins(places):
        found += plugin_items(plugin)
        for path, hooks in plugin.configs("hooks", "hooks/hooks.json"):
            found += _hooks(hooks, f"plugin {plugin.name}", path)
    return [*found, *memory_items(places, excluded)]


def _hooks(hooks: Any, scope: str, path: Path) -> Iterator[Item]:
    """A hook runs outside the model's context."""
    for event, groups in pairs(hooks):
        for group in groups if isinstance(groups, list) else ():
            yield Item(HOOK, f"{event} {member(group, 'matcher') or ''}".strip(), scope, path)
