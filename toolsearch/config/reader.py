"""Takes typed values out of one JSON object. Every error names the file and the key."""

import re
from collections.abc import Collection
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from toolsearch.config.settings import EVERYTHING, Globs
from toolsearch.config.variables import Expander
from toolsearch.errors import ConfigError, ConfigKeyError, KeyProblem
from toolsearch.spelling import nearest

_TYPE_WORDS: dict[Any, str] = {
    bool: "true or false",
    int: "a number",
    float: "a number",
    str: "a string",
    list: "a list",
    tuple: "a list",
    dict: "an object",
    NoneType: "null",
}


class ConfigObject:
    """One JSON object of a config file. A missing key and `null` both give the default."""

    def __init__(self, data: Any, file: Path, path: str, expander: Expander) -> None:
        self.file, self._path, self.expander = file, path, expander
        self.data: dict[str, Any] = self._convert("", data, dict)
        self._known: set[str] = set()

    def error(self, key: str, cause: str) -> ConfigKeyError:
        cause += "" if cause.endswith(("?", ".")) else "."
        return ConfigKeyError(KeyProblem(self.file, self._where(key) or "the file", cause))

    def raw(self, key: str) -> Any:
        self._known.add(key)
        return self.data.get(key)

    def section(self, key: str) -> "ConfigObject":
        value = self.raw(key)
        return ConfigObject(
            {} if value is None else value, self.file, self._where(key), self.expander
        )

    def get(self, key: str, kind: Any, *, expand: bool = True) -> Any:
        """The key's value as that type, or None. In a string, variables are expanded."""
        value = self.raw(key)
        if expand and isinstance(value, str):
            value = self._expand(key, value)
        return None if value is None else self._convert(key, value, kind)

    def read_keys(self, settings: Any) -> dict[str, Any]:
        """By field, what this object gives for the `Key` fields of a class of settings."""
        keys = key_fields(settings)
        self._known.update(keys)
        return {
            keys[key][0]: self.get(key, keys[key][1])
            for key, value in self.data.items()
            if key in keys and value is not None
        }

    def text(self, key: str, *, expand: bool = True) -> str | None:
        """No variable's value may go into text that a model will see, so that is not expanded."""
        text: str | None = self.get(key, str, expand=expand)
        return text

    def texts(self, key: str) -> tuple[str, ...]:
        items = self.get(key, list) or ()
        return tuple(self._scalar(f"{key}[{at}]", item) for at, item in enumerate(items))

    def text_map(self, key: str) -> dict[str, str]:
        items = self.section(key).data.items()
        return {name: self._scalar(f"{key}.{name}", v) for name, v in items if v is not None}

    def globs(self, key: str, *, or_flag: bool = False) -> Globs | None:
        value = self.raw(key)
        if value is None:
            return None
        if or_flag and isinstance(value, bool):
            return EVERYTHING if value else ()
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            flag = "true, false or " if or_flag else ""
            raise self.error(key, f'must be {flag}a list of patterns, such as ["get_*"]')
        return tuple(value)

    def reject_unknown(self) -> None:
        """For an object that is all ours. Call it after every key has been read."""
        self.reject_misspelt()
        for key in self.data:
            if key not in self._known and not is_remark(key):
                known = ", ".join(sorted(self._known))
                raise self.error(key, f"is not a known key. Known: {known}")

    def reject_misspelt(self, foreign: Collection[str] = ()) -> None:
        """For an object that clients also put keys in: only a near miss of ours is an error.

        Call it after every key has been read.
        """
        for key in self.data:
            if key in self._known or key in foreign or is_remark(key):
                continue
            plain = key.replace("_", "").replace("-", "").strip()
            if meant := nearest(plain, sorted(self._known), 0.75 if len(plain) < 6 else 0.8):
                raise self.error(key, f'is not a known key. Did you mean "{meant}"?')

    def _where(self, key: str) -> str:
        return ".".join(part for part in (self._path, key) if part)

    def _convert(self, key: str, value: Any, kind: Any) -> Any:
        if isinstance(value, float) and value.is_integer():
            value = int(value)  # JSON has one kind of number, so 2e5 is a whole one.
        try:
            return msgspec.convert(value, kind)
        except (msgspec.ValidationError, UnicodeError):
            raise self.error(key, _mismatch(value, kind)) from None

    def _scalar(self, key: str, value: Any) -> str:
        """People write `"PORT": 3000` and `"DEBUG": true`, and clients accept it."""
        if isinstance(value, bool | int | float):
            return str(value).lower()
        return self._expand(key, self._convert(key, value, str))

    def _expand(self, key: str, value: str) -> str:
        try:
            return self.expander.expand(value)
        except ConfigError as cause:
            raise self.error(key, str(cause)) from None


@cache
def key_fields(settings: Any) -> dict[str, tuple[str, Any]]:
    """By key, the name and the type of each `Key` field of a class of settings."""
    return {
        re.sub("_(.)", lambda letter: letter[1].upper(), name): (name, kind)
        for name, kind in settings.__annotations__.items()
        if get_args(kind)[-1:] == ("key",)
    }


def _mismatch(value: Any, kind: Any) -> str:
    """Why a value is not of that type, in the words of a user who writes JSON."""
    bounds = msgspec.Meta()
    while get_origin(kind) in (Annotated, Union, UnionType):
        kind, *notes = get_args(kind)
        bounds = next((note for note in notes if isinstance(note, msgspec.Meta)), bounds)
    origin = get_origin(kind) or kind
    if origin is Literal and isinstance(value, str):
        return f'"{value}" is not one of {", ".join(get_args(kind))}'
    if origin is tuple and isinstance(value, list | tuple):
        at = next((at for at, item in enumerate(value) if not isinstance(item, str)), 0)
        return f"{_mismatch(value[at], str)} at `[{at}]`"
    wanted = _TYPE_WORDS.get(origin, "a string")
    given = _TYPE_WORDS.get(type(value), type(value).__name__)
    if wanted != given:
        return f"must be {wanted}, not {given}"
    if kind is int and isinstance(value, float):
        return "must be a whole number, not a fraction"
    if bounds.le is not None and value > bounds.le:
        return f"must be a number of at most {bounds.le}"
    return f"must be a number of at least {bounds.ge}"


def is_remark(key: str) -> bool:
    """Keys that stand in for comments where a client allows only strict JSON."""
    return key.startswith(("//", "$", "#")) or key.lower().lstrip("_").startswith("comment")
