"""Knows which server a resource URI belongs to, and keeps the links in results readable."""

import asyncio
import json
from functools import partial

from cachetools import LRUCache

from toolsearch.catalog.apps import with_interfaces
from toolsearch.deferral.resources import scheme_of
from toolsearch.deferral.view import View
from toolsearch.protocol.messages import Json, encode, list_at, object_at
from toolsearch.proxy.calls.call import CallState

_MAX_REMEMBERED = 20_000
_MAX_URI = 2048
_BLOCKS_AT_ONCE = 500


class Links:
    """Maps between the resource URIs that servers give and those that clients ask for."""

    def __init__(self) -> None:
        self._seen: LRUCache[tuple[str, str], str] = LRUCache(_MAX_REMEMBERED)
        """By identity and URI, the server whose result had a link that no listing explains."""
        self._mentioned: LRUCache[tuple[str, str], set[str]] = LRUCache(_MAX_REMEMBERED)
        """By identity and server, the URIs that its results have named and another may have."""
        self._schemes: LRUCache[tuple[str, str], set[str]] = LRUCache(_MAX_REMEMBERED)
        """By identity and server, the schemes of its links in `_seen`."""

    def owners(self, view: View, identity: str, uri: str) -> list[tuple[str, str]]:
        """The servers that `uri` is known to lead to, best first, each with its own form of it."""
        if named := view.resources.named(uri):
            return [named]
        if (seen := self._seen.get((identity, uri))) in view.resources.servers:
            return [(str(seen), uri)]
        return [(server, uri) for server in view.resources.matching(uri)]

    def other_owners(self, view: View, identity: str, uri: str, owner: str) -> list[str]:
        """Other servers that have `uri`, and have given it out in this form."""
        resources = view.resources
        if owner in (sharing := resources.interfaces.get(uri, ())):
            return [server for server in sharing if server != owner]

        def has_named(server: str) -> bool:
            named = (*resources.described(server), *self._mentioned.get((identity, server), ()))
            return uri.startswith(named) and resources.claims(server, uri)

        linked_by = self._seen.get((identity, uri))
        return [s for s in resources.servers if s != owner and (s == linked_by or has_named(s))]

    def public(self, view: View, identity: str, server: str, uri: str) -> str:
        """A server's URI as the client must ask for it: unchanged, unless that leads elsewhere."""
        if server not in view.resources.servers:
            return uri
        if owners := self.owners(view, identity, uri):
            its_own = owners[0] == (server, uri) and not self.other_owners(
                view, identity, uri, server
            )
            return uri if its_own else view.resources.qualified(server, uri)
        if len(uri) <= _MAX_URI:
            self._seen[identity, uri] = server
            self._schemes.setdefault((identity, server), set()).add(scheme_of(uri))
        return uri

    def note_mentions(
        self, view: View, identity: str, server: str, result: Json, own: str = ""
    ) -> None:
        """`own` is the URI that was read, which a result may repeat to no effect.

        Another server's URI counts too, since this server may have gained it since its listing.
        """
        resources = view.resources
        watched, others = resources.colliding.get(server, []), resources.offered_by_others(server)
        for other in resources.servers if server in resources.servers else ():
            if other != server:
                watched = [*watched, *self._schemes.get((identity, other), ())]
        if watched or others:
            text = encode(result).replace(encode(own)[1:-1], b"")
            watched = [*watched, *(uri for s in others if _is_in(text, s) for uri in others[s])]
            if named := {uri for uri in watched if _is_in(text, uri)}:
                self._mentioned.setdefault((identity, server), set()).update(named)

    def may_have_gained(self, view: View, identity: str, uri: str) -> list[str]:
        """The servers that have named `uri` in a result, though their listings do not have it."""
        return [
            server
            for server in view.resources.servers
            if uri.startswith((*self._mentioned.get((identity, server), ()),))
            and not view.resources.claims(server, uri)
        ]

    async def rewrite_result(self, call: CallState) -> None:
        """Gives the links of a tool's result the URIs by which this client can read them."""
        view, identity, server = call.view, call.session.identity, call.tool.server
        blocks = list_at(call.result, "content")
        self.note_mentions(view, identity, server, call.result)
        for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
            if start:
                await asyncio.sleep(0)  # Other requests get their turn.
            self.rewrite(
                view, identity, server, {"content": blocks[start : start + _BLOCKS_AT_ONCE]}
            )
        if view.limits.apps and server in view.resources.servers:
            call.result = with_interfaces(call.result, partial(view.resources.interface, server))

    def rewrite(self, view: View, identity: str, server: str, result: Json) -> None:
        """Changes the links of a tool's or a prompt's result, in place."""
        blocks = _items(result, "content") + [
            object_at(m, "content") for m in _items(result, "messages")
        ]
        for block in blocks:
            link = block if block.get("type") == "resource_link" else object_at(block, "resource")
            if isinstance(link.get("uri"), str):
                link["uri"] = self.public(view, identity, server, link["uri"])


def _is_in(text: bytes, uri: str) -> bool:
    """In JSON. The bulk of a very large result keeps the escapes that its server chose."""
    forms = (encode(uri)[1:-1], json.dumps(uri)[1:-1].encode())
    return any(s in text for s in {*forms, *(form.replace(b"/", rb"\/") for form in forms)})


def _items(result: Json, key: str) -> list[Json]:
    return [item for item in list_at(result, key) if isinstance(item, dict)]
