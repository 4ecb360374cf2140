"""Finds skills and reads their descriptions."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct, field

from toolsearch.catalog.blocks import Definitions
from toolsearch.catalog.listing import Listing

_SPELLINGS = ("SKILL.md", "skill.md", "Skill.md", "SKILL.MD")
"""All of them work where names have no case, so skills that were written there have them."""
_MAX_LEVELS = 3
_SCHEMA = {
    "type": "object",
    "properties": {
        "file": {"type": "string", "description": "One of its files. Omit for the skill's text."}
    },
}


class Library(Struct, frozen=True):
    """The skills that were found, listed as tools."""

    listing: Listing = field(default_factory=Listing)
    folders: Mapping[str, Path] = field(default_factory=dict)
    """By skill."""


def skill_file(folder: Path) -> Path | None:
    return next((folder / name for name in _SPELLINGS if os.path.isfile(folder / name)), None)


def skill_files(roots: Sequence[Path]) -> list[Path]:
    return [file for root in roots for file in _find(root, _MAX_LEVELS)]


def read_library(roots: Sequence[Path]) -> Library:
    # Not at the top, since most configs have no skills and every start would pay.
    from toolsearch.catalog.repair import repair_entries
    from toolsearch.skills.front_matter import read_page

    problems = [f"{root} is not a folder" for root in roots if not os.path.isdir(root)]
    tools, folders = [], {}
    for file in skill_files(roots):
        if not file.resolve().is_relative_to(file.parent.resolve()):
            problems.append(f"{file} was left out: it is a link out of its folder")
            continue
        page = read_page(file)
        if page.problem:
            # Its front matter may say that the model must not have it.
            problems.append(f"{file} was left out: {page.problem}")
            continue
        if page.flag("disable-model-invocation"):
            continue
        name = page.text("name") or file.parent.name
        if name in folders:
            problems.append(f'{file} was left out: there already is a skill "{name}"')
            continue
        said = [page.text(key) for key in ("description", "when_to_use")]
        description = " ".join(filter(None, said)) or page.body.strip().partition("\n\n")[0]
        folders[name] = file.parent
        annotations = {"readOnlyHint": True, "openWorldHint": False}
        tools.append(
            {
                "name": name,
                "description": description,
                "inputSchema": _SCHEMA,
                "annotations": annotations,
            }
        )
    sound, repairs = repair_entries("tools", tools)
    return Library(Listing(Definitions.pack(sound), problems=(*problems, *repairs)), folders)


def _find(folder: Path, levels: int) -> Iterator[Path]:
    if file := skill_file(folder):
        yield file
    elif levels:
        try:
            children = sorted(folder.iterdir())
        except OSError:
            return
        for child in children:
            if not child.name.startswith(".") and os.path.isdir(child):
                yield from _find(child, levels - 1)
