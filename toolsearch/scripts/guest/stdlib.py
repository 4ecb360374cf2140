"""The parts of Python's library that ordinary scripts use, and that the sandbox lacks.

Scripts import this file as `io`, `operator` and the other `ADDED_MODULES`. `rewrite` sends other
names here, such as `re.subn`.
"""

import asyncio
import datetime
import json
import pathlib
import re
import statistics
from typing import Any

ascii_lowercase = "abcdefghijklmnopqrstuvwxyz"
ascii_uppercase = ascii_lowercase.upper()
ascii_letters, digits = ascii_lowercase + ascii_uppercase, "0123456789"
punctuation, whitespace = r"""!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~""", " \t\n\r\x0b\x0c"
day_name = [datetime.date(2001, 1, day).strftime("%A") for day in range(1, 8)]
month_name = ["", *(datetime.date(2001, month, 1).strftime("%B") for month in range(1, 13))]
day_abbr, month_abbr = [name[:3] for name in day_name], [name[:3] for name in month_name]
UTC = datetime.timezone.utc  # noqa: UP017 - The sandbox lacks the alias.
Path = pathlib.Path
iterator = iter
"""Under a name that a script has not bound to something else."""
_AT_THE_END = r"(?:$|(?=\n\z))"
_ESCAPE = re.compile(r"(?s)(\\(?:0[0-7]{0,2}|[0-7]{3}|[0-9]{1,2}|g<\w+>|.))")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "f": "\f", "v": "\v", "a": "\a", "b": "\b"}


class StringIO:
    def __init__(self, initial_value: str = "", newline: str | None = "") -> None:
        if newline is None:
            initial_value = initial_value.replace("\r\n", "\n").replace("\r", "\n")
        self.parts, self.size, self.at = [initial_value], len(initial_value), 0
        self.lines: Any = None

    def getvalue(self) -> str:
        self.parts = ["".join(self.parts)]
        return self.parts[0]

    def write(self, text: str) -> int:
        if self.at < self.size:
            old = self.getvalue()
            self.parts = [old[: self.at], text, old[self.at + len(text) :]]
        else:
            self.parts.append(text)
        self.size = max(self.size, self.seek(self.at + len(text)))
        return len(text)

    def seek(self, at: int) -> int:
        self.at, self.lines = at, None
        return at

    def read(self) -> str:
        rest = self.getvalue()[self.at :]
        self.seek(self.size)
        return rest

    def readline(self) -> str:
        return self.__next__() if self.at < self.size else ""

    def readlines(self) -> list[str]:
        return list(self)

    def truncate(self, size: int | None = None) -> int:
        self.parts = [self.getvalue()[: self.at if size is None else size]]
        self.size, self.lines = len(self.parts[0]), None
        return self.size

    def close(self) -> None:
        pass

    def __next__(self) -> str:
        if self.lines is None:
            self.lines = iter(re.findall(r"[^\n]*\n|[^\n]+", self.getvalue()[self.at :]))
        line: str = next(self.lines)
        self.at += len(line)
        return line

    def __iter__(self) -> Any:
        return self

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: Any) -> None:
        pass


class Semaphore:
    """The sandbox has no futures to wait on, so a waiter sleeps, longer the further back it is."""

    def __init__(self, value: int = 1) -> None:
        self.admitted, self.tickets = value, 0

    async def acquire(self) -> bool:
        ticket = self.tickets = self.tickets + 1
        while ticket > self.admitted:
            await asyncio.sleep(0.001 * (ticket - self.admitted))
        return True

    def release(self) -> None:
        self.admitted += 1


async def gather(*awaitables: Any, return_exceptions: bool = False) -> Any:
    async def outcome(awaitable: Any) -> Any:
        try:
            return await awaitable
        except Exception as error:
            return error

    return await asyncio.gather(*(map(outcome, awaitables) if return_exceptions else awaitables))


def csv_lines(text: str) -> list[str]:
    """`splitlines` would drop the line ends inside a quoted field."""
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)


def loads(s: Any, **options: Any) -> Any:
    """`call_tool` has already parsed a result that is JSON."""
    return s if isinstance(s, (list, dict)) else json.loads(s, **options)


def anchored(function: Any, parameters: str, pattern: Any, *rest: Any, **named: Any) -> Any:
    """Call a function of `re` so that `$` also matches before a last line end, as in Python.

    That takes a lookahead, on which the sandbox gives up in a long text. So it is used only where
    it can make a difference.
    """
    given = dict(zip(parameters.split(), rest, strict=False)) | named
    if (
        isinstance(pattern, str)
        and "$" in pattern
        and given.get("string", "\n").endswith("\n")
        and not (given.get("flags", 0) & re.MULTILINE or re.match(r"\(\?[a-z]*m[a-z]*\)", pattern))
    ):
        parts = re.findall(r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.", pattern)
        pattern = "".join(_AT_THE_END if part == "$" else part for part in parts)
    return function(pattern, *rest, **named)


def pattern_of(regex: Any) -> Any:
    """A compiled pattern as the script wrote it, before `anchored`."""
    text = regex.pattern
    return text.replace(_AT_THE_END, "$") if isinstance(text, str) else text


def subn(pattern: Any, repl: Any, string: str, count: int = 0, flags: int = 0) -> tuple[str, int]:
    regex = re.compile(pattern, flags) if isinstance(pattern, str) else pattern
    matches = list(regex.finditer(string))[: count or None]
    if isinstance(repl, str):
        return sub(regex, repl, string, count), len(matches)
    # Indexing a string takes as long as the string is, unless it is ASCII.
    characters, parts, at = string if string.isascii() else list(string), [], 0
    for match in matches:
        parts += ["".join(characters[at : match.start()]), repl(match) or ""]
        at = match.end()
    return "".join([*parts, string[at:]]), len(matches)


def sub(pattern: Any, repl: Any, string: str, count: int = 0, flags: int = 0) -> str:
    if not isinstance(repl, str):
        return subn(pattern, repl, string, count, flags)[0]
    regex = re.compile(pattern, flags) if isinstance(pattern, str) else pattern
    if "\\" in repl and (match := regex.search(string)):
        parts = _ESCAPE.split(repl)
        parts[1::2] = [_spelled_out(escape[1:], match) for escape in parts[1::2]]
        repl = "".join(parts)
    return str(regex.sub(repl, string, count=count))


def _spelled_out(code: str, match: Any) -> str:
    r"""The sandbox writes \n as two characters, and \1x or a group that is missing as nothing."""
    if code.isdigit() and (code[0] == "0" or len(code) == 3):
        return chr(int(code, 8)).replace("\\", "\\\\")
    if code.isdigit() or len(code) > 1:
        group = code.removeprefix("g<").removesuffix(">")
        match.group(int(group) if group.isdigit() else group)  # Raises if there is none.
        return f"\\g<{group}>"
    return _ESCAPES.get(code, f"\\{code}")


def first(items: Any, step: Any) -> Any:
    """An iterator for `next`. The sandbox would run a generator expression to its end."""
    for item in items:
        if found := step(item):
            return iter(found)
    return iter([])


def utcnow() -> datetime.datetime:
    return datetime.datetime.now()  # The sandbox's time zone is UTC.


def utcfromtimestamp(seconds: float) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(seconds)


def isocalendar(day: Any) -> Any:
    from collections import namedtuple

    fields: Any = map(int, day.strftime("%G %V %u").split())
    return namedtuple("IsoCalendarDate", "year week weekday")(*fields)


def monthrange(year: int, month: int) -> tuple[int, int]:
    start, end = datetime.date(year, month, 1), datetime.date(year + month // 12, month % 12 + 1, 1)
    return start.weekday(), (end - start).days


def maketrans(old: Any, new: str = "", dropped: str = "") -> dict[int, Any]:
    pairs = old.items() if isinstance(old, dict) else zip(old, new, strict=True)
    table = {ord(key) if isinstance(key, str) else key: value for key, value in pairs}
    return table | {ord(character): None for character in dropped}


def translate(text: Any, table: Any, *rest: Any, **named: Any) -> Any:
    if not isinstance(text, str):
        return text.translate(table, *rest, **named)
    parts = [table.get(ord(character), character) for character in text]
    return "".join(chr(part) if isinstance(part, int) else part or "" for part in parts)


def escape(text: str, quote: bool = True) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return text.replace('"', "&quot;").replace("'", "&#x27;") if quote else text


def from_bytes(data: bytes, byteorder: str = "big") -> int:
    return int((data if byteorder == "big" else data[::-1]).hex() or "0", 16)


def correlation(x: Any, y: Any) -> float:
    mean_x, mean_y = statistics.fmean(x), statistics.fmean(y)
    products = [(a - mean_x) * (b - mean_y) for a, b in zip(x, y, strict=True)]
    return float(statistics.fmean(products) / statistics.pstdev(x) / statistics.pstdev(y))


def union(first: Any, *others: Any) -> Any:
    """The sandbox's methods of a set take exactly one other."""
    return first.union([member for other in others for member in other])


def intersection(first: Any, *others: Any) -> Any:
    return difference(first, *(first.difference(other) for other in others))


def difference(first: Any, *others: Any) -> Any:
    return first.difference(union(set(), *others))


def dedent(text: str) -> str:
    lines = [line if line.strip(" \t") else "" for line in text.split("\n")]
    margins = [line[: len(line) - len(line.lstrip(" \t"))] for line in lines if line] or [""]
    margin = min(margins)
    while not max(margins).startswith(margin):
        margin = margin[:-1]
    return "\n".join(line[len(margin) :] for line in lines)


def itemgetter(*keys: Any) -> Any:
    return lambda item: item[keys[0]] if len(keys) == 1 else tuple(item[key] for key in keys)


def attrgetter(*names: str) -> Any:
    return lambda item: itemgetter(*names)({name: getattr(item, name) for name in names})


def nlargest(n: int, items: Any, key: Any = None) -> list[Any]:
    return sorted(items, key=key, reverse=True)[: max(n, 0)]


def nsmallest(n: int, items: Any, key: Any = None) -> list[Any]:
    return sorted(items, key=key)[: max(n, 0)]


def asdict(value: Any) -> Any:
    if isinstance(value, list):
        return [asdict(member) for member in value]
    if isinstance(value, dict):
        return {key: asdict(member) for key, member in value.items()}
    try:
        return {name: asdict(getattr(value, name)) for name in value.__dataclass_fields__}
    except AttributeError:
        return value
