"""The server's own requests that the client may yet answer."""

from __future__ import annotations

import time

from toolsearch.protocol.plain import Json, object_at
from toolsearch.relay.wire import CANCELLED, line_of, loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from toolsearch.relay.session import Session


class Questions:
    """Each run of a server counts its ids afresh, and no run may get another's answer."""

    def __init__(self) -> None:
        self._open: dict[Any, tuple[Session | None, Any]] = {}
        """By the id that the client knows, who waits for the answer and under which id."""

    def asked(self, session: Session, message: Json, line: bytes) -> bytes:
        """The line for the client, which has another id if the server's is taken."""
        if (known := message["id"]) in self._open:
            known = f"{known}-{time.monotonic_ns()}"
            line = line_of(**{**message, "id": known})
        self._open[known] = (session, message["id"])
        return line

    def withdrawn(self, session: Session, notice: Json, line: bytes) -> bytes:
        """The line that tells the client, under the id that it knows."""
        params = object_at(notice, "params")
        for known, (asker, key) in [*self._open.items()]:
            if asker is session and key == params.get("requestId"):
                self._open[known] = (None, key)
                if known != key:
                    return line_of(**{**notice, "params": {**params, "requestId": known}})
        return line

    def answered(self, known: Any, line: bytes) -> None:
        session, key = self._open.pop(known, (None, None))
        if session:
            session.write(line if key == known else line_of(**{**loads(line), "id": key}))

    def ended(self, session: Session) -> list[bytes]:
        """The lines that withdraw what this session has asked."""
        keys = [known for known, (asker, _) in [*self._open.items()] if asker is session]
        self._open.update(dict.fromkeys(keys, (None, None)))
        return [line_of(method=CANCELLED, params={"requestId": key}) for key in keys]
