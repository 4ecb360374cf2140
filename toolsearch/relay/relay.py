"""Decides, for each of the client's messages, whether to answer it or to pass it on.

Three kinds of thread meet here. The caller of `receive` reads the client, and does only what must
not wait for a start. The worker takes all else in order, and is the one that starts and lists the
server. The threads of the server's end run the `_on_` methods.
"""

from __future__ import annotations

import contextlib
import json
import sys
import threading
import time
from _queue import SimpleQueue

from toolsearch.protocol.plain import Json, object_at
from toolsearch.relay.guard import Guard
from toolsearch.relay.saved import LISTS, Listing, SavedListings
from toolsearch.relay.wire import (
    HANDSHAKES,
    LISTEN,
    NO_SUCH_METHOD,
    SUBSCRIPTION_KEY,
    Failure,
    Request,
    dumps,
    line_of,
    loads,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from toolsearch.relay.session import ServerEnd, Session

_KINDS = ("tools", "prompts", "resources")
_WATCHED = (
    *(*HANDSHAKES, LISTEN, "tools/list"),
    *("logging/setLevel", "resources/subscribe", "resources/unsubscribe"),
)
"""The requests whose answers the relay reads as they pass."""
_NOT_RUN = "The call did not run."
_UNKNOWN = "The outcome is unknown, and the call was not repeated."
_LIST_SECONDS = 10
"""For a running server's tools, which a call waits for."""
_SETTING_SECONDS = 4
"""For a repeated subscription or log level, which is not worth a failed start."""
_RELIST_PAUSE_SECONDS = 0.05
"""A server that announces changes without end must not keep the relay busy."""
_UNKNOWN_NAME_SECONDS = 2
"""Unknown names have the server listed at most once in this time."""
_LAST_ANSWERS_SECONDS = 2
"""After the end of input, for requests that were piped in."""


class Relay:
    """Stands between one client and one server."""

    def __init__(
        self,
        name: str,
        saved: SavedListings,
        connect: Callable[[bool], ServerEnd],
        send: Callable[[bytes], None],
        start_seconds: float,
    ) -> None:
        """`send` writes a line to the client.

        `connect` gives a new server's end for each start, told whether the client has opened.
        """
        self._name, self._saved, self._connect, self._send = name, saved, connect, send
        self._start_seconds, self._guard = start_seconds, Guard(name)
        self._hello: Request | None = None
        """The client's handshake, once it has been answered."""
        self._opening: Json = {}
        self._refusals: Json = {}
        self._listing: Listing | None = None
        self._session: Session | None = None
        """The latest one, which may be starting or have ended."""
        self._running: Session | None = None
        """The session that lines are passed to."""
        self._outdated: set[str] = set()
        self._announced: set[str] = set()
        """The lists whose change the client has learnt of from the server."""
        self._relist_is_due = False
        self._streams: dict[Any, Request] = {}
        """A modern client's open `subscriptions/listen` requests."""
        self._acknowledged: set[Any] = set()
        self._settings: dict[str, Request] = {}
        """A legacy client's log level and subscriptions, which a new session is told again."""
        self._questions: dict[Any, tuple[Session, Any]] = {}
        """By the id that the client knows, who asked a server request and under which id."""
        self._waiting: dict[Any, Request] = {}
        """Requests that are neither sent nor answered. Whoever removes one must do either."""
        self._count = 0
        self._failed_start, self._relisted_at = (0, ""), 0.0
        """The number of the last request that waited for a start that failed, and the cause."""
        self._sending, self._swapping = threading.Lock(), threading.Lock()
        self._jobs: SimpleQueue[Callable[[], object]] = SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def receive(self, line: bytes) -> None:
        if line.isspace():
            return
        line = line if line.endswith(b"\n") else line + b"\n"
        try:
            message = _parsed(line)
        except ValueError as error:
            self._send(line_of(id=None, error={"code": -32700, "message": f"Not JSON: {error}"}))
            return
        if isinstance(message, list) and message:
            for each in loads(line):
                self.receive(dumps(each).encode())
        elif not (isinstance(message, dict) and isinstance(message.get("id"), int | str | None)):
            self._send(line_of(id=None, error={"code": -32600, "message": "Not a message."}))
        elif isinstance(message.get("method"), str):
            self._count += 1
            self._take(Request(message, line, self._count))
        elif question := self._questions.pop(message.get("id"), None):
            session, key = question
            session.write(line if key == message["id"] else line_of(**{**loads(line), "id": key}))

    def close(self) -> None:
        """For the end of the client's input. Returns when the server is gone."""
        deadline, done = time.monotonic() + _LAST_ANSWERS_SECONDS, threading.Event()
        self._jobs.put(done.set)
        done.wait(_LAST_ANSWERS_SECONDS)
        while (session := self._running) and time.monotonic() < deadline:
            if set(session.under_way) <= set(self._streams):
                break
            time.sleep(0.01)
        for request in [*self._waiting.values()]:
            self._refuse(request, "The input ended before the server was ready.")
        if self._session:
            self._session.close("the input ended before the answer came")

    def _take(self, request: Request) -> None:
        if request.method == "notifications/cancelled":
            self._cancel(request)
            return
        if request.id is not None:
            self._waiting[request.id] = request
            if self._answer_from_listing(request):
                return
        self._jobs.put(lambda: self._handle(request))

    def _cancel(self, notice: Request) -> None:
        key = notice.params.get("requestId")
        if not isinstance(key, int | str):
            return
        with self._sending:
            self._streams.pop(key, None)
            self._acknowledged.discard(key)
            if not self._waiting.pop(key, None) and (session := self._session):
                session.under_way.pop(key, None)
                session.write(notice.line)

    def _answer_from_listing(self, request: Request) -> bool:
        method = request.method
        with self._swapping:
            if self._running or not (listing := self._listing):
                return False
            if method == "ping":
                self._answer(request, {})
                return True
            if method not in listing.lists or request.params.get("cursor") is not None:
                return False
            if method == "tools/list":
                self._guard.showed_saved(listing.lists[method])
            fresh = {"ttlMs": 0, "cacheScope": "private"} if request.modern else {}
            self._answer(request, {LISTS[method]: listing.lists[method], **fresh})
        if listing.is_stale:
            listing.saved_at = time.time()
            self._jobs.put(self._renew_listing)
        return True

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get()()
            except Exception:
                sys.excepthook(*sys.exc_info())

    def _handle(self, request: Request) -> None:
        try:
            if request.id is None:
                self._pass_notification(request)
            elif self._running or not self._answer_without_server(request):
                self._pass_request(request)
        except Failure as failure:
            self._refuse(request, str(failure))
        except Exception as error:
            self._refuse(request, f"The wrapper failed: {error!r}")
            raise

    def _answer_without_server(self, request: Request) -> bool:
        method = request.method
        if method in HANDSHAKES or (request.modern and not self._hello):
            self._open(request)
            if method == "server/discover" and not self._listing:
                legacy = self._saved.find(False, request.capabilities)
                if legacy and (error := legacy.refusals.get(request.version)):
                    self._reply(request, error=error)
                    return True
        if method == "ping":
            self._answer(request, {})
        elif not self._listing:
            return False
        elif method in HANDSHAKES:
            # The saved lists may prove wrong, and the client must then heed the relay's notice.
            able = object_at(self._opening, "capabilities")
            told = {k: {**object_at(able, k), "listChanged": True} for k in _KINDS if k in able}
            self._answer(request, {**self._opening, "capabilities": able | told})
        elif method == "logging/setLevel":
            self._settings[method] = request
            self._answer(request, {})
        elif method == LISTEN:
            return self._acknowledge(request)
        else:
            return self._answer_from_listing(request)
        return True

    def _open(self, hello: Request) -> None:
        listing = self._saved.find(hello.modern, hello.capabilities)
        opening = listing.opening_for(hello) if listing else None
        self._listing, self._opening = listing if opening else None, opening or {}
        self._hello = hello if opening or hello.method not in HANDSHAKES else None
        self._refusals |= listing.refusals if listing else {}

    def _acknowledge(self, request: Request) -> bool:
        """Opens a stream that wants nothing but changes of lists, which needs no server yet."""
        wanted = {key: it for key, it in object_at(request.params, "notifications").items() if it}
        if wanted.keys() - {f"{kind}ListChanged" for kind in _KINDS}:
            return False
        with self._sending:
            if self._waiting.pop(request.id, None):
                self._streams[request.id] = request
                self._acknowledged.add(request.id)
                params = {"notifications": wanted, "_meta": {SUBSCRIPTION_KEY: request.id}}
                self._send(
                    line_of(method="notifications/subscriptions/acknowledged", params=params)
                )
        return True

    def _pass_notification(self, notice: Request) -> None:
        is_initialized = notice.method == "notifications/initialized"
        # A session that was opened with a saved listing has had the relay's own.
        if (session := self._running) and not (is_initialized and self._listing):
            session.write(notice.line)
            if is_initialized:
                self._relist(session)

    def _pass_request(self, request: Request) -> None:
        """A request that certainly was not sent is tried with one more session."""
        for _ in range(2):
            if request.id not in self._waiting:
                return
            session = self._running or self._start(request)
            if request.method == "server/discover":
                self._refusals[request.version] = NO_SUCH_METHOD  # Some answer it with silence.
            elif request.method == "tools/call":
                self._check(session, request)
            elif request.method in LISTS and not self._listing:
                self._relist(session)
            with self._sending:
                if not self._waiting.pop(request.id, None):
                    return
                if request.method == LISTEN:
                    self._streams[request.id] = request
                if session.forward(request):
                    return
                self._streams.pop(request.id, None)
                self._waiting[request.id] = request
            session.ended.wait(1)  # The server's exit code would say more.
            session.close("it has closed its input")
            if not self._hello:
                break
        raise Failure(self._report(session, "did not take the request", session.cause))

    def _check(self, session: Session, call: Request) -> None:
        now = time.monotonic()
        if not self._guard.knows(call) and now - self._relisted_at > _UNKNOWN_NAME_SECONDS:
            self._outdated.add("tools")
        if "tools" in self._outdated or self._guard.has_lost_state:
            self._outdated.add("tools")  # After a loss, only a tool that still only reads may run.
            self._relist(session)
        if refusal := self._guard.refusal(call, self._count):
            raise Failure(refusal)

    def _start(self, request: Request | None) -> Session:
        """Raises `Failure`. A client that is still in its handshake does that part by itself."""
        from toolsearch.relay.session import Session

        if request and request.number <= self._failed_start[0] and self._hello:
            raise Failure(self._failed_start[1])
        if self._session:
            self._session.end.stop()  # The old process may hold a port or a lock.
        session = Session(
            self._connect(bool(self._hello)), self._on_answer, self._on_message, self._on_end
        )
        self._session = session
        try:
            session.start()
            if self._hello:
                self._repeat_handshake(session, self._hello)
        except (Failure, TimeoutError) as error:
            cause = str(error)
            if isinstance(error, TimeoutError):
                cause = f"it gave no answer within {self._start_seconds:g} s"
                self._start_seconds *= 2  # It is a guess at the client's, and too short for some.
            self._failed_start = (self._count, self._report(session, "could not start", cause))
            threading.Thread(target=session.close, args=[cause], daemon=True).start()
            raise Failure(self._failed_start[1]) from None
        with self._swapping:
            self._running = None if session.cause else session
        return session

    def _repeat_handshake(self, session: Session, hello: Request) -> None:
        deadline = time.monotonic() + self._start_seconds
        params = hello.envelope if hello.modern else hello.params
        answer = session.ask(HANDSHAKES[hello.modern], params, deadline)
        if not (opening := object_at(answer, "result")):
            self._saved.forget(everywhere=True)
            said = object_at(answer, "error").get("message")
            raise Failure(f"it refused the client's handshake ({said}). Reconnect to it")
        self._opening = opening
        if not hello.modern:
            session.write(line_of(method="notifications/initialized"))
        for setting in [*self._settings.values()]:
            with contextlib.suppress(TimeoutError):
                session.ask(
                    setting.method,
                    setting.params,
                    min(time.monotonic() + _SETTING_SECONDS, deadline),
                )
        with self._sending:
            for stream in self._streams.values():
                session.forward(stream)
        self._outdated.update(_KINDS)
        self._read_lists(session, hello, deadline)

    def _renew_listing(self) -> None:
        """Starts the server only to list it, since its saved listing is a day old."""
        if not self._running:
            with contextlib.suppress(Failure):
                session = self._start(None)
                if not self._waiting:
                    session.close("it has been listed")

    def _relist(self, session: Session) -> None:
        """A list that cannot be read keeps its last good state."""
        if self._hello and self._outdated:
            seconds = _LIST_SECONDS if self._listing else self._start_seconds
            with contextlib.suppress(Failure, TimeoutError):
                self._read_lists(session, self._hello, time.monotonic() + seconds)

    def _relist_later(self, *kinds: str) -> None:
        def relist() -> None:
            self._relist_is_due = False
            if session := self._running:
                self._relist(session)
                if self._outdated:
                    time.sleep(_RELIST_PAUSE_SECONDS)

        self._outdated.update(kinds)
        if not self._relist_is_due:
            self._relist_is_due = True
            self._jobs.put(relist)

    def _read_lists(self, session: Session, hello: Request, deadline: float) -> None:
        """Reads the outdated lists, saves them, and tells the client of any change."""
        from toolsearch.relay.inventory import read_lists

        kinds = [kind for kind in _KINDS if kind in self._outdated]
        self._outdated.difference_update(kinds)
        announced, self._announced = self._announced, set()
        self._relisted_at = time.monotonic()
        old = self._listing.lists if self._listing else {}
        able = object_at(self._opening, "capabilities")
        lists = read_lists(session, hello.envelope, able, kinds, old, deadline)
        if "tools" in kinds and "tools/list" in lists:
            self._guard.listed(loads(lists["tools/list"]))
        listing = Listing(hello.version, self._opening, lists)
        listing.refusals = {} if hello.modern else self._refusals
        self._saved.save(hello, listing)
        with self._swapping:
            self._listing = listing
        changed = {method.partition("/")[0] for method in old if old[method] != lists.get(method)}
        for kind in sorted(changed - announced):
            self._announce(kind, hello)

    def _announce(self, kind: str, hello: Request) -> None:
        method = f"notifications/{kind}/list_changed"
        if not hello.modern:
            self._send(line_of(method=method))
        for key, stream in [*self._streams.items()]:
            if object_at(stream.params, "notifications").get(f"{kind}ListChanged"):
                self._send(line_of(method=method, params={"_meta": {SUBSCRIPTION_KEY: key}}))

    def _on_answer(self, request: Request | None, line: bytes) -> None:
        method = request.method if request else ""
        if method == "tools/call":
            self._guard.answered()
        elif request and method in _WATCHED:
            try:
                answer = loads(line)
            except ValueError:
                answer = {}
            if method == LISTEN and "error" in answer and request.id in self._acknowledged:
                return  # The relay has opened this stream, and still has a use for it.
            self._watch(request, answer)
        self._send(line)

    def _watch(self, request: Request, answer: Json) -> None:
        """Notes what a later session or a later window must know of an answer that passes."""
        method, result = request.method, answer.get("result")
        if method == LISTEN:
            self._streams.pop(request.id, None)
            self._acknowledged.discard(request.id)
        elif not isinstance(result, dict):
            if method == "server/discover":
                self._refusals[request.version] = object_at(answer, "error")
        elif method in HANDSHAKES:
            self._refusals.pop(request.version, None)
            self._hello, self._opening, self._listing = request, result, None
            if request.modern:
                self._relist_later(*_KINDS)
            else:  # The server may not be asked before the client's `initialized`.
                self._outdated.update(_KINDS)
        elif method == "tools/list":
            page, known = result.get("tools"), self._listing and self._listing.lists.get(method)
            is_whole = not (request.params.get("cursor") or result.get("nextCursor"))
            if self._guard.showed(page) or (is_whole and dumps(page) != known):
                self._announced.add("tools")
                self._relist_later("tools")
        elif method == "resources/unsubscribe":
            self._settings.pop(str(request.params.get("uri")), None)
        else:
            self._settings[str(request.params.get("uri", method))] = request

    def _on_message(self, session: Session, message: Json, line: bytes) -> None:
        key, params = message.get("id"), object_at(message, "params")
        kind, _, event = str(message["method"]).removeprefix("notifications/").partition("/")
        if key is not None:
            # The client may yet answer a dead session's question that had the same id.
            if (known := key) in self._questions:
                known = f"{key}-{time.monotonic_ns()}"
                line = line_of(**{**message, "id": known})
            self._questions[known] = (session, key)
        elif event == "list_changed" and kind in _KINDS:
            self._announced.add(kind)
            self._relist_later(kind)
        elif (kind, event) == ("subscriptions", "acknowledged"):
            stream = object_at(params, "_meta").get(SUBSCRIPTION_KEY)
            if isinstance(stream, int | str):
                if stream in self._acknowledged:
                    return
                self._acknowledged.add(stream)
        self._send(line)

    def _on_end(self, session: Session, unanswered: list[Request]) -> None:
        with self._swapping:
            if self._running is session:
                self._running = None
                self._guard.died()
        for key, (asker, _) in [*self._questions.items()]:
            if asker is session:
                self._send(line_of(method="notifications/cancelled", params={"requestId": key}))
        if lost := [request for request in unanswered if request.id not in self._acknowledged]:
            what = "gave no answer" if self._hello else "could not start"
            said = self._report(session, what, session.cause)
            for request in lost:
                self._streams.pop(request.id, None)
                self._send(_failure(request, _UNKNOWN, said))

    def _report(self, session: Session, what: str, cause: str) -> str:
        return f'Server "{self._name}" {session.end.report(what, cause)}'

    def _answer(self, request: Request, result: Json) -> None:
        self._reply(
            request, result={"resultType": "complete", **result} if request.modern else result
        )

    def _reply(self, request: Request, **body: Any) -> None:
        if self._waiting.pop(request.id, None):
            self._send(line_of(id=request.id, **body))

    def _refuse(self, request: Request, cause: str) -> None:
        # A client that brings the state of an earlier round continues a call that has begun.
        fate = _NOT_RUN if request.params.get("requestState") is None else _UNKNOWN
        if self._waiting.pop(request.id, None):
            self._send(_failure(request, fate, cause))


def _parsed(line: bytes) -> Any:
    """The plain parser is faster, and a line that passes keeps its digits anyway."""
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return loads(line)


def _failure(request: Request, fate: str, cause: str) -> bytes:
    """A call fails with a result, which the client shows to the model."""
    said = cause if request.method in (*HANDSHAKES, *LISTS) else f"{fate} {cause}"
    if request.method != "tools/call":
        return line_of(id=request.id, error={"code": -32603, "message": said})
    result = {"content": [{"type": "text", "text": said}], "isError": True}
    return line_of(
        id=request.id, result=result | ({"resultType": "complete"} if request.modern else {})
    )
