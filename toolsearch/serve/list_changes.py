"""Works out which of a client's lists have changed, when the proxy has a new snapshot."""

import functools

from toolsearch.deferral.view import View
from toolsearch.protocol.eras import LISTS
from toolsearch.protocol.messages import Json
from toolsearch.proxy.snapshot import Snapshot
from toolsearch.serve.client import Client
from toolsearch.serve.forwarding import Forwarding
from toolsearch.serve.notifications import Notifications


class ListChanges:
    """Has `notifications` announce them."""

    def __init__(self, forwarding: Forwarding, notifications: Notifications) -> None:
        self._forwarding, self._notifications = forwarding, notifications
        forwarding.on_late_resources = self._resources_came

    def on_snapshot(self, old: Snapshot, new: Snapshot) -> None:
        differing = functools.cache(_differing)

        def kinds(client: Client) -> list[str]:
            session = client.session
            before, after = old.view_of(session), new.view_of(session)
            # A client that is asking for a list gets the new one. Telling it too would never end,
            # with a server whose list differs every time.
            asking = self._forwarding.asking
            changed = [k for k in differing(before, after) if (session.key, k) not in asking]
            if "tools" not in changed and _loaded(client, before) != _loaded(client, after):
                changed.append("tools")
            return changed

        self._notifications.announce(kinds)

    def _resources_came(self, identity: str) -> None:
        self._notifications.announce(
            lambda client: ["resources"] if client.session.identity == identity else []
        )


def _loaded(client: Client, view: View) -> list[Json]:
    return [view.tools[name].raw for name in client.session.loaded if name in view.tools]


def _differing(old: View, new: View) -> list[str]:
    def lists(view: View) -> tuple[object, ...]:
        resources = view.resources
        return view.listed, view.prompts, [*map(resources.entries, ("resources", "templates"))]

    return [kind for kind, a, b in zip(LISTS, lists(old), lists(new), strict=True) if a != b]
