"""Turns finished calls into the events of the record, and saves them off the calls' path."""

import secrets
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from toolsearch.catalog.names.public import READ_RESULT, SEARCH_TOOLS
from toolsearch.catalog.schema.arguments import undeclared_keys
from toolsearch.catalog.text import one_line, tokens
from toolsearch.deferral.view import View
from toolsearch.history.events import OTHER_TOOL, UNKNOWN_NAME, Event, Query
from toolsearch.history.tables import append, drop_expired
from toolsearch.proxy.calls.record import CallDetails, CallRecord
from toolsearch.proxy.session import SHELL
from toolsearch.proxy.storage import Storage

PAUSE_SECONDS = 1800
"""A longer pause ends a conversation, since clients do not say when one begins."""
_MAX_UNSAVED = 10_000
_MAX_CLIENTS = 1000
_MAX_OPEN_QUERIES = 16
_FOLLOW_SECONDS = 600
_HITS_KEPT = 10
_NAME_BYTES, _TEXT_BYTES = 128, 500


class _Conversation:
    """What one client's model has in its context, as far as the proxy can tell."""

    def __init__(self) -> None:
        self.id = self._last_key = secrets.randbits(52)  # JavaScript reads that many exactly.
        self.last_at = 0.0
        self.read = self.answers = 0
        """The tokens of all results, and of search answers alone."""
        self._known: set[str] = set()
        """The tools that it was shown or has called."""
        self._called: set[str] = set()
        self._open: deque[tuple[float, Query]] = deque(maxlen=_MAX_OPEN_QUERIES)
        """Queries none of whose hits has been called."""

    def asked(self, queries: Sequence[Query], at: float) -> tuple[Query, ...]:
        """The queries as they are saved."""
        saved = []
        for query in queries:
            self._last_key += 1
            query = query._replace(text=one_line(query.text, _TEXT_BYTES), key=self._last_key)
            self._open.append((at, query))
            self._known.update(query.hits)
            saved.append(query._replace(hits=query.hits[:_HITS_KEPT]))
        return tuple(saved)

    def called(self, tool: str, at: float, *, deferred: bool) -> tuple[bool, list[Query]]:
        """Whether the tool took a search, and the queries of which this call tells more."""
        first, revised = deferred and tool not in self._called, []
        self._called.add(tool)
        if not self._open:
            return first and tool in self._known, []
        waiting = [(when, query) for when, query in self._open if at - when < _FOLLOW_SECONDS]
        searched = first and (tool in self._known or any(not q.led_to for _, q in waiting))
        self._open.clear()
        # A tool that an earlier search found, as one step of a job, says nothing of later ones.
        found_at = [when for when, query in waiting if tool in query.hits]
        horizon = min(found_at, default=0 if tool in self._known else at + 1)
        for when, query in waiting:
            if tool in query.hits:
                miss = query.miss if query.miss == UNKNOWN_NAME else ""
                revised.append(query._replace(miss=miss, led_to=tool))
                continue
            if first and when < horizon and not query.led_to:
                revised.append(query := query._replace(miss=query.miss or OTHER_TOOL, led_to=tool))
            self._open.append((when, query))
        return searched, revised


class Recorder:
    """A call only leaves its record in a queue. The store's thread does the rest, at each flush."""

    def __init__(self, storage: Storage, mask: Callable[[str], str]) -> None:
        self._storage, self._mask = storage, mask
        self._ended: deque[tuple[CallRecord, CallDetails]] = deque(maxlen=_MAX_UNSAVED)
        # Only the store's thread touches these.
        self._events: deque[Event] = deque(maxlen=_MAX_UNSAVED)
        self._revised: deque[Query] = deque(maxlen=_MAX_UNSAVED)
        self._conversations: LRUCache[Hashable, _Conversation] = LRUCache(_MAX_CLIENTS)
        self._costs: WeakKeyDictionary[View, tuple[int, int]] = WeakKeyDictionary()
        self._swept = False

    def __call__(self, call: CallRecord) -> None:
        if call.details:
            self._ended.append((call, call.details))
            # A new object, so that a flush that is under way does not count it as done.
            self._storage.save("events", lambda: self._save())

    def _save(self) -> None:
        for _ in range(len(self._ended)):
            self._events.append(self._event(*self._ended.popleft()))
        if self._events:
            append(self._storage.store, self._events, self._revised)
            self._events.clear()
            self._revised.clear()
        if not self._swept:  # A command ends before any maintenance would do this.
            drop_expired(self._storage.store)
            self._swept = True

    def _event(self, call: CallRecord, details: CallDetails) -> Event:
        at, view, client = details.at, details.view, details.session.client_name
        conversation = self._conversation(details)
        read = 0 if details.from_script else details.tokens
        searched, undeclared, sent, upfront = False, "", 0, 0
        if details.tool and call.server:
            deferred = call.tool not in view.upfront
            searched, revised = conversation.called(call.tool, at, deferred=deferred)
            self._revised += revised
            if call.outcome != "refused":
                undeclared = ", ".join(
                    undeclared_keys(details.tool.schema, details.keys, self._mask)
                )
        if not (details.from_script or client == SHELL or call.outcome == "input_required"):
            sent, upfront = self._cost(view)
            sent += conversation.answers
            if details.loaded:
                sent += round(sum(view.tools[n].tokens for n in details.loaded if n in view.tools))
            ours = call.outcome == "refused" or call.tool in (SEARCH_TOOLS, READ_RESULT)
            if ours and view.searchable:
                upfront = 0
            conversation.read += read
            conversation.answers += read if call.tool == SEARCH_TOOLS else 0
        whole = max(details.tokens, details.uncut_tokens)
        return Event(
            at,
            call.tool or _name(self._mask(details.name)),
            _name(call.server),
            call.outcome,
            details.reason and one_line(self._mask(details.reason), _TEXT_BYTES),
            call.seconds,
            whole,
            whole - read,
            _name(client),
            _name(call.identity),
            conversation.id,
            details.script or details.from_script,
            undeclared and one_line(undeclared),
            searched,
            sent,
            upfront,
            conversation.asked([q._replace(text=self._mask(q.text)) for q in details.queries], at),
        )

    def _conversation(self, details: CallDetails) -> _Conversation:
        key = (details.session.key, details.session.client_name)
        found = self._conversations.get(key)
        # A client whose context is full has dropped the answers that were in it.
        window = details.view.settings.context_window
        if found is None or details.at - found.last_at > PAUSE_SECONDS or found.read > window:
            found = self._conversations[key] = _Conversation()
        found.last_at = details.at
        return found

    def _cost(self, view: View) -> tuple[int, int]:
        """The tokens in every request: as they are, and with every tool loaded."""
        if (cost := self._costs.get(view)) is None:
            upfront = resident = view.resident_tokens
            if view.deferred:
                upfront = view.upfront_tokens + tokens(view.instructions)
            cost = self._costs[view] = round(resident), round(upfront)
        return cost


@lru_cache(_MAX_CLIENTS)
def _name(text: str) -> str:
    """As it is, if it can be, so that a filter finds it."""
    plain = len(text) <= _NAME_BYTES and text.isprintable()
    return text if plain else one_line(text, _NAME_BYTES)
