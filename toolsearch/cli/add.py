"""`toolsearch add`."""

import re
import shutil
from pathlib import Path

import click

from toolsearch.cli.common import say
from toolsearch.cli.options import config_option, index_option
from toolsearch.clients import ours
from toolsearch.clients.by_hand import add_server
from toolsearch.clients.edit.document import Table
from toolsearch.errors import ConfigError

_URL = re.compile(r"[a-z][a-z0-9+]*://", re.IGNORECASE)


@click.command()
@click.argument("name")
@click.argument("words", nargs=-1, required=True, metavar="(URL | -- COMMAND...)")
@click.option("--env", multiple=True, metavar="NAME=VALUE", help="For a command. Repeatable.")
@click.option("--header", multiple=True, metavar="'NAME: VALUE'", help="For a URL. Repeatable.")
@config_option
@index_option
def command(
    name: str,
    words: tuple[str, ...],
    env: tuple[str, ...],
    header: tuple[str, ...],
    files: tuple[Path, ...],
    index: str | None,
) -> None:
    """Add a server to the config.

    Write '${VARIABLE}' in single quotes, and the config holds the name in place of the secret.
    """
    del index  # A running proxy indexes the new server by itself.
    entry = _entry(words, env, header)
    path = ours.config_files(files)[-1]
    notes = add_server(path, name, entry)
    program = entry.get("command", "")
    if program and "${" not in program and not shutil.which(program):
        notes.append(f"{program} was not found here. If it has arguments, leave out the quotes.")
    say("\n".join([f"Added {name} to {path}.", *notes]))


def _entry(words: tuple[str, ...], env: tuple[str, ...], headers: tuple[str, ...]) -> Table:
    if _URL.match(words[0]):
        if words[1:] or env:
            raise ConfigError("A URL takes no arguments and no --env. For a token, use --header.")
        entry = {"type": "http", "url": words[0], "headers": _split(headers, ":", "--header")}
    elif headers:
        raise ConfigError("--header is for a URL. For a command, use --env.")
    else:
        # A client starts the proxy in some other folder.
        is_relative = words[0].startswith(("./", "../", ".\\", "..\\"))
        program = str(Path(words[0]).absolute()) if is_relative else words[0]
        return ours.plain(
            {"command": program, "args": [*words[1:]], "env": _split(env, "=", "--env")}
        )
    return {key: value for key, value in entry.items() if value}


def _split(pairs: tuple[str, ...], mark: str, option: str) -> dict[str, str]:
    parts = [pair.partition(mark) for pair in pairs]
    if not all(name.strip() and found for name, found, _ in parts):
        raise ConfigError(f"{option}: write each as NAME{mark}VALUE.")
    return {name.strip(): value.strip() if mark == ":" else value for name, _, value in parts}
