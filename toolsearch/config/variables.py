"""Expands `${VAR}` and its relatives, as Claude Code and Cursor write them."""

import json
import os
import re
from collections.abc import Mapping

from toolsearch.config.environment import Environment
from toolsearch.errors import ConfigError

_MAX_NESTING = 8
# A default that may hold references of its own, as in `${A:-${HOME}/x}`.
_NESTED = r"(?:[^$}]|\$(?!\{)|\$\{" * _MAX_NESTING + r"[^}]*" + r"\})*+" * _MAX_NESTING
# The patterns are compiled on first use, which takes milliseconds. Many configs need neither.
_REFERENCE = (
    r"\$(?P<escaped>\$)?\{(?:(?P<kind>env|input|file|config|command):(?!-))?"
    r"(?P<name>(?(kind)[^}:]+|(?:[A-Za-z_][A-Za-z0-9_]*|/)))"
    rf"(?::-(?P<default>(?(escaped)[^}}]*|(?:{_NESTED}|[^}}]*))))?\}}"
)


def variables_in(value: object) -> list[str]:
    """The names that a JSON value refers to, at any depth, set or not."""
    if "${" not in str(value):
        return []
    names = []
    for match in re.finditer(_REFERENCE, json.dumps(value)):
        if not match["escaped"]:
            names += [match["name"], *variables_in(match["default"])]
    return list(dict.fromkeys(names))


class Expander:
    """Expands one entry's strings, and remembers which variables it used."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.from_file: Mapping[str, str] = {}
        """The variables of the entry's `envFile`, once that is read."""
        self.substituted: dict[str, str] = {}

    def expand(self, text: str) -> str:
        """Raises `ConfigError` with the bare cause; the caller knows the file and the key."""
        return re.sub(_REFERENCE, self._value, text) if "${" in text else text

    def _value(self, match: re.Match[str]) -> str:
        name, kind, default = match["name"], match["kind"], match["default"]
        if match["escaped"]:
            return match[0][1:]
        if kind not in (None, "env"):
            raise ConfigError(
                f"{match[0]} can be filled in only by the client that defines it. "
                "Use an environment variable, or envFile"
            )
        if kind is None and (place := _place(name, self.environment)) is not None:
            return place
        value = self._variable(name.upper()) if os.name == "nt" else None
        value = self._variable(name) if value is None else value
        if default is not None and not value:
            return self.expand(default)
        if value is None:
            raise ConfigError(
                f"the variable {name} is not set. Set it, or give a default: ${{{name}:-value}}"
            )
        self.substituted[name] = value
        return value

    def _variable(self, name: str) -> str | None:
        return self.from_file.get(name, self.environment.variables.get(name))


def _place(name: str, environment: Environment) -> str | None:
    match name:
        case "userHome":
            return environment.expand_home("~")
        case "workspaceFolder":
            return str(environment.workspace)
        case "workspaceFolderBasename":
            return environment.workspace.name
        case "pathSeparator" | "/":
            return os.sep
    return None
