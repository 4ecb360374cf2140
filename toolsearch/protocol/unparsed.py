"""Leaves the bulk of a very large tool result as the bytes in which it came.

Parsed, a text with one emoji takes four times its size, and rows of JSON take six. A result that
is only stored and paged need not be parsed at all.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Raw, json

from toolsearch.protocol.large import PIECE_BYTES
from toolsearch.protocol.messages import Json, decode, list_at, object_at

_LONG_LINE = 2**22
_MEMBERS, _ITEMS = json.Decoder(dict[str, Raw]), json.Decoder(list[Raw])
_WHOLE_CHARACTERS = re.compile(
    rb"(?:[^\\]++|\\[^u]|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....(?=.{6}))*+", re.DOTALL
)
"""The start of a JSON string's inside, up to where it can be cut."""


def decode_answer(line: bytes) -> tuple[Any, bool]:
    """As `decode`, but a long line's long texts and `structuredContent` stay `Raw`."""
    if len(line) < _LONG_LINE:
        return decode(line)

    def block(raw: Raw) -> Any:
        if len(raw) <= PIECE_BYTES:
            return _value(raw)
        if (kind := _MEMBERS.decode(raw).get("type")) and _value(kind) == "text":
            return _fields(raw, text=text)
        return _fields(raw, resource=lambda inner: _fields(inner, text=text))

    def text(raw: Raw) -> Any:
        return raw if len(raw) > PIECE_BYTES and memoryview(raw)[0] == ord('"') else _value(raw)

    def result(raw: Raw) -> Json:
        return _fields(
            raw,
            content=lambda blocks: [block(each) for each in _ITEMS.decode(blocks)],
            structuredContent=lambda value: value if len(value) > PIECE_BYTES else _value(value),
        )

    try:
        pieces = (line[at : at + PIECE_BYTES] for at in range(0, len(line), PIECE_BYTES))
        for _ in codecs.iterdecode(pieces, "utf-8"):
            pass  # Splitting does not check that the bytes are UTF-8.
        return _fields(line, result=result), True
    except (ValueError, RecursionError):
        return decode(line)


def unparsed_bytes(result: Json) -> int:
    """The size of the largest part of a result that is still `Raw`."""
    return max((len(owner[key]) for owner, key in _places(result)), default=0)


def parse_rest(result: Json) -> None:
    for owner, key in _places(result):
        owner[key] = _value(owner[key])


def string_pieces(raw: Raw) -> Iterator[str]:
    inside, start = memoryview(raw)[1:-1], 0
    while start < len(inside):
        end = min(start + PIECE_BYTES, len(inside))
        if end < len(inside):
            while inside[end] & 0xC0 == 0x80:
                end -= 1
            found = _WHOLE_CHARACTERS.match(inside, start, end)
            end = found.end() if found and found.end() > start else len(inside)
        yield decode(b'"%b"' % bytes(inside[start:end]))[0]
        start = end


def _places(result: Json) -> list[tuple[Json, str]]:
    blocks = [block for block in list_at(result, "content") if isinstance(block, dict)]
    owners = (owner for block in blocks for owner in (block, object_at(block, "resource")))
    places = [(result, "structuredContent"), *((owner, "text") for owner in owners)]
    return [(owner, key) for owner, key in places if isinstance(owner.get(key), Raw)]


def _fields(raw: Raw | bytes, **readers: Callable[[Raw], Any]) -> Json:
    return {key: readers.get(key, _value)(part) for key, part in _MEMBERS.decode(raw).items()}


def _value(raw: Raw) -> Any:
    value, whole = decode(bytes(raw))
    if not whole:
        raise RecursionError
    return value
