"""Which clients are here, and which servers they start by themselves."""

import contextlib
from pathlib import Path

from toolsearch.errors import ToolsearchError
from toolsearch.install.known import CLIENTS
from toolsearch.install.known.base import Client
from toolsearch.install.lenient import member
from toolsearch.install.places import Places
from toolsearch.install.scopes import Found, project_scope, proxy_arguments, servers_in


def servers_outside(folder: Path) -> dict[str, list[str]]:
    """By client, the servers that it has outside the proxy, for the user and in `folder`.

    It only reads, and passes over a file that cannot be read.
    """
    places = Places.here(folder)
    outside = {name: direct_names(readable(client, places)[0]) for name, client in CLIENTS.items()}
    return {client: names for client, names in outside.items() if names}


def readable(client: Client, places: Places) -> tuple[list[Found], list[str]]:
    """The client's servers, and what is wrong with each file that could not be read."""
    found: list[Found] = []
    problems = []
    with contextlib.suppress(OSError):
        sites = client.user_sites(places)
        for folder in places.lineage:
            sites += project_scope(client, places, folder).sites
        for site in sites:
            try:
                found += servers_in([site])
            except ToolsearchError as problem:
                problems.append(str(problem))
    return found, list(dict.fromkeys(problems))


def direct_names(found: list[Found]) -> list[str]:
    """Those that are switched on, and are not the proxy."""
    latest = {server.name: server.native for server in found}
    return [
        name
        for name, native in latest.items()
        if proxy_arguments(native) is None and member(native, "enabled") is not False
    ]
