"""The tokens that are sent with every request, and which server each is for."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from toolsearch.catalog.text import tokens
from toolsearch.config.settings import Mode
from toolsearch.deferral.client_limits import ClientLimits
from toolsearch.deferral.name_list import text_tokens
from toolsearch.deferral.view import View


@dataclass(frozen=True)
class Resident:
    """Tokens in every request under one strategy."""

    by_server: Mapping[str, float]
    """For a server's definitions, or for its line in the list of deferred names."""
    instructions: float
    own: float = 0
    """The proxy's or the client's own tools, and what the name list has for no one server."""

    @property
    def total(self) -> float:
        return sum(self.by_server.values()) + self.instructions + self.own


@dataclass(frozen=True)
class ClientLoading:
    """What a client sends its model, given that it may defer tools by itself."""

    name: str
    title: str
    basis: str
    """How it is taken to load tools, in words."""
    alone: Resident
    """With the servers in its own config, and no proxy."""
    saving: str
    """What `install` says of the resident tokens, for the config's own mode."""
    deferred_tools: int
    proxied: float
    """Resident tokens in front of a proxy that defers."""
    unlocking: float
    """Tokens of the proxy's own tools that it defers in turn."""


def in_mode(view: View, kind: str, limits: ClientLimits) -> View:
    """The same tools and rules under another mode."""
    held = frozenset((tool.server, tool.name) for tool in view.held.values())
    settings = replace(view.settings, mode=Mode(kind))
    return View(view.servers, settings, view.profile, limits, held, [*view.builtins.values()])


def resident_in(view: View) -> Resident:
    by_server: dict[str, float] = defaultdict(float)
    for tool in view.upfront.values():
        if not tool.builtin:
            by_server[tool.server] += tool.tokens
    labelled = {view.label(server): server for server in view.servers}
    # Below its heading, a name list has a line for each server that begins with the label.
    for line in view.names.split("\n")[1:] if view.searchable else ():
        label = line.partition(" ")[0].removesuffix(":")
        by_server[labelled[label]] += text_tokens(f"\n{line}")
    instructions = tokens(view.instructions)
    own = view.resident_tokens - instructions - sum(by_server.values())
    return Resident(dict(by_server), instructions, own)
