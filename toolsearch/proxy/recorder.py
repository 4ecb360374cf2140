"""Turns finished calls into the events of the record, and saves them off the calls' path."""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Hashable
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from toolsearch.catalog.names import READ_RESULT, SEARCH_TOOLS
from toolsearch.catalog.text import one_line, tokens
from toolsearch.deferral.view import View
from toolsearch.downstream.tasks import Tasks
from toolsearch.history.events import OTHER_TOOL, UNKNOWN_NAME, Event, Query
from toolsearch.history.tables import append
from toolsearch.proxy.call import CallRecord
from toolsearch.proxy.storage import Storage

SHELL = "shell"
"""The client of the command line, behind which there is no model."""
PAUSE_SECONDS = 1800
"""A longer pause ends a conversation, since clients do not say when one begins."""
_SAVE_AFTER_SECONDS = 0.25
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

    def asked(self, query: Query, at: float) -> Query:
        self._last_key += 1
        query = query._replace(text=one_line(query.text, _TEXT_BYTES), key=self._last_key)
        self._open.append((at, query))
        self._known.update(query.hits)
        return query._replace(hits=query.hits[:_HITS_KEPT])

    def called(self, tool: str, at: float, *, deferred: bool) -> tuple[bool, list[Query]]:
        """Whether the tool took a search, and the queries of which this call tells more."""
        first, revised = deferred and tool not in self._called, []
        self._called.add(tool)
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
    """A call only leaves its record in a queue. The store's thread does the rest."""

    def __init__(self, storage: Storage, tasks: Tasks) -> None:
        self._storage, self._tasks = storage, tasks
        self._ended: deque[tuple[float, CallRecord]] = deque(maxlen=_MAX_UNSAVED)
        self._due = False
        # Only the store's thread touches these.
        self._events: deque[Event] = deque(maxlen=_MAX_UNSAVED)
        self._revised: deque[Query] = deque(maxlen=_MAX_UNSAVED)
        self._conversations: LRUCache[Hashable, _Conversation] = LRUCache(_MAX_CLIENTS)
        self._costs: WeakKeyDictionary[View, tuple[int, int]] = WeakKeyDictionary()

    def __call__(self, call: CallRecord) -> None:
        if call.view.settings.history:
            self._ended.append((time.time(), call))
            if not self._due:
                self._due = True
                self._tasks.start(self._save_soon())

    def leave_for_flush(self) -> None:
        """Has the next `Storage.flush` save all that has ended, and later ones if that fails."""
        if self._due:
            self._due = False
            self._storage.save("events", lambda: self._save())

    async def _save_soon(self) -> None:
        await asyncio.sleep(_SAVE_AFTER_SECONDS)
        self.leave_for_flush()
        await self._storage.flush()

    def _save(self) -> None:
        for _ in range(len(self._ended)):
            self._events.append(self._event(*self._ended.popleft()))
        if self._events:
            append(self._storage.store, self._events, self._revised)
            self._events.clear()
            self._revised.clear()

    def _event(self, at: float, call: CallRecord) -> Event:
        view, conversation = call.view, self._conversation(at, call)
        searched, sent, upfront = False, 0, 0
        if call.server:
            deferred = call.tool not in view.upfront
            searched, revised = conversation.called(call.tool, at, deferred=deferred)
            self._revised += revised
        if not (call.in_script or call.client == SHELL or call.outcome == "input_required"):
            resident, upfront = self._cost(view)
            sent = resident + call.loaded_tokens + conversation.answers
            ours = call.outcome == "refused" or call.tool in (SEARCH_TOOLS, READ_RESULT)
            if ours and view.searchable:
                upfront = 0
            conversation.read += call.tokens - call.withheld
            conversation.answers += call.tokens if call.tool == SEARCH_TOOLS else 0
        return Event(
            at,
            call.tool or one_line(call.name, _NAME_BYTES),
            _name(call.server),
            call.outcome,
            call.reason and one_line(call.reason, _TEXT_BYTES),
            call.seconds,
            call.tokens,
            call.withheld,
            _name(call.client),
            _name(call.identity),
            conversation.id,
            call.script,
            one_line(", ".join(call.undeclared)) if call.undeclared else "",
            searched,
            sent,
            upfront,
            tuple(conversation.asked(query, at) for query in call.queries),
        )

    def _conversation(self, at: float, call: CallRecord) -> _Conversation:
        key = (call.session_key, call.client)
        found = self._conversations.get(key)
        # A client whose context is full has dropped the answers that were in it.
        window = call.view.settings.context_window
        if found is None or at - found.last_at > PAUSE_SECONDS or found.read > window:
            found = self._conversations[key] = _Conversation()
        found.last_at = at
        return found

    def _cost(self, view: View) -> tuple[int, int]:
        """The tokens in every request: as they are, and with every tool loaded."""
        if (cost := self._costs.get(view)) is None:
            upfront = resident = view.resident_tokens
            if view.deferred:
                tools = (*view.deferrable, *view.pinned)
                upfront = sum(tool.tokens for tool in tools) + tokens(view.instructions)
            cost = self._costs[view] = round(resident), round(upfront)
        return cost


def _name(text: str) -> str:
    plain = len(text) <= _NAME_BYTES and text.isprintable()
    return text if plain else one_line(text, _NAME_BYTES)
