"""Reads text and JSON files as editors really save them."""

import contextlib
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from toolsearch.errors import ConfigError
from toolsearch.files import once_closed

_STRING = r'"(?:[^"\\\n]|\\.)*"'
# Spaces that come with text pasted from a web page, and the end-of-file mark of DOS tools.
_ODD_SPACE = r"[\u00a0\u200b\u202f\u3000\ufeff\x1a]"
_IGNORED = rf"(?s)({_STRING})|//[^\n]*|/\*.*?\*/|{_ODD_SPACE}"
_TRAILING_COMMA = rf"({_STRING})|,(?=\s*[}}\]])"


def decode(raw: bytes, path: Path) -> str:
    """The text of `raw`, line ends as they are."""
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(
            f"{path}, line {line}: byte 0x{error.object[error.start]:02x} is not "
            f"{error.encoding.upper()}. Save the file as UTF-8."
        ) from None


def read_text(path: Path) -> str:
    """A file's text in any Unicode encoding, with `\\n` for every line end."""
    try:
        raw = once_closed(path, path.read_bytes)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}.") from None
    return decode(raw, path).replace("\r\n", "\n").replace("\r", "\n")


def blank_comments(text: str) -> str:
    """Strict JSON of the same length: comments and trailing commas become spaces."""

    def blank(match: re.Match[str]) -> str:
        return match[1] or re.sub(r"[^\r\n]", " ", match[0])

    return re.sub(_TRAILING_COMMA, blank, re.sub(_IGNORED, blank, text))


def parse_jsonc(text: str, path: Path, parse_float: Callable[[str], float] = float) -> Any:
    """JSON that may have comments and trailing commas. A file with no value is an empty object."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            # Keeping only the last would silently drop a server or a deny rule.
            if key in found and found[key] != value and not key.startswith(("//", "_")):
                raise ConfigError(f'{path}: the key "{key}" stands twice in one object. Keep one.')
            found[key] = value
        return found

    # A client's own file may have megabytes, and looking for comments takes five times as long.
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text, object_pairs_hook=unique, parse_float=parse_float)
    strict = blank_comments(text)
    if not strict.strip():
        return {}
    try:
        return json.loads(strict, object_pairs_hook=unique, parse_float=parse_float)
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON: {_cause(error)}."
        ) from None
    except (RecursionError, ValueError):
        raise ConfigError(f"{path}: not valid JSON: a value is too deep or too long.") from None


def _cause(error: json.JSONDecodeError) -> str:
    if "escape" in error.msg:
        return "a backslash must be doubled, as in C:\\\\Users"
    if error.doc.startswith("```", error.pos):
        return "remove the ``` lines around it"
    if error.doc[error.pos : error.pos + 1] in tuple("'\u2018\u2019\u201c\u201d"):
        return 'strings need plain double quotes (")'
    return error.msg[0].lower() + error.msg[1:].removesuffix(" at")
