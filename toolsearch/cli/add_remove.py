"""`toolsearch add` and `remove`."""

import os
import re
import shutil
from pathlib import Path

import click

from toolsearch.catalog.text import counted
from toolsearch.cli import options
from toolsearch.cli.common import config_of, say
from toolsearch.cli.here import setup_here
from toolsearch.cli.prompts import tracked_option
from toolsearch.cli.status import remarks
from toolsearch.config.edit.document import Table
from toolsearch.config.edit.entries import add_server, config_files, remove_server
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.install.hints import notes_on_added
from toolsearch.install.proxy_config import normalized, possible_secrets
from toolsearch.proxy.status import collect_status

_URL = re.compile(r"[a-z][a-z0-9+]*://", re.IGNORECASE)


class _Add(click.Command):
    """A command whose error for an unknown option explains `--`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            raise click.UsageError(
                f"{error.format_message()} If it is the server's, put -- before the command.", ctx
            ) from None


@click.command(cls=_Add)
@click.argument("name")
@click.argument("words", nargs=-1, required=True, metavar="(URL | -- COMMAND...)")
@click.option("--env", multiple=True, metavar="NAME=VALUE", help="For a command. Repeatable.")
@click.option("--header", multiple=True, metavar="'NAME: VALUE'", help="For a URL. Repeatable.")
@click.option("--no-check", is_flag=True, help="Do not start the server to see that it works.")
@tracked_option
@options.config_option
@options.index_option
def add_command(
    name: str,
    words: tuple[str, ...],
    env: tuple[str, ...],
    header: tuple[str, ...],
    no_check: bool,
    tracked: bool,
    files: tuple[Path, ...],
    index: str | None,
) -> None:
    """Add a server to the config, and try it.

    The entry stays even if the server fails. Write '${VARIABLE}' in single quotes, and the config
    holds the name in place of the secret.
    """
    entry = _entry(words, env, header)
    path = config_files(files)[-1]
    add_server(path, name, entry, keep_out_of_git=bool(possible_secrets(entry)) and not tracked)
    say("\n".join([f"Added {name} to {path}.", *notes_on_added(path, entry)]))
    program = entry.get("command", "")
    if program and "${" not in program and not shutil.which(program):
        say(f"{program} was not found here. {_advice_on_missing(program)}")
    elif not no_check:
        say("\n".join(_tried(name, files, index)))


def _advice_on_missing(program: str) -> str:
    if " " in program:
        return "If that is a program and its arguments, leave out the quotes around them."
    return "Install it, or give its whole path. A URL starts with https://."


def _tried(name: str, files: tuple[Path, ...], index: str | None) -> list[str]:
    """The entry stays even if it fails, since the client's environment may have what it lacks."""
    try:
        found = collect_status(config_of(files), index, only=[name], embed=False)
    except ToolsearchError as error:
        return [f"It was not tried. {error}"]
    [report] = (server for server in found.servers if server.name == name)
    if report.state == "ok":
        cost = f"{counted(report.tools, 'tool')}, {report.tokens:,.0f} tokens"
        return [f"It works: {cost}.", *remarks(report)]
    again = f"`toolsearch status {name}` tries it again, and `toolsearch remove {name}` drops it."
    return [*remarks(report), f"It does not work here yet. {again}"]


def _entry(words: tuple[str, ...], env: tuple[str, ...], headers: tuple[str, ...]) -> Table:
    if _URL.match(words[0]):
        if words[1:] or env:
            raise ConfigError("A URL takes no arguments and no --env. For a token, use --header.")
        entry = {"type": "http", "url": words[0], "headers": _split(headers, ":", "--header")}
    elif headers:
        raise ConfigError("--header is for a URL. For a command, use --env.")
    elif words[0].startswith("-"):
        raise ConfigError("The command starts with an option. Put --env and the like before --.")
    else:
        # A bare name is looked for on PATH, even where a file here has it.
        program = _anchored(words[0]) if os.path.dirname(words[0]) else words[0]
        args = [_anchored(word) if _is_file_here(word) else word for word in words[1:]]
        return normalized({"command": program, "args": args, "env": _split(env, "=", "--env")})
    return {key: value for key, value in entry.items() if value}


def _anchored(word: str) -> str:
    """A client starts the proxy in some other folder."""
    is_here = word.startswith(("./", "../", ".\\", "..\\")) or os.path.isfile(word)
    return str(Path(word).absolute()) if is_here else word


def _is_file_here(word: str) -> bool:
    """As `server.py` is. A folder may mean each project's own, and a plain word a subcommand."""
    return bool(os.path.dirname(word) or Path(word).suffix) and os.path.isfile(word)


def _split(pairs: tuple[str, ...], mark: str, option: str) -> dict[str, str]:
    parts = [pair.partition(mark) for pair in pairs]
    if not all(name.strip() and found for name, found, _ in parts):
        raise ConfigError(f"{option}: write each as NAME{mark}VALUE.")
    return {name.strip(): value.strip() if mark == ":" else value for name, _, value in parts}


@click.command()
@click.argument("name")
@options.config_option
@options.unused_index_option
def remove_command(name: str, files: tuple[Path, ...]) -> None:
    """Remove a server from the config."""
    for line in remove_server(setup_here(files), name):
        say(line)
