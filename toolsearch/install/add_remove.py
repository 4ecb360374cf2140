"""`add` and `remove`: edits one server in the proxy's config."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from toolsearch.config.environment import Environment
from toolsearch.config.loops import starts_itself
from toolsearch.config.section import Section
from toolsearch.config.servers import read_server
from toolsearch.config.settings import Settings
from toolsearch.config.variables import Expander, variables_in
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.install.client_files import list_at
from toolsearch.install.clients import CLIENTS
from toolsearch.install.dialect import PLACES
from toolsearch.install.edit import disk
from toolsearch.install.edit.document import Document, Table
from toolsearch.install.journal import Journal
from toolsearch.install.proxy_config import (
    CLIENTS_KEY,
    add_entry,
    edit_lock,
    entries,
    keys_of,
    possible_secrets,
)
from toolsearch.spelling import nearest


def add_server(path: Path, name: str, entry: Table, *, tracked: bool = False) -> list[str]:
    """Adds the entry, and returns notes on what else the user has to do."""
    if not name.strip():
        raise ConfigError("The server's name is empty. Give one, such as github.")
    variables = [variable for variable in variables_in(entry) if variable not in PLACES]
    # The client's environment is not this shell's, so only the entry's own form is checked.
    stand_ins = Expander(Environment(variables=dict.fromkeys(variables, "1")))
    if starts_itself(read_server(name, Section(entry, path, name, stand_ins), Settings()), [path]):
        raise ConfigError("That command is this proxy, which would start itself without end.")
    with edit_lock():
        config = Document.read(path)
        if name in entries(config):
            raise ToolsearchError(
                f'{path}: has a server "{name}" already. Choose another name, or remove it first.'
            )
        disk.require_writable(path)
        if possible_secrets(entry) and not tracked:
            disk.require_untracked(path)
        # Any argument or URL may be a secret, whatever it looks like.
        disk.save(add_entry(config, name, entry, None), private=True)
    notes = []
    for client in CLIENTS.values():
        configs = _configs_of(client.name)
        if configs and os.path.realpath(path) not in map(os.path.realpath, configs):
            notes.append(f"{client.title} will not see it: its proxy reads {configs[0]}.")
        elif configs and (passed := ", ".join(client.forwarded([entry]))):
            notes.append(
                f"Run `toolsearch install {client.name}` again, so that it passes on {passed}."
            )
    return notes


def remove_server(paths: Sequence[Path], name: str) -> list[str]:
    """Removes it from every file, since an earlier file's entry would take its place."""
    with edit_lock():
        holders = files_with(paths, name)
        for config in holders:
            disk.require_writable(config.path)
        said = []
        for config in holders:
            disk.save(config.drop(keys_of(config, name)))
            said.append(f"Removed {name} from {config.path}.")
            if clients := list_at(entries(config)[name], CLIENTS_KEY):
                said.append(f"`uninstall` will not give it back to {', '.join(map(str, clients))}.")
    return said


def files_with(paths: Sequence[Path], name: str) -> list[Document]:
    """The files that have an entry for the server, of which the last is in force. Never none."""
    configs = [Document.read(path) for path in reversed(dict.fromkeys(reversed(paths)))]
    if holders := [config for config in configs if name in entries(config)]:
        return holders
    known = [other for config in configs for other in entries(config)]
    near = nearest(name, known)
    hint = f'Did you mean "{near}"?' if near else f"It has: {', '.join(known) or 'none'}."
    hint = hint_if_elsewhere(name) or hint
    raise ToolsearchError(f'{", ".join(map(str, paths))}: no server "{name}". {hint}')


def _configs_of(client: str) -> list[Path]:
    """The files that its proxies read. They are for hints, so a damaged journal has none."""
    try:
        return [path for scope in Journal.load(client).scopes for path in scope.configs]
    except ToolsearchError:
        return []


def hint_if_elsewhere(name: str) -> str:
    for path in dict.fromkeys(path for client in CLIENTS for path in _configs_of(client)):
        with contextlib.suppress(ConfigError):
            if name in entries(Document.read(path)):
                return f"For the one that `install` moved, add --config {path}."
    return ""
