"""Takes typed values out of one JSON object. Every error names the file and the key.

This stands in for a validation library, whose import would double the proxy's time to open.
"""

import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from toolsearch.config.settings import EVERYTHING, Globs
from toolsearch.config.variables import Expander
from toolsearch.errors import ConfigError

_LARGEST = 2**53
_KINDS = {str: "a string", bool: "true or false", list: "a list", dict: "an object"}


class Section:
    """A missing key and `null` both give the default."""

    def __init__(self, data: Any, file: Path, path: str, expander: Expander) -> None:
        self.file, self._path, self.expander = file, path, expander
        if not isinstance(data, dict):
            raise self.error("", f"must be an object, not {_kind(data)}")
        self.data: Mapping[str, Any] = data
        self._known: set[str] = set()

    def error(self, key: str, cause: str) -> ConfigError:
        where = self._where(key) or "the file"
        return ConfigError(f"{self.file}: {where}: {cause}{'' if cause.endswith('?') else '.'}")

    def raw(self, key: str) -> Any:
        self._known.add(key)
        return self.data.get(key)

    def section(self, key: str) -> "Section":
        value = self.raw(key)
        return Section({} if value is None else value, self.file, self._where(key), self.expander)

    def text(self, key: str) -> str | None:
        value = self.raw(key)
        return None if value is None else self._expand(key, self._expect(key, value, str))

    def literal(self, key: str) -> str | None:
        """Text that a model will see, so no variable's value may go into it."""
        value = self.raw(key)
        return None if value is None else str(self._expect(key, value, str))

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.raw(key)
        return default if value is None else bool(self._expect(key, value, bool))

    def number(self, key: str, minimum: float = 0) -> float | None:
        value = self.raw(key)
        if value is None:
            return None
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise self.error(key, f"must be a number, not {_kind(value)}")
        if not minimum <= value <= _LARGEST or math.isnan(value):
            raise self.error(key, f"must be a finite number of at least {minimum:g}")
        return float(value)

    def whole(self, key: str, minimum: int = 0) -> int | None:
        value = self.number(key, minimum)
        if value is not None and not value.is_integer():
            raise self.error(key, f"must be a whole number, not {value:g}")
        return None if value is None else int(value)

    def choice(self, key: str, choices: Collection[str], default: str) -> str:
        value = self.text(key)
        if value is not None and value not in choices:
            raise self.error(key, f'"{value}" is not one of {", ".join(choices)}')
        return value or default

    def texts(self, key: str) -> tuple[str, ...]:
        value = self.raw(key)
        items = [] if value is None else self._expect(key, value, list)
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
        for key in self._unknown():
            raise self.error(key, f"is not a known key. Known: {', '.join(sorted(self._known))}")

    def reject_misspelt(self, foreign: Collection[str] = ()) -> None:
        """For an object that clients also put keys in: only a near miss of ours is an error."""
        for key in self._unknown():
            if key in foreign:
                continue
            from difflib import get_close_matches

            known = {name.lower(): name for name in self._known}
            plain = key.lower().replace("_", "").replace("-", "").strip()
            for near in get_close_matches(plain, known, 1, 0.75 if len(plain) < 6 else 0.8):
                raise self.error(key, f'is not a known key. Did you mean "{known[near]}"?')

    def _unknown(self) -> list[str]:
        return [key for key in self.data if key not in self._known and not is_remark(key)]

    def _where(self, key: str) -> str:
        return ".".join(part for part in (self._path, key) if part)

    def _expect(self, key: str, value: Any, kind: type) -> Any:
        if not isinstance(value, kind):
            raise self.error(key, f"must be {_KINDS[kind]}, not {_kind(value)}")
        return value

    def _scalar(self, key: str, value: Any) -> str:
        """People write `"PORT": 3000` and `"DEBUG": true`, and clients accept it."""
        if isinstance(value, bool | int | float):
            return str(value).lower()
        return self._expand(key, self._expect(key, value, str))

    def _expand(self, key: str, value: str) -> str:
        try:
            return self.expander.expand(value)
        except ConfigError as cause:
            raise self.error(key, str(cause)) from None


def is_remark(key: str) -> bool:
    """Keys that stand in for comments where a client allows only strict JSON."""
    return key.startswith(("//", "$", "#")) or key.lower().lstrip("_").startswith("comment")


def _kind(value: Any) -> str:
    return "null" if value is None else _KINDS.get(type(value), "a number")
