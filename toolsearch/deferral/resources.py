"""Resource URIs across servers. They stay as they are, except where two servers share one."""

import re
from collections.abc import Mapping
from functools import cached_property
from urllib.parse import quote

from toolsearch.catalog.catalog import ServerTools
from toolsearch.protocol.messages import Json

_SCHEME = "toolsearch://server/"
_EXPRESSION = re.compile(r"\{[^{}]*\}")


def qualified(server: str, uri: str) -> str:
    """Names the server. The original follows whole, so a template still expands."""
    return f"{_SCHEME}{quote(server, safe='', errors='replace')}/{uri}"


class Resources:
    """The first server by name keeps a URI, and later ones get it qualified."""

    def __init__(self, servers: Mapping[str, ServerTools]) -> None:
        self.servers = [
            n for n, entry in servers.items() if "resources" in entry.listing.capabilities
        ]
        self._owners: dict[str, str] = {}
        self._template_owners: dict[str, str] = {}
        self.listed: list[Json] = []
        self.templates: list[Json] = []
        for server in self.servers:
            listing = servers[server].listing
            for entry in listing.resources:
                self.listed.append(_claimed(self._owners, server, entry, "uri"))
            for entry in listing.templates:
                self.templates.append(_claimed(self._template_owners, server, entry, "uriTemplate"))

    def named(self, uri: str) -> tuple[str, str] | None:
        """The server and its own URI, for a URI or a template that is qualified or listed."""
        if uri.startswith(_SCHEME):
            for server in self.servers:
                if uri.startswith(start := qualified(server, "")):
                    return server, uri.removeprefix(start)
        owner = self._owners.get(uri) or self._template_owners.get(uri)
        return (owner, uri) if owner else None

    def matching(self, uri: str) -> list[str]:
        """The servers with a template that `uri` could come from, the most specific first."""
        return list(dict.fromkeys(server for parts, server in self._patterns if _fits(parts, uri)))

    @cached_property
    def _patterns(self) -> list[tuple[list[str], str]]:
        patterns = [(_EXPRESSION.split(t), server) for t, server in self._template_owners.items()]
        return sorted(patterns, key=lambda pattern: -sum(map(len, pattern[0])))


def _claimed(owners: dict[str, str], server: str, entry: Json, key: str) -> Json:
    if owners.setdefault(entry[key], server) == server:
        return entry
    return {**entry, key: qualified(server, entry[key])}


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
