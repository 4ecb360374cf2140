"""Reads Markdown with YAML front matter, as people write skills and subagents."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_FRONT = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
# A key with unquoted text, which goes on to the next key. Only prose may begin on the next line.
_PLAIN_TEXT = re.compile(
    r"^((?:description|when_to_use):\s*\n[ \t]+|[\w-]+:[ \t]+)(?![\"'|>])"
    r"(\S.*(?:\n+(?![\w-]+:(?:\s|$)|#).+)*)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Page:
    """A Markdown file: its front matter, its body, and why it could not be read, if so."""

    fields: dict[str, Any]
    """Every scalar is a string, as written."""
    body: str
    problem: str = ""

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        return value.strip() if isinstance(value, str) else ""

    def flag(self, key: str) -> bool:
        return self.text(key).lower() in ("true", "yes", "on", "1")


def read_page(path: Path) -> Page:
    try:
        raw = path.read_bytes() if path.is_file() else b""
    except OSError as error:
        return Page({}, "", f"cannot be read: {error.strerror}")
    text = re.sub(r"\r\n?", "\n", raw.decode(json.detect_encoding(raw), "replace"))
    found = _FRONT.match(text)
    if not found:
        return Page({}, text)
    import yaml

    body = text[found.end() :]
    try:
        fields = _load(found[1])
    except (yaml.YAMLError, RecursionError) as error:
        where = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or "it cannot be read"
        return Page({}, body, f"line {where.line + 2 if where else 1}: not valid YAML: {cause}")
    return Page(fields if isinstance(fields, dict) else {}, body)


def markdown_files(folder: Path) -> list[Path]:
    return [path for path in files_under(folder) if path.suffix == ".md"]


def files_under(folder: Path) -> Iterator[Path]:
    """In order, through links, and once where links make a ring."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name not in (".git", "node_modules"))
        yield from (path for name in sorted(names) if (path := Path(parent, name)).is_file())


def _load(front: str) -> Any:
    import yaml

    def quote(field: re.Match[str]) -> str:
        with contextlib.suppress(yaml.YAMLError):
            if _is_as_meant(yaml.load(field[0], yaml.BaseLoader)):
                return field[0]
        return "{}'{}'".format(field[1], " ".join(field[2].split()).replace("'", "''"))

    with contextlib.suppress(yaml.YAMLError):
        if _is_as_meant(fields := yaml.load(front, yaml.BaseLoader)):
            return fields
    # `description: Use when: ...` and indenting tabs are not YAML, but Claude Code takes both.
    spaced = re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), front)
    return yaml.load(_PLAIN_TEXT.sub(quote, spaced), yaml.BaseLoader)


def _is_as_meant(fields: Any) -> bool:
    """Prose with `: ` in it can also be valid YAML, as a mapping."""
    prose = map(fields.get, ("description", "when_to_use")) if isinstance(fields, dict) else ()
    return not any(isinstance(value, dict) for value in prose)
