"""What the installs add to the messages of the commands that edit the config."""

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path

from toolsearch.config.edit.document import Document, Table
from toolsearch.config.edit.entries import entries
from toolsearch.config.inheritance import ALLOWLIST
from toolsearch.config.setup import Setup
from toolsearch.errors import ToolsearchError
from toolsearch.install.clients import CLIENTS
from toolsearch.install.discovery import Discovery
from toolsearch.install.journal import Journal
from toolsearch.shell import shell_words


def who_gets(setup: Setup, name: str, entry: Table, restarting: Collection[str]) -> Iterator[str]:
    """For a server that was just added: each client's next step."""
    for connection in setup.connections:
        client, title = CLIENTS[connection.client], connection.title
        if client.name in restarting:
            yield f"Restart {title} to get it."
        elif client.name not in setup.clients_of(name):
            configs = _configs_of(client.name) if connection.proxied else []
            why = f"its proxy reads {configs[0]}" if configs else "it does not read that file"
            yield f"{title} will not see it: {why}."
        elif connection.problem:
            yield f"{title} will not see it: {connection.problem}"
        elif ALLOWLIST in (passed := client.forwarded([entry])):
            again = f"`toolsearch install {client.name}` again"
            yield f"{title} gets it through the proxy. If you set {ALLOWLIST}, run {again}."
        elif passed:
            names = ", ".join(passed)
            yield f"Run `toolsearch install {client.name}` again, so that it passes on {names}."
        else:
            yield f"{title} gets it through the proxy."


def hint_if_elsewhere(name: str) -> str:
    """For a name that the command's own set-up lacks."""
    here = Discovery(Path.cwd())()
    if here.placements(name):
        return "Your clients have one here: leave out --config and --client."
    for server in (server for server in here.outside if server.name == name):
        return server.note or (
            f"{server.clients[0]} has one outside the proxy, in {server.file}. "
            f"See `toolsearch install {server.clients[0]}`."
        )
    for path in dict.fromkeys(path for client in CLIENTS for path in _configs_of(client)):
        with contextlib.suppress(ToolsearchError):
            if name in entries(Document.read(path)):
                return (
                    f"For the one that `install` moved elsewhere, add --config {shell_words(path)}."
                )
    return ""


def _configs_of(client: str) -> list[Path]:
    """The files that the client's proxies read. For a hint, a damaged journal counts as empty."""
    try:
        return [path for scope in Journal.load(client).scopes for path in scope.configs]
    except ToolsearchError:
        return []
