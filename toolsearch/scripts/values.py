"""Carries values into a script and out of it."""

import datetime
import json
import math
import re
from decimal import Decimal
from typing import Any, NoReturn

from toolsearch.catalog.text import compact, size
from toolsearch.protocol.messages import Json

MAX_DEPTH = 100
_STAND_IN = re.compile(
    r"(?s)(dict_(?:keys|values|items))\(\[.*\]\)|(range)\(-?\d+, -?\d+(?:, -?\d+)?\)"
    r"|<(map|filter|\w+iterator|itertools\.\w+) object>|<(coroutine) (?:object \w+|\w+\(\d+\))>"
)
"""The sandbox hands these out as their repr, which a tool would take for the data."""


class TooLarge(ValueError):
    """A value's JSON would be past a limit."""


def text_in(result: Json) -> str | None:
    """A result's text blocks, joined; None if it has none."""
    content = result.get("content")
    texts = [
        block["text"]
        for block in (content if isinstance(content, list) else ())
        if isinstance(block, dict) and isinstance(block.get("text"), str)
    ]
    return "\n".join(texts) if texts else None


def value_of(result: Json) -> Any:
    """What `call_tool` gives a script for a tool's result."""
    if (structured := result.get("structuredContent")) is not None:
        return structured
    if (text := text_in(result)) is None:
        return result.get("content") or ""  # An image can still be passed on to another tool.
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError):
        return text


def as_json(value: Any, max_bytes: int) -> tuple[Any, int]:
    """A script's value in JSON's types, and about how many bytes it takes.

    The size is added up on the way, because a small value that holds one list many times can
    stand for more JSON than any machine could write.

    Raises `TooLarge`, `TypeError` or `ValueError`.
    """
    done: dict[int, tuple[Any, int, Any]] = {}
    """By a container's id: its conversion, its bytes, and itself, so that the id stays its own."""
    total = 0

    def convert(item: Any, depth: int) -> Any:
        nonlocal total
        before = total
        if id(item) in done:
            converted, cost, _ = done[id(item)]
            total += cost
        elif depth > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
        elif isinstance(item, list | tuple | set | frozenset):
            total += len(item) + 1
            converted = [convert(member, depth + 1) for member in item]
            done[id(item)] = (converted, total - before, item)
        elif isinstance(fields := getattr(item, "attributes", item), dict):
            total += 2 * len(fields) + 1
            converted = {
                _key(convert(key, depth + 1)): convert(member, depth + 1)
                for key, member in fields.items()
            }
            done[id(item)] = (converted, total - before, item)
        else:
            converted = _scalar(item)
            total += size(converted) + 2 if isinstance(converted, str) else len(str(converted))
        if total > max_bytes:
            raise TooLarge
        return converted

    return convert(value, 0), total


def _scalar(value: Any) -> Any:
    if isinstance(value, str) and (found := _STAND_IN.fullmatch(value)):
        kind = found[found.lastindex or 0]
        remedy = "that was not awaited" if kind == "coroutine" else "that needs list(...) around it"
        raise TypeError(f"it holds a {kind} object {remedy}")
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, Decimal | datetime.timedelta | Exception):
        return str(value)
    kind = "bytes" if isinstance(value, bytes) else "a function, a class or the like"
    raise TypeError(f"it holds {kind}")


def _key(key: Any) -> str:
    return key if isinstance(key, str) else compact(key)


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON.")
