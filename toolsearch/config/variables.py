"""Expands `${VAR}` and its relatives, as Claude Code and Cursor write them."""

import contextlib
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping

from toolsearch.config.environment import Environment
from toolsearch.config.system_variables import variable_key
from toolsearch.config.templates import HEADER, IDENTITY, SECRET, Slot
from toolsearch.errors import ConfigError

HEADER_NAME = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
_KEPT_FROM_SERVERS = ("authorization", "proxy-authorization", "mcp-session-id")
_MAX_NESTING = 8
# A default that may hold references of its own, as in `${A:-${HOME}/x}`.
_NESTED = r"(?:[^$}]|\$(?!\{)|\$\{" * _MAX_NESTING + r"[^}]*" + r"\})*+" * _MAX_NESTING
# The patterns are compiled on first use, which takes milliseconds. Many configs need neither.
_REFERENCE = (
    r"\$(?P<escaped>\$)?\{(?:(?P<kind>env|input|file|config|command|header):(?!-))?"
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
            names += [match["name"]] * (match["kind"] != HEADER) + variables_in(match["default"])
    return list(dict.fromkeys(names))


class Expander:
    """Expands one entry's strings, and remembers which variables it used."""

    def __init__(self, environment: Environment, secrets: Collection[str] = ()) -> None:
        """`secrets` are the names in `toolSearch.secrets`."""
        self.environment, self.secrets = environment, secrets
        self._open_slots: Collection[str] = ()
        self.from_file: Mapping[str, str] = {}
        """The variables of the entry's `envFile`, once that is read."""
        self.substituted: dict[str, str] = {}

    def expand(self, text: str) -> str:
        """Raises `ConfigError` with the bare cause; the caller knows the file and the key."""
        return re.sub(_REFERENCE, self._value, text) if "${" in text else text

    @contextlib.contextmanager
    def leaving_slots(self, *kinds: str) -> Iterator[None]:
        """Meanwhile `expand` gives templates with these kinds of slot, and refuses others."""
        self._open_slots = kinds
        try:
            yield
        finally:
            self._open_slots = ()

    def _value(self, match: re.Match[str]) -> str:
        name, kind, default = match["name"], match["kind"], match["default"]
        if match["escaped"]:
            return match[0][1:]
        if kind == HEADER:
            return self._marked(self._header(name, default))
        if kind is None and name == IDENTITY:
            return self._marked(Slot(IDENTITY))
        if kind not in (None, "env"):
            raise ConfigError(
                f"{match[0]} can be filled in only by the client that defines it. "
                "Use an environment variable, or envFile"
            )
        if kind is None and (place := _place(name, self.environment)) is not None:
            return place
        if (key := variable_key(name)) in self.secrets and key not in self.from_file:
            return self._marked(Slot(SECRET, key))
        value = self.from_file.get(key, self.environment.variables.get(key))
        if default is not None and not value:
            return self.expand(default)
        if value is None:
            raise ConfigError(
                f"the variable {name} is not set. Set it, or give a default: ${{{name}:-value}}"
            )
        self.substituted[name] = value
        return value

    def _header(self, name: str, default: str | None) -> Slot:
        if not re.fullmatch(HEADER_NAME, name):
            raise ConfigError(f'"{name}" is not the name of a header')
        if name.lower() in _KEPT_FROM_SERVERS:
            raise ConfigError(
                f"the header {name} is the caller's way into the proxy, and never goes to a "
                "server. Have callers send the server's key in another, such as X-Api-Key"
            )
        if default is not None and "\0" in (default := self.expand(default)):
            raise ConfigError(f"the default of the header {name} may have only plain variables")
        return Slot(HEADER, name, default)

    def _marked(self, slot: Slot) -> str:
        if slot.kind not in self._open_slots:
            places = "url, headers, env, args" + (
                ", cwd and oauth.clientSecret" if slot.kind == SECRET else " and cwd"
            )
            raise ConfigError(f"{slot.written} can stand only in a server's {places}")
        return slot.marked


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
