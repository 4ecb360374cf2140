"""Reads Markdown with YAML front matter, as people write skills and subagents."""

import contextlib
import json
import os
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_FRONT = re.compile(
    r"\s*-{3,}[^\S\n]*\n(.*?)^(?:-{3,}|\.\.\.)[^\S\n]*(?:\n|\Z)", re.DOTALL | re.MULTILINE
)
_PROSE_KEYS = ("description", "when_to_use")
_KEYS = (*_PROSE_KEYS, "name", "disable-model-invocation")
_LOOSE_KEY = re.compile(rf"^({'|'.join(_KEYS)}) *: *", re.MULTILINE | re.IGNORECASE)
_BLANK = re.compile("[\t\N{NO-BREAK SPACE}]")
_INDENT = re.compile(r"^[^\S\n]+", re.MULTILINE)
# A key and its text, which goes on to the next key. Only prose may begin on the next line, or
# with a quote that YAML does not take.
_TEXT_FIELD = re.compile(
    rf"^((?:{'|'.join(_PROSE_KEYS)}): (?:\n+ +)?|[\w-]+: +(?![\"']))(?![|>][-+\d]*\s*$)"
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
        line = text.count("\n", 0, found.start(1)) + (where.line + 1 if where else 0)
        return Page({}, body, f"line {line}: not valid YAML: {cause}")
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
    """Takes what people write though it is not YAML, such as tabs or `description: Use: ...`."""
    import yaml

    def quote(field: re.Match[str]) -> str:
        key, text = field[1], " ".join(field[2].split())
        with contextlib.suppress(yaml.YAMLError):
            if _is_as_meant(yaml.load(field[0], yaml.BaseLoader), text):
                return field[0]
        if quoted := re.fullmatch(r"""(["'])(.*)\1""", text):
            text = quoted[2]
        elif text.startswith(("'", '"')) and text[0] not in text[1:]:
            return field[0]  # Nobody can tell where a quote that is never closed should end.
        # The line breaks stay, so that an error further down names the right line.
        return key + json.dumps(text, ensure_ascii=False) + "\n" * field[2].count("\n")

    front = _INDENT.sub(lambda indent: " " * len(indent[0].expandtabs(2)), front)
    front = textwrap.dedent(yaml.reader.Reader.NON_PRINTABLE.sub(" ", _BLANK.sub(" ", front)))
    front = _LOOSE_KEY.sub(lambda key: f"{key[1].lower()}: ", front)
    return yaml.load(_TEXT_FIELD.sub(quote, front), yaml.BaseLoader)


def _is_as_meant(field: dict[str, Any], written: str) -> bool:
    """Prose can be valid YAML by accident: a mapping, a list, a tag, or cut short at ` #12`."""
    prose = next((field[key] for key in _PROSE_KEYS if key in field), None)
    if prose is None or written.startswith(("|", ">")):
        return True
    is_quoted = written.startswith(("'", '"'))
    return isinstance(prose, str) and (is_quoted or not re.search(r"^[!&]| #\S", written))
