"""What a client has yet to read. A client that stops reading costs bounded memory."""

import threading
from collections.abc import Callable, Hashable

from toolsearch.protocol.eras import SUBSCRIPTION_KEY
from toolsearch.protocol.messages import Json, encode, object_at

UPDATED = "notifications/resources/updated"
_EXPENDABLE = ("notifications/message", "notifications/progress")


class Outbox:
    """The encoded messages for one stream, in order. Any thread may take them.

    Past `limit` bytes of notifications, logs and progress are dropped, and a change that is
    already waiting is not added again. Past twice that, updates of resources are dropped too.
    Answers and questions never are.
    """

    def __init__(self, limit: int, wake: Callable[[], None]) -> None:
        self._limit, self._wake, self._lock = limit, wake, threading.Condition()
        self._messages: list[bytes] = []
        self.size = self._notification_bytes = 0
        self._merged: set[Hashable] = set()

    def put(self, message: Json, encoded: bytes | None = None) -> None:
        encoded = encoded or encode(message)
        with self._lock:
            if "id" not in message:
                if self._notification_bytes > self._limit and not self._admits(message, encoded):
                    return
                self._notification_bytes += len(encoded)
            self._messages.append(encoded)
            self.size += len(encoded)
        self._wake()

    def take_all(self) -> list[bytes]:
        with self._lock:
            messages, self._messages = self._messages, []
            self.size = self._notification_bytes = 0
            self._merged.clear()
            self._lock.notify_all()
        return messages

    def wait_until_under(self, size: int) -> None:
        """Blocks the calling thread while this many bytes, of any kind, are waiting."""
        with self._lock:
            self._lock.wait_for(lambda: self.size < size)

    def _admits(self, message: Json, encoded: bytes) -> bool:
        key: Hashable = encoded
        if message["method"] == UPDATED:
            if self._notification_bytes > 2 * self._limit:
                return False
            params = message["params"]
            key = params["uri"], str(object_at(params, "_meta").get(SUBSCRIPTION_KEY))
        if message["method"] in _EXPENDABLE or key in self._merged:
            return False
        self._merged.add(key)
        return True
