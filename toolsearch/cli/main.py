"""The `toolsearch` program. Only the command that is run gets imported."""

import gc
import importlib
import logging
import os
import sys

import click

from toolsearch.catalog.text import printable
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.version import VERSION

COMMANDS = (
    *("demo", "serve", "index", "search", "call", "run", "status", "bench", "forget"),
    *("history", "stats", "logs"),
    *("install", "uninstall", "add", "remove", "audit", "wrap", "hook"),
    *("pin", "unpin", "enable", "disable", "ui"),
    *("login", "logout", "changes", "approve"),
)


class _Commands(click.Group):
    """The commands, each imported when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"toolsearch.cli.{cmd_name}").command
        command.name = cmd_name
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="toolsearch")
def _program() -> None:
    """One MCP server that stands in for all of yours, and loads tool schemas on demand."""


def main() -> None:
    # Imports and listings make many objects that last. At the default of 700, looking among them
    # for cycles takes a tenth of the start.
    gc.set_threshold(20_000)
    for stream in (sys.stdout, sys.stderr):
        # A server's text may hold characters that the terminal's encoding lacks.
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    # The SDK logs tracebacks and whole URLs for faults that we report with secrets masked.
    logging.getLogger("mcp").setLevel(logging.CRITICAL)
    if sys.platform == "darwin":
        # FAISS and PyTorch each bring OpenMP, and the second to start would abort the process.
        os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
    try:
        # On Windows, click would expand `*`, `~` and variables in a wrapped server's arguments.
        _program(prog_name="toolsearch", windows_expand_args=sys.argv[1:2] != ["wrap"])
    except (ToolsearchError, OSError) as error:
        click.echo(f"toolsearch: {printable(str(error))}", err=True)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
