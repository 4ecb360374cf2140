"""Works on megabytes of JSON without stopping the event loop.

A parser holds the interpreter's lock until it returns, on whichever thread it runs. So a long text
is only split, which builds no values, and the parts are parsed one by one.
"""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from toolsearch.protocol.messages import encode

PIECE_BYTES = 2**16
"""A text up to this size is parsed in one step."""
_MAX_LEVELS = 8
"""Each level of splitting reads the text again."""
_SPLITTER = msgspec.json.Decoder(list[msgspec.Raw] | dict[str, msgspec.Raw])
_COUNTED_BYTES = 2**23
"""Counting an array's items takes memory for each, so a longer one is not counted."""
_OUTLINE_KEYS, _OUTLINE_LEVELS, _OUTLINE_CHARACTERS = 20, 4, 400
_SCALARS = {b'"': "str", b"t": "bool", b"f": "bool", b"n": "null"}


class _FirstItem(msgspec.Struct, array_like=True):
    """Reads an array, and skips all items but the first."""

    item: msgspec.Raw = msgspec.Raw()


_RAW, _FIRST_ITEM = msgspec.json.Decoder(msgspec.Raw), msgspec.json.Decoder(_FirstItem)


def utf8_pieces(text: str) -> Iterator[bytes]:
    """A long text's bytes, with no copy of all of it. Half an emoji becomes U+FFFD."""
    for start in range(0, len(text), PIECE_BYTES):
        piece = text[start : start + PIECE_BYTES]
        try:
            yield piece.encode()
        except UnicodeEncodeError:
            yield json.loads(encode(piece)).encode()


def outline(text: bytes | bytearray) -> str:
    """Such as `{"rows": [{"id": number}, 900 items]}`. Empty unless it is an object or an array."""

    def written(part: msgspec.Raw, levels: int) -> str:
        kind = bytes(memoryview(part)[:1])
        if kind not in (b"[", b"{"):
            return _SCALARS.get(kind, "number")
        if not levels:
            return "array" if kind == b"[" else "object"
        if kind == b"[" and len(part) > _COUNTED_BYTES:
            first = _FIRST_ITEM.decode(part).item
            return f"[{written(first, levels - 1)}, ...]" if len(first) else "[]"
        members = _SPLITTER.decode(part)
        if isinstance(members, list):
            count = f", {len(members):,} items" if len(members) > 1 else ""
            return f"[{written(members[0], levels - 1)}{count}]" if members else "[]"
        fields = [
            f"{encode(key[:40]).decode()}: {written(value, levels - 1)}"
            for key, value in islice(members.items(), _OUTLINE_KEYS)
        ]
        more = [f"{len(members):,} keys"] if len(members) > len(fields) else []
        return "{" + ", ".join([*fields, *more]) + "}"

    try:
        whole = _RAW.decode(text)
        shapes = (written(whole, levels) for levels in range(_OUTLINE_LEVELS, -1, -1))
        shape = next(shape for shape in shapes if len(shape) <= _OUTLINE_CHARACTERS)
    except (ValueError, RecursionError):
        return ""
    return shape if bytes(memoryview(whole)[:1]) in (b"[", b"{") else ""


def json_equals(text: str, value: Any) -> bool:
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
