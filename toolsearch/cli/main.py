"""The `toolsearch` program. Only the command that is run gets imported."""

import importlib
import logging
import os
import sys

import click

from toolsearch.cli.common import say
from toolsearch.errors import ConfigError, ToolsearchError, UnknownServerError
from toolsearch.libraries import why_not_loaded
from toolsearch.version import VERSION

HEADINGS = {
    "Set up": ("demo", "install", "uninstall", "add", "remove", "set", "login", "logout"),
    "Serve": ("serve", "index"),
    "Use tools from the shell": ("search", "call", "run"),
    "Choose what the model gets": ("pin", "unpin", "enable", "disable", "changes", "approve"),
    "See what happens": ("status", "logs", "history", "stats", "forget", "ui"),
    "Measure": ("audit", "bench"),
}
HIDDEN = ("wrap", "hook")
"""Clients run these, from the entries that `install --keep-names` writes."""
_SHARED_MODULES = {
    "add_remove": ("add", "remove"),
    "changes": ("changes", "approve"),
    "history": ("history", "stats"),
    "login": ("login", "logout"),
    "status": ("status", "index"),
    "switches": ("pin", "unpin", "enable", "disable"),
}
"""Every other command has a module of its own name. There, its function is `NAME_command`."""


class _Commands(click.Group):
    """The commands, each imported when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in (*HEADINGS.values(), HIDDEN) for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return load_command(cmd_name) if cmd_name in self.list_commands(ctx) else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, names in HEADINGS.items():
            rows = [(f"{name:<9}", load_command(name).get_short_help_str(200)) for name in names]
            with formatter.section(heading):
                formatter.write_dl(rows)


def load_command(name: str) -> click.Command:
    home = next((module for module, names in _SHARED_MODULES.items() if name in names), name)
    module = importlib.import_module(f"toolsearch.cli.{home}")
    command: click.Command = getattr(module, f"{name}_command")
    return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="toolsearch")
def program() -> None:
    """One MCP server that stands in for all of yours, and loads tool schemas on demand."""


def main() -> None:
    # Windows gives a pipe or a file the old code page of the user's language.
    encoding = "utf-8" if sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ else None
    for stream in (sys.stdout, sys.stderr):
        # A server's text may hold characters that the terminal's encoding lacks.
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(encoding=encoding, errors="backslashreplace")
    if sys.platform == "darwin":
        # FAISS and PyTorch each bring OpenMP, and the second to start would abort the process.
        os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
    # The SDK logs tracebacks and whole URLs for faults that we report with secrets masked.
    logging.getLogger("mcp").setLevel(logging.CRITICAL)
    try:
        # On Windows, click would expand `*`, `~` and variables in every argument, quoted or not.
        program(prog_name="toolsearch", windows_expand_args=False)
    except ImportError as error:
        say(f"toolsearch: {why_not_loaded(error)}", err=True)
        sys.exit(1)
    except (ToolsearchError, OSError) as error:
        if isinstance(error, UnknownServerError):
            from toolsearch.install.hints import hint_if_elsewhere  # No start loads the installer.

            error.hint = hint_if_elsewhere(error.server) or error.hint
        say(f"toolsearch: {error}", err=True)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
