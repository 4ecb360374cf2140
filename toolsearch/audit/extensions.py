"""Measures the extensions that are files: skills, commands, subagents, hooks and `CLAUDE.md`."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from toolsearch.catalog.text import BYTES_PER_TOKEN, ELLIPSIS, tokens
from toolsearch.install.client_files import Places, list_at, pairs_at, read_settings, value_at
from toolsearch.install.clients import claude_files
from toolsearch.install.clients.claude_files import Plugin
from toolsearch.skills.front_matter import Page, files_under, markdown_files, read_page

DESCRIPTION_CHARS = 1536
_FIRST_LINE_CHARS = 100
_SNIFFED_BYTES = 8192
_MOST_HOPS = 4
_LARGEST_BYTES = 4 * 2**20
_FENCED = r"^[ ]{0,3}(?P<fence>`{3,}|~{3,}).*?(?:^[ ]{0,3}(?P=fence)|\Z)"
_BLOCK_COMMENT = re.compile(rf"(?P<code>{_FENCED})|^[ ]{{0,3}}<!--.*?-->[ \t]*\n?", re.S | re.M)
_CODE = re.compile(
    rf"{_FENCED}|(?P<ticks>`+)(?:(?!\n\n).)+?(?P=ticks)|<!--.*?-->|(?<=\n\n)(?: {{4}}[^\n]*\n?)+",
    re.S | re.M,
)
_IMPORT = re.compile(r"(?:^|(?<=[\s*]))@((?:\\ |[^\s\\#*])+)")
SURFACES = ("skill", "command", "subagent", "hook", "CLAUDE.md", "MCP server")
SKILL, COMMAND, SUBAGENT, HOOK, MEMORY, SERVER = SURFACES


@dataclass(frozen=True)
class Item:
    """One extension, and its cost in tokens."""

    surface: str
    name: str
    scope: str
    """`user`, `project`, `managed`, or `plugin NAME`."""
    path: Path
    resident: float | None = 0
    """Tokens; None for a server that was not measured."""
    on_demand: float | None = 0
    note: str = ""
    upfront: float | None = None
    """For a server: resident with every definition loaded."""
    deferred: float | None = None
    """For a server: resident with only its names and instructions."""


def file_items(places: Places) -> list[Item]:
    user = claude_files.config_dir(places)
    roots = [("user", user)]
    roots += [("project", at / ".claude") for at in places.repo_dirs if at / ".claude" != user]
    found: list[Item] = []
    overrides: dict[str, str] = {}
    excluded: list[str] = []
    managed = claude_files.managed_files(places)
    for path in claude_files.settings_files(places):
        data = read_settings(path)
        overrides |= {name: str(value) for name, value in pairs_at(data, "skillOverrides")}
        excluded += map(str, list_at(data, "claudeMdExcludes"))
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
    for event, groups in pairs_at(hooks):
        for group in groups if isinstance(groups, list) else ():
            yield Item(HOOK, f"{event} {value_at(group, 'matcher') or ''}".strip(), scope, path)


def own_items(roots: Sequence[tuple[str, Path]], overrides: dict[str, str]) -> list[Item]:
    """`roots` are the `.claude` folders with their scopes: the user's, then the nearest first."""
    callable_ = [
        _skill(path, path.parent.name, scope, overrides.get(path.parent.name, ""))
        for scope, root in roots
        for path in _skill_files(root / "skills")
    ] + [
        _callable(COMMAND, path, name, scope, overrides.get(name, ""))
        for scope, root in roots
        for name, path in _named(root / "commands")
    ]
    # The user's skill wins over a project's, but a project's subagent wins over the user's.
    agents = [
        _subagent(path, scope, "")
        for scope, root in sorted(roots, key=lambda root: root[0] == "user")
        for path in markdown_files(root / "agents")
    ]
    return [*_first_wins(callable_), *_first_wins(agents)]


def plugin_items(plugin: Plugin) -> Iterator[Item]:
    scope = f"plugin {plugin.name}"
    folders = [plugin.root / "skills", *plugin.named("skills")]
    skills = [path for folder in folders for path in _skill_files(folder)]
    skills += [folder / "SKILL.md" for folder in (folders[1:] or [plugin.root] * (not skills))]
    for path in dict.fromkeys(filter(Path.is_file, skills)):
        name = read_page(path).text("name") or path.parent.name
        yield _skill(path, f"{plugin.name}:{name}", scope, "")
    for place in plugin.named("commands") or [plugin.root / "commands"]:
        for name, path in _named(place):
            yield _callable(COMMAND, path, f"{plugin.name}:{name}", scope, "")
    for place in plugin.named("agents") or [plugin.root / "agents"]:
        for _, path in _named(place):
            yield _subagent(path, scope, f"{plugin.name}:")


def _skill_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*/SKILL.md"))


def _named(place: Path) -> list[tuple[str, Path]]:
    if place.is_file():
        return [(place.stem, place)]
    files = markdown_files(place)
    return [(":".join(path.relative_to(place).with_suffix("").parts), path) for path in files]


def _skill(path: Path, name: str, scope: str, override: str) -> Item:
    item = _callable(SKILL, path, name, scope, override)
    if override == "off":
        return item
    others = sum(_text_bytes(file) for file in files_under(path.parent) if file != path)
    return replace(item, on_demand=(item.on_demand or 0) + others / BYTES_PER_TOKEN)


def _callable(surface: str, path: Path, name: str, scope: str, override: str) -> Item:
    page = read_page(path)
    if override == "off":
        return Item(surface, name, scope, path, note="off in skillOverrides")
    listed, note = _listed(page)
    on_demand = tokens(page.body)
    if page.flag("disable-model-invocation") or override == "user-invocable-only":
        listed, note = "", "only the user can run it"
    elif override == "name-only":
        listed, note = name, "name only"
    elif surface == SKILL and page.fields.get("paths"):
        on_demand += tokens(listed)
        listed, note = "", "listed only for its paths"
    return Item(surface, name, scope, path, tokens(listed), on_demand, page.problem or note)


def _listed(page: Page) -> tuple[str, str]:
    """The text that Claude Code lists, and what is odd about it."""
    description, note = page.text("description"), ""
    if not description:
        first = next((line.strip() for line in page.body.splitlines() if line.strip()), "")
        description, note = re.sub(r"^#+\s+", "", first), "no description, so its first line"
        if len(description) > _FIRST_LINE_CHARS:
            description = description[: _FIRST_LINE_CHARS - 3] + "..."
    text = " - ".join(filter(None, [description, page.text("when_to_use")])).replace("\n", " ")
    if len(text) > DESCRIPTION_CHARS:
        return text[: DESCRIPTION_CHARS - 1] + ELLIPSIS, f"cut from {len(text):,} characters"
    return text, note


def _subagent(path: Path, scope: str, namespace: str) -> Item:
    page = read_page(path)
    name, description = page.text("name"), page.text("description")
    item = Item(SUBAGENT, namespace + (name or path.stem), scope, path, note=page.problem)
    if not (namespace or (name and description)):
        return replace(item, note=f"not loaded: {page.problem or 'needs a name and a description'}")
    resident = tokens(description.replace("\\n", "\n"))
    return replace(item, resident=resident, on_demand=tokens(page.body))


def _first_wins(rows: Sequence[Item]) -> Iterator[Item]:
    winners: dict[str, Item] = {}
    for item in rows:
        winner = item if item.note.startswith("not loaded") else winners.setdefault(item.name, item)
        note = f"hidden by the {winner.scope} {winner.surface} of this name"
        yield item if winner is item else replace(item, resident=0, on_demand=0, note=note)


def _text_bytes(path: Path) -> int:
    """An image or an archive is not read as text, so its size says nothing about tokens."""
    try:
        with path.open("rb") as file:
            return 0 if b"\0" in file.read(_SNIFFED_BYTES) else path.stat().st_size
    except OSError:
        return 0


def memory_items(places: Places, excluded: Sequence[str]) -> Iterator[Item]:
    """A file counts once, however many others import it; that is also what ends a cycle."""
    seen: set[str] = set()

    def load(path: Path, scope: str, hops: int, note: str, resident: bool) -> Iterator[Item]:
        real = os.path.realpath(path)
        if real in seen or not os.path.isfile(real):
            return
        seen.add(real)
        name = _shown(path, places)
        if any(fnmatch(path.as_posix(), glob) for glob in excluded):
            yield Item(MEMORY, name, scope, path, note="in claudeMdExcludes")
            return
        if path.stat().st_size > _LARGEST_BYTES:
            yield Item(MEMORY, name, scope, path, note="not loaded: over 4 MiB")
            return
        page = read_page(path)
        if "\0" in page.body:
            return
        if not hops and "rules" in path.parts and page.fields.get("paths"):
            resident, note = False, "loaded only for its paths"
        text = _BLOCK_COMMENT.sub(lambda found: found["code"] or "", page.body).strip()
        cost = tokens(text)
        yield Item(MEMORY, name, scope, path, cost * resident, cost * (not resident), note)
        for target in _imports(text, path, places) if hops < _MOST_HOPS else ():
            yield from load(target, scope, hops + 1, f"imported by {name}", resident)

    for scope, path in _roots(places):
        yield from load(path, scope, 0, "", True)


def _roots(places: Places) -> list[tuple[str, Path]]:
    user = claude_files.config_dir(places)
    roots = [("managed", claude_files.managed_dir(places) / "CLAUDE.md")]
    roots += [("user", path) for path in (user / "CLAUDE.md", *markdown_files(user / "rules"))]
    folders = [*reversed(places.folder.parents), places.folder]
    folders = folders[folders.index(places.system) :] if places.system in folders else folders
    names = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
    own = [folder / name for folder in folders for name in names if (folder / name).parent != user]
    if not any(map(os.path.isfile, own)):
        own = [folder / "AGENTS.md" for folder in folders]
    rules = [path for folder in folders for path in markdown_files(folder / ".claude" / "rules")]
    return roots + [("project", path) for path in (*own, *rules)]


def _imports(text: str, importer: Path, places: Places) -> Iterator[Path]:
    for written in _IMPORT.findall(_CODE.sub(" ", text)):
        name = written.replace("\\ ", " ")
        base = places.home if name.startswith("~/") else importer.parent
        exact = base / name.removeprefix("~/")
        # The full stop that ends a sentence is not part of the path.
        target = exact if os.path.isfile(exact) else str(exact).rstrip(".,;:!?)")
        yield Path(os.path.normpath(target))


def _shown(path: Path, places: Places) -> str:
    for base, mark in ((places.folder, ""), (places.home, "~/")):
        if path.is_relative_to(base):
            return mark + path.relative_to(base).as_posix()
    return str(path)
