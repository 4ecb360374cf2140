"""Finds the servers that a client has in the user's files and in a project's."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from toolsearch.config.edit.document import Document
from toolsearch.config.loops import serve_arguments
from toolsearch.config.reader import is_remark
from toolsearch.errors import ToolsearchError
from toolsearch.install.client_files import Places, ServerTable, list_at, value_at
from toolsearch.install.clients.base import Client
from toolsearch.install.journal import Journal
from toolsearch.install.wrapping import is_ranker, is_wrapped


@dataclass(frozen=True)
class Scope:
    """The tables of one project, or the user's, where `project` is None."""

    project: Path | None
    tables: tuple[ServerTable, ...]
    """From the lowest precedence to the highest."""


@dataclass(frozen=True)
class ClientServer:
    """A server in one of the client's files."""

    name: str
    table: ServerTable
    native: Any = field(repr=False)

    @property
    def is_proxy(self) -> bool:
        is_ours = is_wrapped(self.native) or is_ranker(self.name, self.native)
        return is_ours or proxy_arguments(self.native) is not None


def user_scope(client: Client, places: Places) -> Scope:
    return Scope(None, tuple(client.user_tables(places)))


def project_scope(client: Client, places: Places, folder: Path) -> Scope:
    """In the home folder, a project's file may be the very one that the user's scope has."""
    taken = {(os.path.realpath(table.path), table.keys) for table in client.user_tables(places)}
    tables = client.project_tables(places, folder)
    return Scope(
        folder, tuple(s for s in tables if (os.path.realpath(s.path), s.keys) not in taken)
    )


def nearest_scope(client: Client, places: Places) -> Scope:
    """The nearest folder of the repository that has servers; failing that, the working folder."""
    scopes = [project_scope(client, places, folder) for folder in places.repo_dirs]
    return next((scope for scope in scopes if any(servers_in(scope.tables))), scopes[0])


def servers_in(tables: Sequence[ServerTable]) -> Iterator[ClientServer]:
    for table in tables:
        for name, native in Document.read(table.path).table(table.keys).items():
            if isinstance(native, dict) or not is_remark(name):
                yield ClientServer(name, table, native)


def proxy_arguments(native: Any) -> list[str] | None:
    """What follows `serve`, if this entry starts the proxy."""
    return serve_arguments(command_words(native))


def command_words(native: Any) -> list[str]:
    return [str(word) for key in ("command", "args") for word in list_at(native, key)]


def readable_servers(client: Client, places: Places) -> tuple[list[ClientServer], list[str]]:
    """The client's servers, and what is wrong with each file that could not be read.

    A server that the proxy runs from a tracked file is left out.
    """
    found: list[ClientServer] = []
    problems = []
    with contextlib.suppress(OSError):
        tables = client.user_tables(places)
        for folder in places.repo_dirs:
            tables += project_scope(client, places, folder).tables
        for table in tables:
            try:
                found += servers_in([table])
            except ToolsearchError as problem:
                problems.append(str(problem))
        with contextlib.suppress(ToolsearchError):
            journal = Journal.load(client.name, places.folder)
            found = [server for server in found if not journal.following(server.table, server.name)]
    return found, list(dict.fromkeys(problems))


def direct_names(found: list[ClientServer]) -> list[str]:
    """The servers that the client starts itself: switched on, and not the proxy."""
    latest = {server.name: server for server in found}
    direct = [server for server in latest.values() if not server.is_proxy]
    return [server.name for server in direct if value_at(server.native, "enabled") is not False]
