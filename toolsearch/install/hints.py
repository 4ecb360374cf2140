"""What the journals of `install` add to the messages of the commands that edit the config."""

import contextlib
import os
from pathlib import Path

from toolsearch.config.edit.document import Document, Table
from toolsearch.config.edit.entries import entries
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.install.clients import CLIENTS
from toolsearch.install.journal import Journal


def notes_on_added(path: Path, entry: Table) -> list[str]:
    """What the user still has to do, so that each client's proxy can serve a new entry."""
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


def _configs_of(client: str) -> list[Path]:
    """The files that the client's proxies read. For a hint, a damaged journal counts as empty."""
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
