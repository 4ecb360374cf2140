"""Edits the rules in the front matter of a subagent's or a skill's Markdown file.

Only the fields that hold rules are parsed, since prose there is often not valid YAML.
"""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from toolsearch.errors import ConfigError

Keys = tuple[str, ...]

_FRONT = re.compile(r"---[ \t]*\r?\n(.*?)^---", re.DOTALL | re.MULTILINE)
_LISTS = ("disallowedTools", "disallowed-tools")
_FIELDS = (*_LISTS, "tools", "permission", "permissions", "hooks")


def parse(text: str, path: Path) -> Any:
    data: dict[str, Any] = {}
    for key in _FIELDS:
        start, end = _span(text, key)
        try:
            data |= yaml.safe_load(text[start:end]) or {}
        except (yaml.YAMLError, ValueError):
            raise ConfigError(f'{path}: "{key}" is not valid YAML.') from None
        if key in _LISTS and isinstance(data.get(key), str):
            data[key] = re.findall(r"[^\s,(]+(?:\([^)]*\))?", data[key])
    return data


def source(text: str, keys: Keys) -> str:
    return ""


def drop(text: str, keys: Keys) -> str:
    return assign(text, keys, None, "\r\n" if "\r\n" in text else "\n")


def append(text: str, keys: Keys, value: Any, written: str, newline: str) -> str:
    return assign(text, keys, value, newline)


def assign(text: str, keys: Keys, value: Any, newline: str) -> str:
    """Writes the whole field again on one line, as JSON, which is YAML too. None drops the key."""
    holder = data = parse(text, Path())
    for key in keys[:-1]:
        holder = holder.setdefault(key, {})
    holder.pop(keys[-1], None)
    holder.update({} if value is None else {keys[-1]: value})
    start, end = _span(text, keys[0])
    line = f"{keys[0]}: {json.dumps(data[keys[0]])}{newline}" if keys[0] in data else ""
    return text[:start] + line + text[end:]


def _span(text: str, key: str) -> tuple[int, int]:
    """Where the field stands; if it is missing, the end of the front matter."""
    start, end = front.span(1) if (front := _FRONT.match(text)) else (0, 0)
    field = re.compile(rf"^{key}:.*\n(?:(?:\r?\n|#.*\n)*[ \t\]}}-].*\n)*", re.MULTILINE)
    return found.span() if (found := field.search(text, start, end)) else (end, end)
