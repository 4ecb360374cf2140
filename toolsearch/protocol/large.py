"""Works on megabytes of JSON without stopping the event loop.

A parser holds the interpreter's lock until it returns, on whichever thread it runs. So a long text
is only split, which builds no values, and the parts are parsed one by one.
"""

import json
from itertools import islice
from typing import Any

import msgspec

PIECE_BYTES = 2**16
"""A text up to this size is parsed in one step."""
_MAX_LEVELS = 8
"""Each level of splitting reads the text again."""
_SPLITTER = msgspec.json.Decoder(list[msgspec.Raw] | dict[str, msgspec.Raw])


def spells(text: str, value: Any) -> bool:
    """Whether `text` is JSON for `value`, in any layout and with keys in any order."""

    def same(part: Any, value: Any, levels: int) -> bool:
        parts = _split(part, levels)
        if parts is None:
            return bool(msgspec.json.decode(part) == value)
        if isinstance(parts, list) and isinstance(value, list) and len(parts) == len(value):
            return all(same(p, v, levels - 1) for p, v in zip(parts, value, strict=True))
        if isinstance(parts, dict) and isinstance(value, dict) and parts.keys() == value.keys():
            return all(same(p, value[key], levels - 1) for key, p in parts.items())
        return False

    try:
        try:
            return same(text.encode(), value, _MAX_LEVELS)
        except ValueError:  # Only Python's parser reads NaN and half an emoji.
            return bool(json.loads(text) == value)
    except (ValueError, RecursionError):
        return False


def sample(text: str, items: int, keys: int) -> Any:
    """The value of a JSON text, with only the first members of each long array and object.

    Raises `ValueError` or `RecursionError` unless all of the text is strict JSON.
    """

    def read(part: Any, levels: int) -> Any:
        parts = _split(part, levels)
        if parts is None:
            return msgspec.json.decode(part)
        if isinstance(parts, list):
            return [read(item, levels - 1) for item in parts[:items]]
        return {key: read(item, levels - 1) for key, item in islice(parts.items(), keys)}

    return read(text.encode(), _MAX_LEVELS)


def _split(text: Any, levels: int) -> list[msgspec.Raw] | dict[str, msgspec.Raw] | None:
    """The unparsed members of a long array or object. None for a text to parse in one step."""
    if len(text) <= PIECE_BYTES or not levels:
        return None
    try:
        return _SPLITTER.decode(text)
    except msgspec.ValidationError:  # It is one long string or number.
        return None
