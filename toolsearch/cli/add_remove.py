"""`toolsearch add` and `remove`."""

import contextlib
import os
import re
import sys
from pathlib import Path

import click
from msgspec.structs import replace

from toolsearch.catalog.text import counted
from toolsearch.child.program import find_program
from toolsearch.cli import options
from toolsearch.cli.common import say
from toolsearch.cli.here import ambiguity, setup_here
from toolsearch.cli.prompts import tracked_option
from toolsearch.cli.status_text import remarks
from toolsearch.config.edit.document import Document, Table
from toolsearch.config.edit.entries import SERVERS, edit_lock, entries, remove_server
from toolsearch.config.edit.settings import SECTION
from toolsearch.config.environment import Environment
from toolsearch.config.extends import with_base
from toolsearch.config.inheritance import private_variables, with_private
from toolsearch.config.load import load_config, secrets_of
from toolsearch.config.pasted import is_pasted, pasted_entry
from toolsearch.config.setup import Setup
from toolsearch.config.system_variables import keyed, variable_key
from toolsearch.config.templates import IDENTITY
from toolsearch.config.text import decode
from toolsearch.config.variables import variables_in
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.install import additions
from toolsearch.install.additions import Addition, StagedAddition
from toolsearch.install.client_files import Places, pairs_at
from toolsearch.install.dialect import PLACES
from toolsearch.install.hints import who_gets
from toolsearch.install.keep_names.listings import save_for_wrappers
from toolsearch.install.keep_names.plan import CAPABILITIES
from toolsearch.install.lasting import require_lasting
from toolsearch.install.move.login import LoginNeed, login_need
from toolsearch.install.proxy_config import normalized
from toolsearch.install.registration import index_place
from toolsearch.proxy.status import collect_status
from toolsearch.proxy.switches import set_shared
from toolsearch.shell import shell_words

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
@click.argument("words", nargs=-1, metavar="[URL | JSON | -- COMMAND...]")
@click.option("--env", multiple=True, metavar="NAME=VALUE", help="For a command. Repeatable.")
@click.option("--header", multiple=True, metavar="'NAME: VALUE'", help="For a URL. Repeatable.")
@click.option(
    "--scope",
    type=click.Choice(["user", "project"]),
    default="user",
    help="For every folder, which is the default, or for this project alone.",
)
@click.option(
    "--shared/--no-shared",
    default=None,
    help="For a command: one process for all your windows. With NAME alone, it marks that server.",
)
@click.option("--no-check", is_flag=True, help="Save it without starting it.")
@tracked_option
@options.config_option
@options.index_option
def add_command(
    name: str,
    words: tuple[str, ...],
    env: tuple[str, ...],
    header: tuple[str, ...],
    scope: str,
    shared: bool | None,
    no_check: bool,
    tracked: bool,
    files: tuple[Path, ...],
    index: str | None,
) -> None:
    """Try a server, and give it to your clients if it works.

    JSON is an entry as a README prints it, or - to read it from stdin. Write '${VARIABLE}' in
    single quotes, and the config holds the name in place of the secret.
    """
    if not words:
        if shared is None or env or header:
            raise click.UsageError("Give a URL, an entry as JSON, or a command after --.")
        say("\n".join(set_shared(setup_here(files), name, shared)))
        return
    entry = _entry(name, words, env, header)
    if shared and "command" not in entry:
        raise ConfigError("--shared is for a command. A remote server has no process to share.")
    if files and scope == "project":
        raise ConfigError("--config names the file, so leave out --scope project.")
    setup, places = setup_here(files, whole=True), Places.here(Path.cwd())
    if scope == "project":
        places = Places.here(setup.project or places.repo_dirs[-1])
    entry |= {"shared": True} if shared else {}
    request = Addition(
        name, entry, places, scope == "project", files, index or setup.index, tracked
    )
    staged = additions.stage(request, setup)
    if staged.in_clients:
        require_lasting(None)
    outcome = _missing(entry) if no_check else _check(request, setup, staged)
    with edit_lock():  # A client may have written its files while the server started.
        staged = additions.stage(request, setup_here(files, whole=True))
        additions.apply(request, staged)
    setup = setup_here(files, whole=True)
    steps = list(who_gets(setup, name, entry, staged.in_clients))
    if not (steps or files):
        steps = ["No client uses toolsearch here yet. Next: toolsearch install"]
    where = " and ".join(str(file.path) for file in staged.files)
    say("\n".join([f"Added {name} to {where}.", *outcome, *steps]))


def _missing(entry: Table) -> list[str]:
    program = entry.get("command", "")
    where = keyed(dict(pairs_at(entry, "env"))).get("PATH")
    variables = {"PATH": where} if isinstance(where, str) else os.environ
    elsewhere = "${" in f"{program}{where}" or program.startswith("~") or "cwd" in entry
    if not program or elsewhere or find_program(program, variables, os.curdir):
        return []
    advice = "Install it, or give its whole path. A URL starts with https://."
    if " " in program:
        advice = "If that is a program and its arguments, leave out the quotes around them."
    return [f"{program} was not found here. {advice}"]


def _check(request: Addition, setup: Setup, staged: StagedAddition) -> list[str]:
    """Raises if the server fails. One that waits for a login or a variable has not failed."""
    name, entry = request.name, request.entry
    proxied = staged.configs or any(change.configs for change in staged.in_clients.values())
    not_added = f"{name} was not added. To save it as it is, add --no-check."
    if missing := _missing(entry):
        raise ToolsearchError("\n".join([*missing, not_added]))
    variables = dict(os.environ)
    for source in setup.sources:
        variables |= keyed(source.variables)
    environment = Environment(request.places.folder, variables)
    secrets = secrets_of(setup, environment) if proxied else {}
    config = load_config({SERVERS: {name: entry}}, environment=environment, secrets=secrets)
    if name in config.disabled:
        return [
            f"It is switched off, so it was not tried. See `toolsearch enable {shell_words(name)}`."
        ]
    if name in config.problems:
        known = {*variables, *secrets, *map(variable_key, (*PLACES, IDENTITY))}
        unset = [n for n in variables_in(entry) if variable_key(n) not in known]
        if not unset:
            raise ToolsearchError(f"{config.problems[name].cause}\n{not_added}")
        return [
            f"It was not tried, since this shell lacks {', '.join(unset)}. Set that where your "
            f"client starts. `toolsearch status {shell_words(name)}` tries the server."
        ]
    server = replace(config.servers[name], source=Path("the command"))
    if needed := [header for header, required in server.caller_headers.items() if required]:
        return [f"It was not tried, since each caller of the HTTP service sends {needed[0]}."]
    if proxied:  # As in the proxy, the variables that other entries name are not for this one.
        server = with_private(server, entry, _private_in(setup.files, variables) | server.private)
    config = replace(config, servers={name: server})
    [report] = collect_status(config, request.index, embed=False).servers
    login = f"toolsearch login {shell_words(name)}"
    if report.state == "ok":
        for client, change in staged.in_clients.items():
            if "command" in entry and not change.configs:
                index = index_place(request.index)
                save_for_wrappers(config.servers.values(), index, CAPABILITIES[client])
        cost = f"{counted(report.tools, 'tool')}, {report.tokens:,.0f} tokens"
        has_address = server.url and "url" not in server.templates
        need = login_need(server) if has_address else LoginNeed()
        if not need.refusal:
            offer = [f"It offers a login, which some tools may need: {login}"] * need.is_offered
            return [f"It works: {cost}.", *remarks(report), *offer]
    if report.state == "ok" or (f"`{login}`" in str(report.error) and not entry.get("headers")):
        return [f"It needs a login. Next: {login if proxied else 'log in to it in the client.'}"]
    raise ToolsearchError("\n".join([*remarks(report), not_added]))


def _private_in(files: tuple[Path, ...], variables: dict[str, str]) -> frozenset[str]:
    """The variables that the proxy gives only to the entries that name them."""
    used = []
    for path in files:
        with contextlib.suppress(ToolsearchError):
            config = Document.read(path)
            used += [config.table((SECTION,)), *map(with_base, entries(config).values())]
    return private_variables(used, variables, None)


def _entry(
    name: str, words: tuple[str, ...], env: tuple[str, ...], headers: tuple[str, ...]
) -> Table:
    if words == ("-",):
        entry = pasted_entry(name, decode(sys.stdin.buffer.read(), Path("the entry")))
    elif is_pasted(words[0]):
        if words[1:]:
            raise ConfigError("The shell split the JSON. Put single quotes around all of it.")
        entry = pasted_entry(name, words[0])
    elif _URL.match(words[0]):
        if words[1:]:
            raise ConfigError("A URL takes no arguments. For a token, use --header.")
        entry = {"type": "http", "url": words[0]}
    elif words[0].startswith("-"):
        raise ConfigError("The command starts with an option. Put --env and the like before --.")
    else:
        entry = normalized({"command": words[0], "args": list(words[1:])})
    is_command = "command" in entry
    if env and not is_command:
        raise ConfigError("A URL takes no --env. For a token, use --header.")
    if headers and is_command:
        raise ConfigError("--header is for a URL. For a command, use --env.")
    if env:
        entry["env"] = dict(pairs_at(entry, "env")) | _split(env, "=", "--env")
    if headers:
        entry["headers"] = dict(pairs_at(entry, "headers")) | _split(headers, ":", "--header")
    return entry if "cwd" in entry else _with_whole_paths(entry)


def _with_whole_paths(entry: Table) -> Table:
    """A client starts the proxy in some other folder."""
    entry, program, args = dict(entry), entry.get("command"), entry.get("args")
    # A bare name is looked for on PATH, even where a file here has it.
    if isinstance(program, str) and os.path.dirname(program):
        entry["command"] = _anchored(program)
    if isinstance(args, list):
        entry["args"] = [_anchored(word) if _is_file_here(str(word)) else word for word in args]
    if isinstance(named := entry.get("envFile"), str):
        entry["envFile"] = _anchored(named)
    return entry


def _anchored(word: str) -> str:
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
@options.whose_option
def remove_command(name: str, files: tuple[Path, ...], client: str | None) -> None:
    """Remove a server from the file that holds it."""
    if files and client:
        raise ConfigError("--config names the file, so leave out --client.")
    setup = setup_here(files, client)
    if client:  # A config that it reads may have that name for other clients alone.
        holders = {entry.file for entry in setup.placements(name) if client in entry.clients}
        if not holders:
            raise ConfigError(f'{client} gets no server "{name}" here. See `toolsearch status`.')
        setup = replace(setup, sources=tuple(s for s in setup.sources if s.path in holders))
    if name in setup.ambiguous:
        raise ConfigError(f'"{name}" was not removed: {ambiguity(setup.ambiguous[name])}')
    for line in remove_server(setup, name):
        say(line)
