"""What `install`, `uninstall` and `audit` ask and say."""

import json
from collections.abc import Iterable
from typing import Any

import click

from toolsearch.cli.common import say
from toolsearch.errors import ToolsearchError

scope_option = click.option(
    "--scope",
    type=click.Choice(["user", "project"]),
    help="Only the user's servers, or only this project's.",
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
tracked_option = click.option("--tracked", is_flag=True, help="Rewrite files that git tracks, too.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the change, and stop.")


def tell(lines: Iterable[str], *, err: bool) -> None:
    for line in lines:
        say(line, err=err)


def conclude(lines: Iterable[str], as_json: bool, data: Any) -> None:
    """With --json, words go to stderr, so that stdout holds one JSON value."""
    tell(lines, err=as_json)
    if as_json:
        click.echo(json.dumps(data, indent=2, default=str))


def require_yes(yes: bool) -> None:
    if not (yes or ask("Go ahead?")):
        raise ToolsearchError("Nothing was changed. To go ahead without being asked, add --yes.")


def may_start(commands: Iterable[tuple[str, str]]) -> bool:
    """A project's files may be a stranger's, so its servers are shown before any is started."""
    tell(["This project has servers of its own:"], err=True)
    # A line break in a command could push the part that matters out of sight.
    tell((f"  {name}: {line}".replace("\n", "\\n") for name, line in commands), err=True)
    return ask("Start them, to try them?")


def ask(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort as abort:
        if isinstance(abort.__context__, KeyboardInterrupt):
            raise
        click.echo(err=True)  # There is no one to answer.
        return False
