"""Finds, adds and removes the entries of servers in the proxy's config files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from toolsearch.config.client_formats import refuse_toml
from toolsearch.config.edit import disk
from toolsearch.config.edit.document import Document, Table
from toolsearch.config.environment import PROCESS, Environment
from toolsearch.config.loops import starts_itself
from toolsearch.config.reader import ConfigObject
from toolsearch.config.servers import read_server
from toolsearch.config.settings import Settings
from toolsearch.config.setup import Setup
from toolsearch.config.system_variables import keyed
from toolsearch.config.variables import Expander, variables_in
from toolsearch.errors import ConfigError, ToolsearchError, UnknownServerError
from toolsearch.spelling import nearest

SERVERS = "mcpServers"
_LOCK_SECONDS = 30


def config_files(named: Sequence[Path]) -> tuple[Path, ...]:
    """The absolute paths of the named files, or of the default one. Edits go to the last."""
    paths = tuple(
        Path(os.path.abspath(path.expanduser())) for path in named or [PROCESS.default_config]
    )
    for path in paths:
        refuse_toml(path)  # It would be edited as TOML, which the proxy cannot read.
    return paths


def entries(config: Document) -> Table:
    return config.table(("servers",)) | config.table((SERVERS,))


def keys_of(config: Document, name: str) -> tuple[str, str]:
    """A config may be VS Code's file, which says `servers`."""
    in_other = name in config.table(("servers",)) and name not in config.table((SERVERS,))
    return ("servers" if in_other else SERVERS, name)


@contextmanager
def edit_lock() -> Iterator[None]:
    """Keeps two of our commands from reading a file and then each writing its own version."""
    folder = PROCESS.state_dir / "installs"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with FileLock(folder / "lock", timeout=_LOCK_SECONDS, mode=0o600):
            yield
    except Timeout:
        raise ToolsearchError(
            f"{folder / 'lock'}: another toolsearch command is editing. Let it finish first."
        ) from None


def check_form(path: Path, name: str, entry: Table) -> None:
    """The client's environment is not this shell's, so only the entry's own form is checked."""
    if not name.strip():
        raise ConfigError("The server's name is empty. Give one, such as github.")
    stand_ins = Expander(Environment(variables=keyed(dict.fromkeys(variables_in(entry), "1"))))
    if starts_itself(
        read_server(name, ConfigObject(entry, path, name, stand_ins), Settings()), [path]
    ):
        raise ConfigError("That command is this proxy, which would start itself without end.")


def remove_server(setup: Setup, name: str) -> list[str]:
    """Removes the server from every file, since an earlier file's entry would take its place.

    But a project's server goes alone: the user's one of that name serves other projects too.
    """
    with edit_lock():
        placements = setup.placements(name)
        in_project = any(placement.project for placement in placements)
        wrapped = [p for p in placements if p.kind == "wrapped" and bool(p.project) == in_project]
        drops = [(Document.read(placement.file), placement.keys) for placement in wrapped]
        level = {source.path for source in setup.sources if bool(source.project) == in_project}
        for config in _holders(setup, name) if wrapped else files_with(setup, name):
            drops += [(config, keys_of(config, name))] * (config.path in level)
        for file, _ in drops:
            disk.require_writable(file.path)
        said = []
        for file, keys in drops:
            disk.save(file.drop(keys))
            said.append(f"Removed {name} from {file.path}.")
            match file.table(keys[:-1]).get(name):
                case {"clients": [_, *_] as clients}:
                    names = ", ".join(map(str, clients))
                    said.append(f"`uninstall` will not give it back to {names}.")
    return said


def files_with(setup: Setup, name: str) -> list[Document]:
    """The configs with an entry for the server, of which the last is in force. Never none."""
    if holders := _holders(setup, name):
        return holders
    known = [other for path in setup.files for other in entries(Document.read(path))]
    known += [other for source in setup.sources for other in source.wrapped or ()]
    near = nearest(name, known)
    hint = f'Did you mean "{near}"?' if near else f"It has: {', '.join(known) or 'none'}."
    where = ", ".join(dict.fromkeys(str(source.path) for source in setup.sources))
    raise UnknownServerError(name, f'{where or PROCESS.default_config}: no server "{name}".', hint)


def _holders(setup: Setup, name: str) -> list[Document]:
    configs = map(Document.read, reversed(dict.fromkeys(reversed(setup.files))))
    return [config for config in configs if name in entries(config)]
