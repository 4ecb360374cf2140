"""Errors that a user is meant to read. Each names the thing, the cause and the next step."""


class ToolsearchError(Exception):
    """Something failed. The command line prints the message and exits with 1."""


class ConfigError(ToolsearchError):
    """The configuration or the usage is wrong. The command line exits with 2."""
