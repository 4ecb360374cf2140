"""One consistent state of config and catalog."""

import copy
from array import array
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from toolsearch.catalog.catalog import Catalog, build_catalog
from toolsearch.catalog.listing import Listing
from toolsearch.catalog.tool import Tool
from toolsearch.config.settings import EVERYTHING, Config, Profile, ServerSettings
from toolsearch.deferral.server_view import SKILLS_TRANSPORT
from toolsearch.deferral.view import BuiltinTool, View, ViewKey
from toolsearch.proxy.session import Session
from toolsearch.skills.library import Library

INSTRUCTIONS = ""
"""Stands for a server's instructions among its tools' names. They reach the model too."""
_NOTHING = Profile(servers=())
"""For a profile that an edit has removed while its clients are still connected."""


class Snapshot:
    """A config, the catalog of its servers, and each view key's view of that. Immutable."""

    def __init__(
        self,
        config: Config,
        listings: Mapping[str, Listing],
        skills: Library,
        builtins: Iterable[BuiltinTool],
        held: frozenset[tuple[str, str]],
        view_keys: Iterable[ViewKey] = (),
        owner: str = "",
        like: "Snapshot | None" = None,
    ) -> None:
        """The views of `view_keys` are made ready here.

        A server that is unchanged since the snapshot `like` keeps its names and views from there.
        """
        self.config, self.skills, self.held, self.owner = config, skills, held, owner
        self._made_of = (config, listings, skills, [*builtins], held, owner)
        self.private: dict[str, Snapshot] = {}
        """For identities whose own connections list something else than everybody sees."""
        self.unlisted = [name for name in config.servers if name not in listings]
        servers, listings = dict(config.servers), dict(listings)
        for server, tool in held:
            if tool == INSTRUCTIONS:
                listings[server] = replace(listings[server], instructions="")
        if config.settings.skills:
            entry = _skills_entry(config)
            servers[entry.name], listings[entry.name] = entry, skills.listing
        self._builtins = [b for b in builtins if b.enabled(config.settings)]
        taken = [builtin.name for builtin in self._builtins]
        earlier = like.catalog if like else {}
        self.catalog: Catalog = build_catalog(servers, listings, taken, earlier=earlier)
        self.views: dict[ViewKey, View] = {}
        self._positions: dict[str, Sequence[int]] = {}
        for view_key in view_keys:
            self.views[view_key] = self._view(view_key, like.views.get(view_key) if like else None)
            _ = self.views[view_key].listed

    def is_made_of(self, *inputs: object) -> bool:
        """Whether it can be reused, as when only another identity's listing has changed."""
        return inputs == self._made_of

    def without_private(self) -> "Snapshot":
        twin = copy.copy(self)
        twin.private = {}
        return twin

    def of(self, identity: str) -> "Snapshot":
        return self.private.get(identity, self)

    def view(self, view_key: ViewKey) -> View:
        if view_key not in self.views:
            alike = (v for a, v in list(self.views.items()) if a.profile == view_key.profile)
            self.views[view_key] = self._view(view_key, next(alike, None))
        return self.views[view_key]

    def view_of(self, session: Session) -> View:
        view = self.of(session.identity).view(session.view_key)
        return view.with_first(session.servers_first) if session.servers_first else view

    @property
    def absent(self) -> list[str]:
        """The configured servers whose tools are unknown: not listed yet, faulty or disabled."""
        return [*self.unlisted, *self.config.problems, *self.config.disabled]

    @cached_property
    def indexed(self) -> View:
        """What the index ranks: every tool that some profile could see."""
        whole = next((v for a, v in list(self.views.items()) if not a.profile), None)
        return whole or self.view(ViewKey())

    @cached_property
    def tools_of_apps(self) -> Mapping[str, list[Tool]]:
        """By their own names, all tools of the servers that have an App, whatever the rules say."""
        found: dict[str, list[Tool]] = {}
        for entry in self.catalog.values():
            for tool in entry.tools if entry.listing.tools.has_an_app else ():
                found.setdefault(tool.name, []).append(tool)
        return found

    def positions(self, view: View) -> Sequence[int] | None:
        """The places in `indexed` of a view's tools; None for all of them."""
        name, whole = view.profile.name, self.indexed
        if len(view.tools) == len(whole.tools):
            return None
        if name not in self._positions:
            positions, own = array("q"), {group.server: group for group in view.tools.groups}
            for start, group in whole.lookup.groups:
                seen = own[group.server].names if group.server in own else ()
                if len(seen) == len(group):
                    positions.extend(range(start, start + len(group)))
                elif names := set(seen):
                    positions.extend(at for at, n in enumerate(group.names, start) if n in names)
            self._positions[name] = positions
        return self._positions[name]

    def _view(self, view_key: ViewKey, earlier: View | None) -> View:
        settings, name = self.config.settings, view_key.profile
        profile = settings.profiles.get(name, _NOTHING) if name else Profile()
        return View(
            self.catalog, settings, profile, view_key.limits, self.held, self._builtins, earlier
        )


def _skills_entry(config: Config) -> ServerSettings:
    """Skills stand in the catalog as one more server, which the proxy answers for."""
    name = "skills"
    while name in config.servers:
        name = f"local-{name}"
    return ServerSettings(
        name,
        transport=SKILLS_TRANSPORT,
        description="call one to read its instructions",
        trust_read_only=EVERYTHING,
        max_result_tokens=config.settings.max_result_tokens,
    )
