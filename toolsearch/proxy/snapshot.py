"""One consistent state of config and catalog."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property

from toolsearch.catalog.catalog import build_catalog
from toolsearch.catalog.listing import Listing
from toolsearch.catalog.tool import Tool
from toolsearch.config.settings import Config, Profile
from toolsearch.deferral.view import Audience, View
from toolsearch.proxy.approvals import INSTRUCTIONS
from toolsearch.proxy.builtins import BUILTINS
from toolsearch.proxy.builtins.skills import server_settings
from toolsearch.skills.library import Library

_NOTHING = Profile(servers=())
"""For a profile that an edit has removed while its clients are still connected."""


class Snapshot:
    """A config, the catalog of its servers, and each audience's view of that. Immutable."""

    def __init__(
        self,
        config: Config,
        listings: Mapping[str, Listing],
        skills: Library,
        held: frozenset[tuple[str, str]],
        audiences: Iterable[Audience] = (),
        owner: str = "",
    ) -> None:
        """Slow for a large catalog, since the views of `audiences` are made ready here."""
        self.config, self.skills, self.held, self.owner = config, skills, held, owner
        self._listings = listings
        self.private: dict[str, Snapshot] = {}
        """For identities whose own connections list something else than everybody sees."""
        self.unlisted = [name for name in config.servers if name not in listings]
        servers, listings = dict(config.servers), dict(listings)
        for server, tool in held:
            if tool == INSTRUCTIONS:
                listings[server] = replace(listings[server], instructions="")
        if config.settings.skills:
            entry = server_settings(config)
            servers[entry.name], listings[entry.name] = entry, skills.listing
        wraps = config.settings.role == "wrapper"
        self._builtins = [b for b in BUILTINS.values() if b.enabled(config.settings) and not wraps]
        taken = [builtin.name for builtin in self._builtins]
        self.catalog = build_catalog(servers, listings, taken, verbatim=wraps)
        self.views: dict[Audience, View] = {}
        self._positions: dict[str, list[int]] = {}
        for audience in audiences:
            _ = self.view(audience).listed

    def is_made_of(self, *inputs: object) -> bool:
        """Whether it can be reused, as when only another identity's listing has changed."""
        return inputs == (self.config, self._listings, self.skills, self.held, self.owner)

    def without_private(self) -> "Snapshot":
        twin = copy.copy(self)
        twin.private = {}
        return twin

    def of(self, identity: str) -> "Snapshot":
        return self.private.get(identity, self)

    def view(self, audience: Audience) -> View:
        if audience not in self.views:
            settings, name = self.config.settings, audience.profile
            profile = settings.profiles.get(name, _NOTHING) if name else Profile()
            self.views[audience] = View(
                self.catalog, settings, profile, audience.limits, self.held, self._builtins
            )
        return self.views[audience]

    @cached_property
    def indexed(self) -> list[Tool]:
        """What the index ranks: every tool that some profile could see."""
        whole = next((v for a, v in list(self.views.items()) if not a.profile), None)
        return (whole or self.view(Audience())).ordered

    def positions(self, view: View) -> list[int] | None:
        """The places in `indexed` of a view's tools; None for all of them."""
        name = view.profile.name
        if len(view.tools) == len(self.indexed):
            return None
        if name not in self._positions:
            self._positions[name] = [
                at for at, tool in enumerate(self.indexed) if tool.public in view.tools
            ]
        return self._positions[name]
