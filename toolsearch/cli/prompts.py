"""What `install`, `uninstall` and `audit` ask and say."""

import json
from collections.abc import Iterable
from typing import Any

import click

from toolsearch.catalog.text import printable
from toolsearch.errors import ToolsearchError

scope_option = click.option(
    "--scope",
    type=click.Choice(["user", "project"]),
    help="Only the user's servers, or only this project's.",
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the change, and stop.")


def say(lines: Iterable[str], as_json: bool) -> None:
    """With --json, words go to stderr, so that stdout holds one JSON value."""
    for line in lines:
        click.echo(printable(line), err=as_json)


def conclude(lines: Iterable[str], as_json: bool, data: Any) -> None:
    say(lines, as_json)
    if as_json:
        click.echo(json.dumps(data, indent=2, default=str))


def require_yes(yes: bool) -> None:
    if not (yes or _ask("Go ahead?")):
        raise ToolsearchError("Nothing was changed. To go ahead without being asked, add --yes.")


def may_start(commands: Iterable[tuple[str, str]]) -> bool:
    """A project's files may be a stranger's, so its servers are shown before any is started."""
    say(["This project has servers of its own:"], True)
    # A line break in a command could push the part that matters out of sight.
    say((f"  {name}: {line}".replace("\n", "\\n") for name, line in commands), True)
    return _ask("Start them, to measure them?")


def _ask(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort as abort:
        if isinstance(abort.__context__, KeyboardInterrupt):
            raise
        click.echo(err=True)  # There is no one to answer.
        return False
