"""Finds skills and reads their descriptions."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from toolsearch.catalog.listing import Listing
from toolsearch.catalog.repair import repair_entries
from toolsearch.config.text import read_text
from toolsearch.errors import ToolsearchError

SKILL_FILE = "SKILL.md"
_MAX_LEVELS = 3
_FRONT_MATTER = re.compile(
    r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.DOTALL | re.MULTILINE
)
_PLAIN_FIELD = re.compile(r"^([\w-]+):[ \t]*(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
_SCHEMA = {
    "type": "object",
    "properties": {
        "file": {"type": "string", "description": "One of its files. Omit for the skill's text."}
    },
}


@dataclass(frozen=True)
class Library:
    listing: Listing = field(default_factory=Listing)
    folders: Mapping[str, Path] = field(default_factory=dict)
    """By skill."""


def split_front_matter(text: str) -> tuple[Mapping[str, Any], str]:
    found = _FRONT_MATTER.match(text)
    if found is None:
        return {}, text
    import yaml

    try:
        fields = yaml.safe_load(found[1])
    except (yaml.YAMLError, ValueError, RecursionError):
        # An unquoted colon in a description is not YAML, but it is common and clients accept it.
        fields = {key: " ".join(value.split()) for key, value in _PLAIN_FIELD.findall(found[1])}
    return fields if isinstance(fields, dict) else {}, text[found.end() :]


def skill_files(roots: Sequence[Path]) -> list[Path]:
    return [file for root in roots for file in _find(root, _MAX_LEVELS)]


def read_library(roots: Sequence[Path]) -> Library:
    problems = [f"{root} is not a folder" for root in roots if not os.path.isdir(root)]
    tools, folders = [], {}
    for file in skill_files(roots):
        try:
            if not file.resolve().is_relative_to(file.parent.resolve()):
                raise ToolsearchError(f"{file} is a link out of its folder")
            fields, body = split_front_matter(read_text(file))
        except ToolsearchError as error:
            problems.append(str(error))
            continue
        name = _scalar(fields.get("name")) or file.parent.name
        if _scalar(fields.get("disable-model-invocation")).lower() == "true":
            continue
        if name in folders:
            problems.append(f'{file} was left out: there already is a skill "{name}"')
            continue
        said = [_scalar(fields.get(key)) for key in ("description", "when_to_use")]
        description = " ".join(filter(None, said)) or body.strip().partition("\n\n")[0]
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
    return Library(Listing(tools=sound, problems=(*problems, *repairs)), folders)


def _find(folder: Path, levels: int) -> Iterator[Path]:
    if os.path.isfile(folder / SKILL_FILE):
        yield folder / SKILL_FILE
    elif levels:
        try:
            children = sorted(folder.iterdir())
        except OSError:
            return
        for child in children:
            if not child.name.startswith(".") and os.path.isdir(child):
                yield from _find(child, levels - 1)


def _scalar(value: Any) -> str:
    return "" if value is None or isinstance(value, dict | list) else str(value).strip()
