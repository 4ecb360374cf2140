"""Options that several commands share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click


class UserPath(click.Path):
    """A path that may start with `~`, which the shells of Windows pass on as it is."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(os.path.expanduser(value), param, ctx)


class UserFile(click.File):
    """The same for a file that click opens."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(os.path.expanduser(value), param, ctx)


config_option = click.option(
    "--config",
    "files",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A config file. Repeat it, and a later file wins, server by server.",
)
index_option = click.option(
    "--index",
    "index",
    metavar="DIR",
    help="The index directory, or a postgresql:// URL.",
)
# Every command takes these two, so that a script can pass the same options to all of them.
_UNUSED = "Accepted as by every command, and not used."
unused_config_option = click.option(
    "--config", multiple=True, expose_value=False, metavar="FILE", help=_UNUSED
)
unused_index_option = click.option("--index", expose_value=False, metavar="DIR", help=_UNUSED)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
mode_option = click.option("--mode", metavar="M", help="auto, auto:N, true (defer) or false.")
profile_option = click.option("--profile", metavar="P", help="A profile of toolSearch.profiles.")
client_option = click.option(
    "--client",
    metavar="NAME",
    help="The client, such as claude-code, so that nothing stands where it would be cut.",
)
whose_option = click.option(
    "--client", metavar="NAME", help="Only the servers that this client gets, such as cursor."
)
follow_option = click.option("--follow", "-f", is_flag=True, help="Go on printing until Ctrl-C.")


def last_option(flag: str, default: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    about = f"The last N; 0 for all. Default: {default}."
    return click.option(
        flag, "-n", type=click.IntRange(0), default=default, metavar="N", help=about
    )
