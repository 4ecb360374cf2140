"""The sandbox's side of `call_tool` and of a script's result.

Values leave as JSON text. Left to itself, the sandbox would hand out an iterator or a function as
its repr, which the proxy could not tell from a string.
"""

import asyncio
import dataclasses
import datetime
import decimal
import json
import pathlib
from typing import Any, Callable  # noqa: UP035 - The sandbox has no collections.abc.

_AS_TEXT = (decimal.Decimal, datetime.timedelta, pathlib.Path, BaseException)


class Bridge:
    """One script's state."""

    def __init__(self) -> None:
        self.count = 0
        self.begun: dict[int, tuple[str, Any]] = {}

    def request(
        self, name: Any = None, arguments: Any = None, *, raw: Any = False, **stray: Any
    ) -> tuple[str, str, str, bool]:
        """Turn the arguments of `call_tool` into those of the proxy's function."""
        if stray or not isinstance(name, str) or not isinstance(arguments or {}, dict):
            name, wrong = str(name), 'Write call_tool("name", {"argument": value})'
            return name, "", wrong, False
        text, fault = self.dump(arguments) if arguments else ("{}", "")
        return name, text, fault, bool(raw)

    def dump(self, value: Any) -> tuple[str, str]:
        """Return the value's JSON, or the reason that it has none."""
        # An iterator can be read only once, and a second attempt meets it again.
        converted: dict[int, tuple[Any, Any]] = {}

        def convert(item: Any) -> Any:
            if id(item) not in converted:
                converted[id(item)] = (item, _with_text_keys(self.plain(item), convert))
            return converted[id(item)][1]

        try:
            try:
                return _compact(value, convert), ""
            except TypeError:
                return _compact(_with_text_keys(value, convert), convert), ""
        except RecursionError:
            return "", "it is nested more than 100 levels deep"
        except (TypeError, ValueError) as error:
            return "", str(error)

    def plain(self, item: Any) -> Any:
        kind = type(item).__name__
        if isinstance(item, (datetime.date, datetime.time)):
            return item.isoformat()
        if isinstance(item, _AS_TEXT):
            return str(item)
        if kind in ("coroutine", "Task"):
            raise TypeError("it holds a coroutine object that was not awaited")
        if kind == "bytes":
            raise TypeError("it holds bytes")
        if dataclasses.is_dataclass(item) and kind != "type":
            return {name: getattr(item, name) for name in item.__dataclass_fields__}
        try:
            members = iter(item)
        except TypeError:
            raise TypeError(f"it holds a {kind} object. Use a dict, a list or a string") from None
        return list(members)

    def tracked(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap an `async def`, so that a call of it that never finishes is noticed."""

        async def finish(coroutine: Any, key: int) -> Any:
            # A task can be asked whether it is done. A `finally` would hide an error's line.
            task = asyncio.create_task(coroutine)
            self.begun[key] = (name, task)
            value = await task
            self.begun.pop(key)
            return value

        def start(*arguments: Any, **keywords: Any) -> Any:
            coroutine = function(*arguments, **keywords)
            self.count += 1
            self.begun[self.count] = (name, None)
            return finish(coroutine, self.count)

        return start

    def unfinished(self) -> list[str]:
        return [name for name, task in self.begun.values() if task is None or not task.done()]


def _compact(value: Any, convert: Callable[[Any], Any]) -> str:
    return json.dumps(value, default=convert, ensure_ascii=False, separators=(",", ":"))


def _with_text_keys(value: Any, convert: Callable[[Any], Any]) -> Any:
    """JSON has no place for a key such as a tuple or a date."""
    if isinstance(value, (list, tuple)):
        return [_with_text_keys(member, convert) for member in value]
    if not isinstance(value, dict):
        return value
    fields = {}
    for key, member in value.items():
        plain = json.loads(_compact(key, convert))
        name = plain if isinstance(plain, str) else _compact(plain, convert)
        fields[name] = _with_text_keys(member, convert)
    return fields
