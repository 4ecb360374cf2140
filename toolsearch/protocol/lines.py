"""Splits a byte stream into lines, in bounded memory."""

from collections.abc import Callable

from toolsearch.protocol.messages import MAX_MESSAGE_BYTES, RequestId, id_at_the_edges

_EDGE = 256


class LineSplitter:
    """Turns chunks into lines. One past the limit is dropped, and reported by its message's id."""

    def __init__(
        self, on_line: Callable[[bytes], None], on_too_long: Callable[[RequestId | None], None]
    ) -> None:
        self._on_line, self._on_too_long = on_line, on_too_long
        self._buffer = bytearray()
        self._dropping = self._reported = False

    def feed(self, chunk: bytes) -> None:
        *ended, rest = chunk.split(b"\n")
        for part in ended:
            if self._buffer:
                self._hold(part)
                self.finish()
            elif part.strip():
                self._on_line(part)
        if rest:
            self._hold(rest)

    def finish(self) -> None:
        """Ends the line that is under way."""
        line, self._buffer = bytes(self._buffer), bytearray()
        if not self._dropping:
            if line and not line.isspace():
                self._on_line(line)
        elif not self._reported:
            self._on_too_long(id_at_the_edges(b"", line))
        self._dropping = self._reported = False

    def _hold(self, part: bytes) -> None:
        self._buffer += part
        if not self._dropping and len(self._buffer) > MAX_MESSAGE_BYTES:
            self._dropping = True
            request_id = id_at_the_edges(bytes(self._buffer[:_EDGE]), b"")
            if request_id is not None:
                self._reported = True
                self._on_too_long(request_id)
        if self._dropping:
            self._buffer = self._buffer[-_EDGE:]
