"""Rewrites the variables in a string between a client's syntax and the proxy's."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from toolsearch.config.templates import HEADER, IDENTITY
from toolsearch.config.variables import variables_in

PLACES = ("userHome", "workspaceFolder", "workspaceFolderBasename", "pathSeparator", "/")
NAME = r"[A-Za-z_][A-Za-z0-9_]*"
BRACED = rf"\$\{{(?P<name>{NAME})(?::-(?P<default>[^}}]*))?\}}"

_ANY_BRACES = re.compile(r"\$\{[^}]*\}")
_OURS = re.compile(
    rf"\$(?P<escaped>\$)?\{{(?P<env>env:)?(?P<name>{NAME}|/)(?::-(?P<default>[^}}]*))?\}}"
)


class Unmovable(Exception):
    """An entry cannot be translated faithfully. The message is the bare reason."""


@dataclass(frozen=True)
class Dialect:
    """How one client writes variables. The default is a client that expands nothing."""

    pattern: str = "(?!)"
    """A reference. Its groups: `name` or `bare` with `default`, or `place`. One with none of
    them is something that only the client can fill in."""
    template: str = ""
    """How the client writes the variable `%s`."""
    has_defaults: bool = False
    has_places: bool = False
    keeps_unset: bool = False
    """Whether an unset `$name` stays as written, as in a script or a password."""

    def read(self, value: Any) -> Any:
        return each_string(value, self._read)

    def write(self, value: Any) -> Any:
        return each_string(value, lambda text: _OURS.sub(self._write, text))

    def _read(self, text: str) -> str:
        result, at = "", 0
        for found in re.finditer(self.pattern, text):
            result += _escape(text[at : found.start()])
            groups = found.groupdict()
            name = groups.get("name") or groups.get("bare")
            if result.endswith("$") or not (name or groups.get("place")):
                raise Unmovable(f"only the client can fill in {found[0]}")
            default = "" if groups.get("default") is None else f":-{groups['default']}"
            if self.keeps_unset and groups.get("bare") and name not in os.environ:
                default = f":-{found[0]}"
            kind = "env:" if name in (*PLACES, IDENTITY) else ""
            result += f"${{{kind}{name or groups['place']}{default}}}"
            at = found.end()
        return result + _escape(text[at:])

    def _write(self, found: re.Match[str]) -> str:
        name, default = found["name"], found["default"]
        if found["escaped"]:
            if not re.match(self.pattern, found[0][1:]):
                return found[0][1:]
        elif name in PLACES and not found["env"]:
            if self.has_places:
                return f"${{{name}}}"
        elif self.keeps_unset and default == f"${name}":
            return f"${name}"
        elif default is not None and self.has_defaults:
            return f"${{{name}:-{default}}}"
        elif self.template and not default:
            return self.template % name
        raise Unmovable(f"the client has no way to write {found[0]}")


EDITOR = Dialect(
    pattern=rf"\$\{{(?:env:(?P<name>{NAME})|(?P<place>{'|'.join(PLACES)})|[^}}]+)\}}",
    template="${env:%s}",
    has_places=True,
)
"""VS Code's, which Cursor took over."""


def _escape(literal: str) -> str:
    """Text that the client passed on as it was, such as a shell's own `${HOME}`."""

    def escaped(found: re.Match[str]) -> str:
        is_ours = variables_in(found[0]) or found[0].startswith(f"${{{HEADER}:")
        return f"${found[0]}" if is_ours else found[0]

    return _ANY_BRACES.sub(escaped, literal)


def each_string(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: each_string(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [each_string(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
