"""`toolsearch wrap`."""

import os
import re
from pathlib import Path

import click

from toolsearch.cli import options
from toolsearch.cli.common import log_to_stderr
from toolsearch.cli.serve import run_and_exit
from toolsearch.config.environment import Environment
from toolsearch.config.settings import Config, Mode, ServerSettings, Settings
from toolsearch.deferral.view import ViewKey
from toolsearch.proxy.core import ProxyCore
from toolsearch.serve.stdio import serve_stdio

_WEEK = 7 * 24 * 3600
"""For the proxy's time limits, so that only the client's own apply, as they did without it."""
_START_SECONDS = 45
"""Under the minute after which several clients give up on a call, so that they hear the cause."""
_STATE = "TOOLSEARCH_STATE"


@click.command()
@click.option("--name", required=True, help="The server's name in the index and the logs.")
@click.option(
    "--env",
    "variables",
    multiple=True,
    metavar="NAME",
    help="A variable that configures the server. With a new value, it is listed anew. Repeatable.",
)
@click.option("--cwd", is_flag=True, help="The working folder configures the server too.")
@click.option(
    "--state", type=click.Path(path_type=Path), metavar="DIR", help="The state folder, for the log."
)
@options.index_option
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
def wrap_command(
    name: str,
    variables: tuple[str, ...],
    cwd: bool,
    state: Path | None,
    index: str | None,
    words: tuple[str, ...],
) -> None:
    """Stand in for one stdio server under its own names, and start it on first use.

    `install --keep-names` registers this.
    """
    log_to_stderr()
    added = {_STATE: str(state)} if state else {}
    server = ServerSettings(
        name=name,
        command=words[0],
        args=words[1:],
        env={key: os.environ[key] for key in variables if key in os.environ},
        cwd=os.getcwd() if cwd else None,
        prefix="",
        start_seconds=_WEEK,
        lazy_start_seconds=_start_seconds(),
        stall_seconds=_WEEK,
        environment=Environment(variables={**added, **os.environ}),
        unset=frozenset(added.keys() - os.environ.keys()),
    )
    # A wrapper reads no config, so a user could not switch the history off.
    settings = Settings(
        role="wrapper", mode=Mode("false"), opening_wait_seconds=_WEEK, history=False
    )
    run_and_exit(serve_stdio(ProxyCore(Config({name: server}, settings), index), ViewKey()))


def _start_seconds() -> float:
    """`MCP_TIMEOUT` is the milliseconds that Claude Code gives a server to start."""
    given = os.environ.get("MCP_TIMEOUT", "")
    return int(given) / 1000 if re.fullmatch("[1-9][0-9]{0,9}", given) else _START_SECONDS
