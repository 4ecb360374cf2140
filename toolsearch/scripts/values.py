"""Carries values into a script and out of it, and says what a value leaves out."""

import json
import math
import re
from collections import Counter
from decimal import Decimal, InvalidOperation
from itertools import islice
from typing import Any, NoReturn

import msgspec

from toolsearch.catalog.text import compact, counted, cut, one_line
from toolsearch.protocol.messages import Json, list_at
from toolsearch.protocol.numbers import Number, read_float

MAX_DEPTH = 100
RAW = "call_tool(name, arguments, raw=True) gives the whole result."
_MAX_NUMBERS = 100_000
_TELLING_DIGITS = 15
"""A script is unlikely to arrive by itself at a given float with this many digits."""
_SHOWN_BYTES = 400
_SURROGATE = re.compile("[\ud800-\udfff]")
_KINDS = {"text": "text block", "resource": "embedded file", "resource_link": "link"}
_KINDS |= {"image": "image", "audio": "audio clip"}
_NOT_JSON: Any = object()


def text_in(result: Json) -> str | None:
    """A result's text blocks, joined; None if it has none."""
    texts = _texts(result)
    return "\n".join(texts) if texts else None


def value_of(result: Json) -> Any:
    """What `call_tool` gives a script for a tool's result."""
    if (structured := result.get("structuredContent")) is not None:
        return structured
    if not (texts := _texts(result)):
        return result.get("content") or ""  # An image can still be passed on to another tool.
    values = [_parsed(text) for text in texts]
    if any(value is _NOT_JSON for value in values):
        return "\n".join(texts)
    return values if len(values) > 1 else values[0]


def left_out(result: Json) -> str:
    """The blocks that `value_of` has no place for, such as `1 image`. Empty if there are none."""
    blocks, structured = list_at(result, "content"), result.get("structuredContent")
    if structured is not None:
        blocks = _not_repeated(blocks, structured)
    else:
        others = [block for block in blocks if _text(block) is None]
        blocks = others if len(others) < len(blocks) else []
    kinds = Counter(
        _KINDS.get(str(block.get("type")), "block") if isinstance(block, dict) else "block"
        for block in blocks
    )
    return ", ".join(counted(number, kind) for kind, number in kinds.items())


def beginning(value: Any) -> str:
    """Such as `a dict that began {"rows":[…`."""
    pieces = json.JSONEncoder(ensure_ascii=False).iterencode(value)
    start = "".join(piece[:_SHOWN_BYTES] for piece in islice(pieces, _SHOWN_BYTES))
    return f"a {type(value).__name__} that began {one_line(start, _SHOWN_BYTES)}"


class Carrier:
    """One script's values. The sandbox has no half of a surrogate pair, and only plain floats.

    A number that a float would write differently, such as 1.10, is remembered by its float, and
    gets its digits back when the script passes that float on.
    """

    def __init__(self) -> None:
        self._numbers: dict[str, Number | None] = {}
        """By the float's repr. None where several numbers have the same float."""
        self._restoring = json.JSONDecoder(
            parse_float=self._restored, parse_constant=self._restored
        )

    def carry_in(self, value: Any) -> tuple[Any, list[str]]:
        """The value as the sandbox can hold it, and how that differs."""
        try:
            msgspec.json.encode(value)  # The quickest way to see that it holds neither.
            return value, []
        except (TypeError, UnicodeEncodeError, RecursionError):
            changes: dict[str, str] = {}
            return self._plain(value, changes), list(changes.values())

    def carry_out(self, text: str) -> Any:
        """The value of the JSON that a script wrote. Raises `ValueError` if it is too deep."""
        too_deep = ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
        try:
            value = (self._restoring if self._numbers else _FINITE).decode(text)
        except RecursionError:
            raise too_deep from None
        if len(text) < 2 * MAX_DEPTH:
            return value
        level = [value]
        for _ in range(MAX_DEPTH + 1):
            members = (
                v.values() if type(v) is dict else v for v in level if type(v) in (dict, list)
            )
            if not (level := [member for each in members for member in each]):
                return value
        raise too_deep

    def _restored(self, text: str) -> float | None:
        value = float(text)
        if (number := self._numbers.get(repr(value))) is not None:
            return number
        return value if math.isfinite(value) else None

    def _plain(self, value: Any, changes: dict[str, str]) -> Any:
        root = [value]
        places: list[tuple[Any, Any]] = [(root, 0)]
        while places:  # Not by recursion, since a server chooses the depth.
            owner, key = places.pop()
            item = owner[key]
            if isinstance(item, list):
                owner[key] = item = list(item)
                places += ((item, at) for at in range(len(item)))
            elif isinstance(item, dict):
                owner[key] = item = {_whole(k, changes): v for k, v in item.items()}
                places += ((item, name) for name in item)
            elif isinstance(item, str):
                owner[key] = _whole(item, changes)
            elif isinstance(item, float):
                owner[key] = self._float(item, changes)
        return root[0]

    def _float(self, number: float, changes: dict[str, str]) -> float:
        value = float(number)
        key, kept = repr(value), None
        if isinstance(number, Number):
            exact = _same_value(number.text, key)
            if exact or math.isinf(value) or len(Decimal(key).as_tuple().digits) >= _TELLING_DIGITS:
                kept = number
            if not exact:
                changes["rounded"] = (
                    f"has numbers that a float cannot hold, such as {cut(number.text, 40)}. The "
                    "script had them rounded, and may have passed them on so"
                )
        if key in self._numbers and repr(self._numbers[key]) != repr(kept):
            self._numbers[key] = None
        elif len(self._numbers) < _MAX_NUMBERS:
            self._numbers[key] = kept
        return value


def _same_value(one: str, other: str) -> bool:
    try:
        return Decimal(one) == Decimal(other)
    except InvalidOperation:  # The exponent is past any limit.
        return False


def _whole(text: str, changes: dict[str, str]) -> str:
    whole, halves = _SURROGATE.subn("\ufffd", text)
    if halves:
        changes["surrogate"] = "has half of a surrogate pair, for which the script got U+FFFD"
    return whole


def _text(block: Any) -> str | None:
    is_text = isinstance(block, dict) and block.get("type", "text") == "text"
    return block["text"] if is_text and isinstance(block.get("text"), str) else None


def _texts(result: Json) -> list[str]:
    return [text for block in list_at(result, "content") if (text := _text(block)) is not None]


def _parsed(text: str) -> Any:
    """JSON, unless reading it as JSON would lose something, as with the version `3.10`."""
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return _NOT_JSON
    if isinstance(value, dict | list) or text in (compact(value), json.dumps(value)):
        return value
    return _NOT_JSON


def _not_repeated(blocks: list[Any], structured: Any) -> list[Any]:
    """SDKs repeat `structuredContent` as blocks: all of it, one field, or a field's items."""
    parts = [structured, *(structured.values() if isinstance(structured, dict) else ())]

    def repeats(block: Any, part: Any) -> bool:
        text = _text(block)
        return block == part or (text is not None and (text == part or _parsed(text) == part))

    for part in parts:
        if isinstance(part, list) and len(part) == len(blocks) and all(map(repeats, blocks, part)):
            return []

    def is_repeated(block: Any) -> bool:
        text = _text(block)
        if text is None:
            return block in parts
        return not text or text in parts or _parsed(text) in parts

    return [block for block in blocks if not is_repeated(block)]


def _unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("A key is repeated, and a dict would keep only its last value.")
    return fields


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON.")


_FINITE = json.JSONDecoder(parse_constant=lambda word: None)
_DECODER = json.JSONDecoder(
    object_pairs_hook=_unique_keys, parse_float=read_float, parse_constant=_refuse_constant
)
