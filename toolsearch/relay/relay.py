"""Decides, for each of the client's messages, whether to answer it or to pass it on.

Three kinds of thread meet here. The caller of `receive` reads the client, and does only what must
not wait for a start. The worker takes all else in order, and is the one that starts and lists the
server. The threads of the server's end run the `_on_` methods.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from _queue import SimpleQueue

from toolsearch.protocol.plain import Json, object_at
from toolsearch.relay.guard import Guard
from toolsearch.relay.lists import KINDS, Lists
from toolsearch.relay.questions import Questions
from toolsearch.relay.relisting import Relisting
from toolsearch.relay.saved import SavedListings
from toolsearch.relay.subscriptions import SETTINGS, Settings, Streams, needs_the_server
from toolsearch.relay.wire import (
    ACKNOWLEDGED,
    CANCELLED,
    HANDSHAKES,
    LISTEN,
    LISTS,
    NO_SUCH_METHOD,
    Failure,
    Request,
    dumps,
    failure_line,
    line_of,
    loads,
    parsed,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from toolsearch.relay.session import ServerEnd, Session

_INITIALIZED = "notifications/initialized"
_WATCHED = (*HANDSHAKES, LISTEN, "tools/list", *SETTINGS)
"""The requests whose answers the relay reads as they pass."""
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
        self._name, self._connect, self._send = name, connect, send
        self._start_seconds, self._guard = start_seconds, Guard(name)
        self._lists, self._questions = Lists(saved, self._guard), Questions()
        self._session: Session | None = None
        """The latest one, which may be starting or have ended."""
        self._running: Session | None = None
        """The session that lines are passed to."""
        self._streams, self._settings = Streams(), Settings()
        self._relisting = Relisting(self._lists, self._streams, send)
        self._waiting: dict[Any, Request] = {}
        """Requests that are neither sent nor answered. Whoever removes one must do either."""
        self._count = 0
        self._failed_start = (0, "")
        """The number of the last request that waited for a start that failed, and the cause."""
        self._sending = threading.Lock()
        self._jobs: SimpleQueue[Callable[[], object]] = SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def receive(self, line: bytes) -> None:
        if line.isspace():
            return
        line = line if line.endswith(b"\n") else line + b"\n"
        try:
            message = parsed(line)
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
        else:
            self._questions.answered(message.get("id"), line)

    def close(self) -> None:
        """For the end of the client's input. Returns when the server is gone."""
        deadline, done = time.monotonic() + _LAST_ANSWERS_SECONDS, threading.Event()
        self._jobs.put(done.set)
        done.wait(_LAST_ANSWERS_SECONDS)
        while (session := self._running) and time.monotonic() < deadline:
            if all(key in self._streams for key in [*session.under_way]):
                break
            time.sleep(0.01)
        for request in [*self._waiting.values()]:
            self._refuse(request, "The input ended before the server was ready.")
        if self._session:
            self._session.close("the input ended before the answer came")

    def _take(self, request: Request) -> None:
        if request.method == CANCELLED:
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
            self._streams.remove(key)
            if not self._waiting.pop(key, None) and (session := self._session):
                session.under_way.pop(key, None)
                session.write(notice.line)

    def _answer_from_listing(self, request: Request) -> bool:
        method = request.method
        with self._lists.swapping:
            if self._running or not (listing := self._lists.listing):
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
        if method in HANDSHAKES or (request.modern and not self._lists.hello):
            self._lists.open(request)
            is_probe = method == "server/discover" and not self._lists.listing
            if is_probe and (error := self._lists.saved_refusal(request)):
                self._reply(request, error=error)
                return True
        if method == "ping":
            self._answer(request, {})
        elif not self._lists.listing:
            return False
        elif method in HANDSHAKES:
            self._answer(request, self._lists.saved_opening())
        elif method == "logging/setLevel":
            self._settings.note(request)
            self._answer(request, {})
        elif method == LISTEN:
            return self._acknowledge(request)
        else:
            return self._answer_from_listing(request)
        return True

    def _acknowledge(self, request: Request) -> bool:
        """Opens a stream that needs no server yet."""
        if needs_the_server(request):
            return False
        with self._sending:
            if self._waiting.pop(request.id, None):
                self._send(self._streams.acknowledge(request))
        return True

    def _pass_notification(self, notice: Request) -> None:
        if not (session := self._running):
            return
        if notice.method != _INITIALIZED:
            session.write(notice.line)
        elif not session.is_initialized:  # Otherwise it has had the relay's own.
            session.is_initialized = session.write(notice.line)
            self._relist(session)

    def _pass_request(self, request: Request) -> None:
        """A request that certainly was not sent is tried with one more session."""
        for _ in range(2):
            if request.id not in self._waiting:
                return
            session = self._running or self._start(request)
            if request.method == "server/discover":
                self._lists.refusals[request.version] = (
                    NO_SUCH_METHOD  # Some answer it with silence.
                )
            elif request.method == "tools/call":
                self._check(session, request)
            elif request.method in LISTS and not self._lists.listing:
                self._relist(session)
            with self._sending:
                if not self._waiting.pop(request.id, None):
                    return
                if request.method == LISTEN:
                    self._streams.add(request)
                if session.forward(request):
                    return
                self._streams.remove(request.id)
                self._waiting[request.id] = request
            session.ended.wait(1)  # The server's exit code would say more.
            session.close("it has closed its input")
            if not self._lists.hello:
                break
        raise Failure(self._report(session, "did not take the request", session.cause))

    def _check(self, session: Session, call: Request) -> None:
        if self._lists.must_read_before(call):
            self._relist(session)
        if refusal := self._guard.refusal(call, self._count):
            raise Failure(refusal)

    def _start(self, request: Request | None) -> Session:
        """Raises `Failure`. A client that is still in its handshake does that part by itself."""
        from toolsearch.relay.session import Session

        if request and request.number <= self._failed_start[0] and self._lists.hello:
            raise Failure(self._failed_start[1])
        if self._session:
            self._session.end.stop()  # The old process may hold a port or a lock.
        session = Session(
            self._connect(bool(self._lists.hello)), self._on_answer, self._on_message, self._on_end
        )
        self._session = session
        try:
            session.start()
            if self._lists.hello:
                self._repeat_handshake(session, self._lists.hello)
        except (Failure, TimeoutError) as error:
            cause = str(error)
            if isinstance(error, TimeoutError):
                cause = f"it gave no answer within {self._start_seconds:g} s"
                self._start_seconds *= 2  # It is a guess at the client's, and too short for some.
            self._failed_start = (self._count, self._report(session, "could not start", cause))
            threading.Thread(target=session.close, args=[cause], daemon=True).start()
            raise Failure(self._failed_start[1]) from None
        with self._lists.swapping:
            self._running = None if session.cause else session
        return session

    def _repeat_handshake(self, session: Session, hello: Request) -> None:
        deadline = time.monotonic() + self._start_seconds
        params = hello.envelope if hello.modern else hello.params
        answer = session.ask(HANDSHAKES[hello.modern], params, deadline)
        if not (opening := object_at(answer, "result")):
            self._lists.forget()
            said = object_at(answer, "error").get("message")
            raise Failure(f"it refused the client's handshake ({said}). Reconnect to it")
        self._lists.opening = opening
        if not hello.modern:
            session.is_initialized = session.write(line_of(method=_INITIALIZED))
        self._settings.repeat(session, deadline)
        with self._sending:
            self._streams.repeat(session)
        self._lists.outdated.update(KINDS)
        self._relisting.read(session, hello, deadline)

    def _renew_listing(self) -> None:
        """Starts the server only to list it, since its saved listing is a day old."""
        if not self._running:
            with contextlib.suppress(Failure):
                session = self._start(None)
                if not self._waiting:
                    session.close("it has been listed")

    def _relist(self, session: Session) -> None:
        self._relisting.try_to_read(session, self._start_seconds)

    def _relist_later(self, *kinds: str) -> None:
        if self._relisting.is_newly_due(*kinds):
            self._jobs.put(lambda: self._relisting.catch_up(self._running, self._start_seconds))

    def _on_answer(self, request: Request | None, line: bytes) -> None:
        method = request.method if request else ""
        if method == "tools/call":
            self._guard.answered()
        elif request and method in _WATCHED:
            try:
                answer = loads(line)
            except ValueError:
                answer = {}
            if method == LISTEN and "error" in answer and self._streams.is_acknowledged(request.id):
                return  # The relay has opened this stream, and still has a use for it.
            self._watch(request, answer)
        self._send(line)

    def _watch(self, request: Request, answer: Json) -> None:
        """Notes what a later session or a later window must know of an answer that passes."""
        method, result = request.method, answer.get("result")
        if method == LISTEN:
            self._streams.remove(request.id)
        elif not isinstance(result, dict):
            if method == "server/discover":
                self._lists.refusals[request.version] = object_at(answer, "error")
        elif method in HANDSHAKES:
            self._lists.opened(request, result)
            self._relist_later()
        elif method == "tools/list":
            if self._lists.showed_news(request, result):
                self._lists.announced.add("tools")
                self._relist_later("tools")
        else:
            self._settings.note(request)

    def _on_message(self, session: Session, message: Json, line: bytes) -> None:
        kind, _, event = str(message["method"]).removeprefix("notifications/").partition("/")
        if message.get("id") is not None:
            line = self._questions.asked(session, message, line)
        elif message["method"] == CANCELLED:
            line = self._questions.withdrawn(session, message, line)
        elif event == "list_changed" and kind in KINDS:
            self._lists.announced.add(kind)
            self._relist_later(kind)
        elif message["method"] == ACKNOWLEDGED and not self._streams.is_news(message):
            return
        self._send(line)

    def _on_end(self, session: Session, unanswered: list[Request]) -> None:
        with self._lists.swapping:
            if self._running is session:
                self._running = None
                self._guard.died()
        for line in self._questions.ended(session):
            self._send(line)
        lost = []
        for request in (each for each in unanswered if not self._streams.is_acknowledged(each.id)):
            if (
                self._lists.hello
                and session.end.has_missed(request.id)
                and not request.is_second_try
            ):
                request.is_second_try = True
                self._streams.remove(request.id)
                self._take(request)
            else:
                lost.append(request)
        if lost:
            what = "gave no answer" if self._lists.hello else "could not start"
            said = self._report(session, what, session.cause)
            for request in lost:
                self._streams.remove(request.id)
                self._send(
                    failure_line(request, said, was_sent=not session.end.has_missed(request.id))
                )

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
        if self._waiting.pop(request.id, None):
            self._send(failure_line(request, cause, was_sent=False))
