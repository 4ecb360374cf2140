"""`toolsearch wrap`, for its help and errors. A plain start skips click: see `launcher`."""

import click

from toolsearch.cli import options
from toolsearch.relay.command import launch_here, run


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
@click.option("--shared", is_flag=True, help="One process serves all your windows in this folder.")
@click.option("--state", type=click.Path(), metavar="DIR", help="The state folder, for the log.")
@options.index_option
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
def wrap_command(
    name: str,
    variables: tuple[str, ...],
    cwd: bool,
    shared: bool,
    state: str | None,
    index: str | None,
    words: tuple[str, ...],
) -> None:
    """Stand in for one stdio server under its own names, and start it on first use.

    `install --keep-names` registers this.
    """
    run(launch_here(name, [*words], variables, cwd, index, state, shared))
