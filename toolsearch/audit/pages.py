"""Skills, commands and subagents: a description is resident, and the rest comes on demand."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from toolsearch.audit.item import COMMAND, SKILL, SUBAGENT, Item
from toolsearch.catalog.text import BYTES_PER_TOKEN, ELLIPSIS, tokens
from toolsearch.install.known.claude_files import Plugin
from toolsearch.skills.front_matter import Page, files_under, markdown_files, read_page

DESCRIPTION_CHARS = 1536
_FIRST_LINE_CHARS = 100
_SNIFFED_BYTES = 8192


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


def _first_wins(items: Sequence[Item]) -> Iterator[Item]:
    winners: dict[str, Item] = {}
    for item in items:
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
