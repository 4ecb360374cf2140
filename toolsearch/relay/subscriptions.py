"""What a client has asked for once, and so must be asked again of each new session."""

from __future__ import annotations

import contextlib
import time

from toolsearch.protocol.plain import Json, object_at
from toolsearch.relay.lists import KINDS
from toolsearch.relay.wire import ACKNOWLEDGED, SUBSCRIPTION_KEY, Request, line_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from toolsearch.relay.session import Session

SETTINGS = ("logging/setLevel", "resources/subscribe", "resources/unsubscribe")
_SETTING_SECONDS = 4
"""For a repeated subscription or log level, which is not worth a failed start."""


class Streams:
    """A modern client's open `subscriptions/listen` requests."""

    def __init__(self) -> None:
        self._open: dict[Any, Request] = {}
        self._acknowledged: set[Any] = set()

    def __contains__(self, key: object) -> bool:
        return key in self._open

    def add(self, request: Request) -> None:
        self._open[request.id] = request

    def remove(self, key: object) -> None:
        self._open.pop(key, None)
        self._acknowledged.discard(key)

    def is_acknowledged(self, key: object) -> bool:
        return key in self._acknowledged

    def acknowledge(self, request: Request) -> bytes:
        """Opens a stream in the server's place. Returns the line that tells the client so."""
        self.add(request)
        self._acknowledged.add(request.id)
        params = {"notifications": _wanted_by(request), "_meta": {SUBSCRIPTION_KEY: request.id}}
        return line_of(method=ACKNOWLEDGED, params=params)

    def is_news(self, acknowledgement: Json) -> bool:
        """Notes a server's acknowledgement. The client is told only of the first."""
        key = object_at(acknowledgement.get("params"), "_meta").get(SUBSCRIPTION_KEY)
        if isinstance(key, int | str):
            if key in self._acknowledged:
                return False
            self._acknowledged.add(key)
        return True

    def wanting(self, kind: str) -> list[Any]:
        """The ids of the streams that want to hear of a change in this kind of list."""
        streams = [*self._open.items()]
        return [key for key, stream in streams if f"{kind}ListChanged" in _wanted_by(stream)]

    def repeat(self, session: Session) -> None:
        for stream in self._open.values():
            session.forward(stream)


class Settings:
    """A legacy client's log level, and the resources to which it has subscribed."""

    def __init__(self) -> None:
        self._requests: dict[str, Request] = {}

    def note(self, request: Request) -> None:
        """Takes a request of `SETTINGS` that has succeeded."""
        key = str(request.params.get("uri", request.method))
        if request.method == "resources/unsubscribe":
            self._requests.pop(key, None)
        else:
            self._requests[key] = request

    def repeat(self, session: Session, deadline: float) -> None:
        for request in [*self._requests.values()]:
            until = min(time.monotonic() + _SETTING_SECONDS, deadline)
            with contextlib.suppress(TimeoutError):
                session.ask(request.method, request.params, until)


def needs_the_server(stream: Request) -> bool:
    """Whether the stream wants more than changes of lists, which the relay can report itself."""
    return bool(_wanted_by(stream).keys() - {f"{kind}ListChanged" for kind in KINDS})


def _wanted_by(stream: Request) -> Json:
    return {key: it for key, it in object_at(stream.params, "notifications").items() if it}
