"""Resource URIs across servers. They stay as they are, except where two servers share one."""

import re
from collections.abc import Mapping
from functools import cached_property
from urllib.parse import quote

from toolsearch.catalog.apps import SCHEME, interfaces_of
from toolsearch.catalog.blocks import HAS_INTERFACE
from toolsearch.catalog.catalog import ServerTools
from toolsearch.catalog.text import compact
from toolsearch.protocol.messages import Json

_START, _START_FOR_APPS = "toolsearch://server/", f"{SCHEME}toolsearch/"
_MAX_WATCHED = 100
"""Each takes a pass over a result's text."""
_EXPRESSION = re.compile(r"\{[^{}]*\}")


def scheme_of(uri: str) -> str:
    """With its colon."""
    return "".join(uri.partition(":")[:2])


def _prefix(start: str, server: str) -> str:
    return f"{start}{quote(server, safe='', errors='replace')}/"


class Resources:
    """The first server by name keeps a URI, and later ones get it qualified."""

    def __init__(self, servers: Mapping[str, ServerTools], *, apps: bool = False) -> None:
        """For a client that draws `apps`, a tool's interface counts even if no list has it."""
        self._apps = apps
        self.interfaces: dict[str, list[str]] = {}
        """By URI, the servers whose tools have it as their interface."""
        for name in servers if apps else ():
            tools = servers[name].listing.tools
            for uri in {u for at in tools.marked(HAS_INTERFACE) for u in interfaces_of(tools[at])}:
                self.interfaces.setdefault(uri, []).append(name)
        self._listings = {
            name: entry.listing
            for name, entry in servers.items()
            if "resources" in entry.listing.capabilities
            or (apps and entry.listing.tools.has_an_app)
        }
        self.servers = list(self._listings)
        self.offering = [n for n, own in self._listings.items() if own.resources or own.templates]
        """Many servers declare the capability and have no resources."""
        self._owners = {uri: owners[0] for uri, owners in self.interfaces.items()}
        self._template_owners: dict[str, str] = {}
        for server, listing in self._listings.items():
            for entry in listing.resources:
                self._owners.setdefault(entry["uri"], server)
            for entry in listing.templates:
                self._template_owners.setdefault(entry["uriTemplate"], server)
        self._described: dict[str, list[str]] = {}
        self._of_others: dict[str, Mapping[str, set[str]]] = {}

    def qualified(self, server: str, uri: str) -> str:
        """Names the server. The original follows whole, so a template still expands."""
        keeps_scheme = self._apps and uri.startswith(SCHEME)  # A host draws no other.
        return _prefix(_START_FOR_APPS if keeps_scheme else _START, server) + uri

    def interface(self, server: str, uri: str) -> str:
        """The public form of an interface's URI. No server keeps one that several have."""
        its_own = self.interfaces.get(uri) == [server] and self.named(uri) == (server, uri)
        return uri if its_own else self.qualified(server, uri)

    def entries(self, kind: str) -> list[tuple[str, Json]]:
        """All `resources` or `templates`, each with its server, and as that listed it."""
        return [(n, entry) for n, own in self._listings.items() for entry in getattr(own, kind)]

    def named(self, uri: str) -> tuple[str, str] | None:
        """The server and its own URI, for a URI or a template that is qualified or listed."""
        for start in (_START, _START_FOR_APPS):
            for server in self.servers if uri.startswith(start) else ():
                if uri.startswith(prefix := _prefix(start, server)):
                    return server, uri.removeprefix(prefix)
        owner = self._owners.get(uri) or self._template_owners.get(uri)
        return (owner, uri) if owner else None

    def matching(self, uri: str) -> list[str]:
        """The servers with a template that `uri` could come from, the most specific first."""
        return list(dict.fromkeys(server for parts, server in self._patterns if _fits(parts, uri)))

    def claims(self, server: str, uri: str) -> bool:
        listing = self._listings[server]
        return any(entry["uri"] == uri for entry in listing.resources) or any(
            _fits(_EXPRESSION.split(entry["uriTemplate"]), uri) for entry in listing.templates
        )

    @cached_property
    def colliding(self) -> Mapping[str, list[str]]:
        """By server, its URIs and the starts of its templates that may lead to another server."""
        found: dict[str, list[str]] = {}
        for server, entry in self.entries("resources"):
            if self._owners[entry["uri"]] != server:
                found.setdefault(server, []).append(entry["uri"])
        starts = {(n, _EXPRESSION.split(t["uriTemplate"])[0]) for n, t in self.entries("templates")}
        others = [*starts, *((server, uri) for uri, server in self._owners.items())]
        for server, start in starts if len(self.offering) > 1 else ():
            if any(n != server and (u.startswith(start) or start.startswith(u)) for n, u in others):
                found.setdefault(server, []).append(start)
        return found

    def offered_by_others(self, server: str) -> Mapping[str, set[str]]:
        """By scheme, the other servers' URIs and starts of templates. Of very many, the scheme."""
        if server not in self._of_others:
            found: dict[str, set[str]] = {}
            for other in self.offering if server in self._listings else ():
                listing = self._listings[other]
                starts = (_EXPRESSION.split(t["uriTemplate"])[0] for t in listing.templates)
                for uri in (*(r["uri"] for r in listing.resources), *starts):
                    if other != server:
                        found.setdefault(scheme_of(uri), set()).add(uri)
            self._of_others[server] = {
                scheme: uris if len(uris) <= _MAX_WATCHED else {scheme}
                for scheme, uris in found.items()
            }
        return self._of_others[server]

    def described(self, server: str) -> list[str]:
        """Those of `colliding` that the server's instructions, tools or prompts name."""
        if server not in self.colliding:
            return []
        if server not in self._described:
            listing = self._listings[server]
            text = compact([listing.instructions, *listing.tools, *listing.prompts])
            self._described[server] = [start for start in self.colliding[server] if start in text]
        return self._described[server]

    @cached_property
    def _patterns(self) -> list[tuple[list[str], str]]:
        patterns = [(_EXPRESSION.split(t), server) for t, server in self._template_owners.items()]
        return sorted(patterns, key=lambda pattern: -sum(map(len, pattern[0])))


def _fits(literals: list[str], uri: str) -> bool:
    """Any text may stand for an expression: the server, not the proxy, judges the rest."""
    if len(literals) == 1:
        return uri == literals[0]
    if not uri.startswith(literals[0]):
        return False
    at = len(literals[0])
    for literal in literals[1:-1]:
        at = uri.find(literal, at)
        if at < 0:
            return False
        at += len(literal)
    return uri[at:].endswith(literals[-1])
