"""Errors that a user is meant to read. Each names the thing, the cause and the next step."""

from pathlib import Path
from typing import NamedTuple


class ToolsearchError(Exception):
    """Something failed. The command line prints the message and exits with 1."""

    def __init__(self, message: object = "", *, recorded: str = "") -> None:
        super().__init__(message)
        self.recorded = recorded
        """What the history gets instead, where the message quotes an argument or a server."""


class ConfigError(ToolsearchError):
    """The configuration or the usage is wrong. The command line exits with 2."""


class UnknownServerError(ToolsearchError):
    """No config file has this server. Whoever knows more of it may replace the `hint`."""

    def __init__(self, server: str, statement: str, hint: str, *details: str) -> None:
        super().__init__()
        self.server, self.statement, self.hint, self.details = server, statement, hint, details

    def __str__(self) -> str:
        return "\n".join([f"{self.statement} {self.hint}".strip(), *self.details])


class SecretKeyError(ToolsearchError):
    """The key of a service's logins is missing or wrong. Nothing was read or changed."""


class DamagedLogin(ToolsearchError):
    """A stored login was altered, or copied from another identity or server."""


class KeyProblem(NamedTuple):
    """What is wrong with one key of a config file."""

    file: Path
    key: str
    cause: str
    """Ends with its full stop or question mark."""

    def __str__(self) -> str:
        return f"{self.file}: {self.key}: {self.cause}"


class ConfigKeyError(ConfigError):
    """A `ConfigError` that is about one key."""

    def __init__(self, problem: KeyProblem) -> None:
        super().__init__(problem)
        self.problem = problem
