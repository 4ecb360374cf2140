"""Looks into settings that are only read, passing over what the client would pass over."""

import json
from pathlib import Path
from typing import Any

from toolsearch.config.text import blank_comments, read_text
from toolsearch.errors import ConfigError
from toolsearch.install.edit.document import Document, Table


def settings(path: Path) -> Table:
    """Empty for a missing file. One that cannot be parsed raises, since it may hold a guard."""
    try:
        return Document.read(path).data
    except ConfigError as problem:
        try:
            # Of a key that stands twice, clients take the last.
            data = json.loads(blank_comments(read_text(path)))
        except (ValueError, RecursionError):
            raise problem from None
        if not isinstance(data, dict):
            raise
        return data


def member(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def items(data: Any, *keys: str) -> list[Any]:
    """The list at `keys`. A lone string is a list of one."""
    found = member(data, *keys)
    return found if isinstance(found, list) else [found] if isinstance(found, str) else []


def pairs(data: Any, *keys: str) -> list[tuple[str, Any]]:
    found = member(data, *keys)
    return list(found.items()) if isinstance(found, dict) else []
