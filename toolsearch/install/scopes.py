"""Finds the servers that a client has in the user's files and in a project's."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from toolsearch.config.loops import serve_arguments
from toolsearch.config.section import is_remark
from toolsearch.install.edit.document import Document
from toolsearch.install.known.base import Client
from toolsearch.install.lenient import items
from toolsearch.install.places import Places, Site


@dataclass(frozen=True)
class Scope:
    project: Path | None
    """None for the user's."""
    sites: tuple[Site, ...]
    """From the lowest precedence to the highest."""


@dataclass(frozen=True)
class Found:
    name: str
    site: Site
    native: Any = field(repr=False)


def user_scope(client: Client, places: Places) -> Scope:
    return Scope(None, tuple(client.user_sites(places)))


def project_scope(client: Client, places: Places, folder: Path) -> Scope:
    """In the home folder, a project's file may be the very one that the user's scope has."""
    taken = {(os.path.realpath(site.path), site.keys) for site in client.user_sites(places)}
    sites = client.project_sites(places, folder)
    return Scope(folder, tuple(s for s in sites if (os.path.realpath(s.path), s.keys) not in taken))


def nearest_project(client: Client, places: Places) -> Scope:
    """The nearest folder of the repository that has servers; failing that, the working folder."""
    scopes = [project_scope(client, places, folder) for folder in places.lineage]
    return next((scope for scope in scopes if any(servers_in(scope.sites))), scopes[0])


def servers_in(sites: Sequence[Site]) -> Iterator[Found]:
    for site in sites:
        for name, native in Document.read(site.path).table(site.keys).items():
            if isinstance(native, dict) or not is_remark(name):
                yield Found(name, site, native)


def proxy_arguments(native: Any) -> list[str] | None:
    """What follows `serve`, if this entry starts the proxy."""
    return serve_arguments(
        [str(word) for key in ("command", "args") for word in items(native, key)]
    )
