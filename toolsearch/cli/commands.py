"""The program's commands. Only the one that is run gets imported."""

import importlib

import click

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
def program() -> None:
    """One MCP server that stands in for all of yours, and loads tool schemas on demand."""
