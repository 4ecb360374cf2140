"""One run of the server: which requests it has been sent, and whose each answer is."""

import contextlib
import itertools
import queue
import re
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

from toolsearch.protocol.plain import ID_FIRST, ID_LAST, MESSAGE_START, START, Json
from toolsearch.relay.wire import Failure, Request, line_of, loads

_WRITE_SECONDS = 1
_FIRST_OWN_ID = 2_000_000_000
"""Far from any client's ids, and a 32-bit integer, which every server takes."""
_BODY = rb'"(?:result|error)"'
_ID_THEN_BODY, _BODY_FIRST = re.compile(ID_FIRST + _BODY), re.compile(START + _BODY)
_ID_LAST, _MESSAGE_START = re.compile(ID_LAST), re.compile(MESSAGE_START.encode())


class ServerEnd(Protocol):
    """Carries lines to and from one run of a server."""

    def start(self, on_line: Callable[[bytes], None], on_end: Callable[[str], None]) -> None:
        """Raises `Failure`. Its own threads then give each line, and then the cause of the end."""

    def write(self, line: bytes) -> None:
        """It may block. Raises `OSError` only if the server did not get the whole line."""

    def stop(self) -> None:
        """Returns when the server is gone. Any thread may call it, any number of times."""

    def has_missed(self, key: Any) -> bool:
        """After the end: whether a request that was written is known not to have arrived."""

    def log(self, data: bytes) -> None:
        """Takes output that is no message."""

    def report(self, what: str, cause: str) -> str:
        """Logs a failure, and words it with the server's last output and no secret."""


class Session:
    """The callbacks run on the threads of the server's end."""

    def __init__(
        self,
        end: ServerEnd,
        on_answer: Callable[[Request | None, bytes], None],
        on_message: Callable[["Session", Json, bytes], None],
        on_end: Callable[["Session", list[Request]], None],
    ) -> None:
        """`on_message` gets requests and notifications, and `on_end` what was left unanswered."""
        self.end, self.ended, self.cause = end, threading.Event(), ""
        self._on_answer, self._on_message, self._on_end = on_answer, on_message, on_end
        self.under_way: dict[Any, Request] = {}
        self.is_initialized = False
        """It has been sent the notification that ends a legacy handshake."""
        self._asked: dict[int, queue.SimpleQueue[bytes | None]] = {}
        self._ids = itertools.count(_FIRST_OWN_ID)
        self._writing, self._ending = threading.RLock(), threading.Lock()

    def start(self) -> None:
        self.end.start(self._on_line, self.close)

    def write(self, line: bytes) -> bool:
        """Whether the line was sent."""
        with self._writing, contextlib.suppress(OSError):
            self.end.write(line)
            return True
        return False

    def forward(self, request: Request) -> bool:
        """Whether the session has taken it. If not, the server certainly did not get it."""
        with self._writing:
            with self._ending:
                if self.cause:
                    return False
                self.under_way[request.id] = request
            return self.write(request.line) or self.under_way.pop(request.id, None) is None

    def ask(self, method: str, params: Json, deadline: float) -> Json:
        """The whole answer to a request of the relay's own. Raises `Failure` or `TimeoutError`."""
        with self._ending:
            if self.cause:
                raise Failure(self.cause)
            key = next(key for key in self._ids if key not in self.under_way)
            answers = self._asked[key] = queue.SimpleQueue()
        self.write(line_of(id=key, method=method, params=params))
        try:
            if (line := answers.get(timeout=max(deadline - time.monotonic(), 0))) is None:
                raise Failure(self.cause)
            return dict(loads(line))
        except queue.Empty:
            raise TimeoutError from None
        except ValueError as error:
            return {"error": {"message": f"its answer is not valid JSON: {error}"}}

    def close(self, cause: str) -> None:
        """Ends the session, and returns when the server is gone."""
        with self._ending:
            is_first, self.cause = not self.cause, self.cause or cause
        if is_first:
            # A write that is failing takes its request back first. One that blocks may have run.
            if self._writing.acquire(timeout=_WRITE_SECONDS):
                self._writing.release()
            taken = (self.under_way.pop(key, None) for key in [*self.under_way])
            self._on_end(self, [request for request in taken if request])
            self.ended.set()
            for answers in [*self._asked.values()]:
                answers.put(None)
        self.end.stop()

    def _on_line(self, line: bytes) -> None:
        if self.cause or line.isspace():
            return
        # Serializers put an answer's id first or last, so a large result need not be parsed.
        found = _ID_THEN_BODY.match(line) or (
            _BODY_FIRST.match(line) and _ID_LAST.search(line[-256:])
        )
        if found and line.endswith((b"}\n", b"}\r\n")):
            self._answered(loads(found[1]), line)
            return
        line = line if line.endswith(b"\n") else line + b"\n"
        try:
            message = loads(line)
        except ValueError:
            # Text that was printed with no line end runs into an answer.
            if (answer := _answer_amid_text(line)) is not None:
                self.end.log(line.replace(answer, b"", 1))
                self._on_line(answer)
                return
            message = None
        if isinstance(message, list) and message and all(map(_is_message, message)):
            for each in message:
                self._on_line(line_of(**each))
        elif not _is_message(message):
            self.end.log(line)
        elif "method" in message:
            self._on_message(self, message, line)
        else:
            self._answered(message.get("id"), line)

    def _answered(self, key: Any, line: bytes) -> None:
        if isinstance(key, str) and key not in self.under_way and re.fullmatch("[0-9]{1,18}", key):
            key = int(key)  # Some servers echo a number as a string.
        if answers := self._asked.pop(key, None):
            answers.put(line)
        elif (request := self.under_way.pop(key, None)) or not self.cause:
            self._on_answer(request, line)


def _answer_amid_text(line: bytes) -> bytes | None:
    start = _MESSAGE_START.search(line)
    part = line[start.start() : line.rfind(b"}") + 1] if start else b""
    with contextlib.suppress(ValueError):
        # A request amid text is the traffic that a server logs.
        return part if "method" not in loads(part) else None
    return None


def _is_message(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and "jsonrpc" in value
        and isinstance(value.get("id"), int | str | None)
    )
