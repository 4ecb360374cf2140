"""The servers and the index that a command works on: those named, or else this folder's."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from toolsearch.catalog.text import one_line
from toolsearch.config.edit.entries import config_files
from toolsearch.config.load import load_config
from toolsearch.config.options import parse_mode
from toolsearch.config.settings import Config
from toolsearch.config.setup import NO_CLIENT, Setup
from toolsearch.deferral.client_limits import limits_of
from toolsearch.deferral.unmatched import suggestion
from toolsearch.errors import ConfigError, KeyProblem


def setup_here(files: Sequence[Path], client: str | None = None, *, whole: bool = False) -> Setup:
    """With `files`, the clients' settings are read only for a `whole` report."""
    limits_of(client)  # Refuses a name that is no client's.
    if files and not whole:
        return Setup.of_files(config_files(files))
    from toolsearch.install.discovery import Discovery  # A script with --config does not wait.

    return Discovery(Path.cwd(), tuple(files) or None, client)()


def config_here(
    files: Sequence[Path],
    index: str | None,
    mode: str | None = None,
    client: str | None = None,
    *,
    whole: bool = False,
) -> tuple[Config, str | None]:
    """The config, and the index that goes with it."""
    setup = setup_here(files, client, whole=whole)
    parsed = None if mode is None else parse_mode(mode, "--mode")
    return load_config(setup, mode=parsed, client=client), index or setup.index


def index_here(files: Sequence[Path], index: str | None) -> str | None:
    return index or (None if files else setup_here(files).index)


def without_ambiguous(config: Config) -> Config:
    """For a command that acts on a server, and so must not guess which of two is meant."""
    problems = {
        name: KeyProblem(config.servers[name].source, name, ambiguity(clients))
        for name, clients in config.setup.ambiguous.items()
        if name in config.servers
    }
    servers = {name: server for name, server in config.servers.items() if name not in problems}
    return replace(config, servers=servers, problems={**config.problems, **problems})


def ambiguity(clients: Sequence[str]) -> str:
    flags = "--config or --client" if NO_CLIENT in clients else "--client"
    whose = " and ".join(clients)
    return f"{whose} have different servers or rules under this name. Choose with {flags}."


def unknown_server(config: Config, name: str) -> ConfigError:
    from toolsearch.install.hints import hint_if_elsewhere

    known = [*config.servers, *config.problems, *config.disabled]
    hint = hint_if_elsewhere(name) or suggestion(name, known) or "See `toolsearch status`."
    return ConfigError(f'There is no server "{one_line(name)}". {hint}')
