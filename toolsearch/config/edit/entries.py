"""Finds, adds and removes the entries of servers in the proxy's config files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from toolsearch.config.edit import disk
from toolsearch.config.edit.document import Document, Table
from toolsearch.config.environment import PROCESS, Environment
from toolsearch.config.loops import starts_itself
from toolsearch.config.reader import ConfigObject
from toolsearch.config.servers import read_server
from toolsearch.config.settings import Settings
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
        if path.suffix == ".toml":  # It would be edited as TOML, which the proxy cannot read.
            raise ConfigError(f"{path}: the proxy's config is JSON. Give --config a .json file.")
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


def add_server(path: Path, name: str, entry: Table, *, keep_out_of_git: bool = False) -> None:
    if not name.strip():
        raise ConfigError("The server's name is empty. Give one, such as github.")
    # The client's environment is not this shell's, so only the entry's own form is checked.
    stand_ins = Expander(Environment(variables=dict.fromkeys(variables_in(entry), "1")))
    if starts_itself(
        read_server(name, ConfigObject(entry, path, name, stand_ins), Settings()), [path]
    ):
        raise ConfigError("That command is this proxy, which would start itself without end.")
    with edit_lock():
        config = Document.read(path)
        if name in entries(config):
            raise ToolsearchError(
                f'{path}: has a server "{name}" already. Choose another name, or remove it first.'
            )
        disk.require_writable(path)
        if keep_out_of_git:
            disk.require_untracked(path)
        # Any argument or URL may be a secret, whatever it looks like.
        disk.save(config.put(keys_of(config, name), entry), private=True)


def remove_server(paths: Sequence[Path], name: str) -> list[str]:
    """Removes the server from every file, since an earlier file's entry would take its place."""
    with edit_lock():
        holders = files_with(paths, name)
        for config in holders:
            disk.require_writable(config.path)
        said = []
        for config in holders:
            disk.save(config.drop(keys_of(config, name)))
            said.append(f"Removed {name} from {config.path}.")
            match entries(config)[name]:
                case {"clients": [_, *_] as clients}:
                    names = ", ".join(map(str, clients))
                    said.append(f"`uninstall` will not give it back to {names}.")
    return said


def files_with(paths: Sequence[Path], name: str) -> list[Document]:
    """The files that have an entry for the server, of which the last is in force. Never none."""
    configs = [Document.read(path) for path in reversed(dict.fromkeys(reversed(paths)))]
    if holders := [config for config in configs if name in entries(config)]:
        return holders
    known = [other for config in configs for other in entries(config)]
    near = nearest(name, known)
    hint = f'Did you mean "{near}"?' if near else f"It has: {', '.join(known) or 'none'}."
    raise UnknownServerError(name, f'{", ".join(map(str, paths))}: no server "{name}".', hint)
