"""Reads server-sent events as bytes.

httpx reads them as text, in which a large result with one emoji takes four times its size.
"""

import codecs
import re
from collections.abc import AsyncGenerator, AsyncIterable
from dataclasses import dataclass

from toolsearch.protocol.messages import MAX_MESSAGE_BYTES, TOO_LARGE, Undelivered

_FIELD = re.compile(rb"(?:%b)?(data|event|id|retry)(?:: ?|\Z)" % codecs.BOM_UTF8)


@dataclass
class Position:
    """How far an event stream has been read, and the pause that its server wants before more."""

    last_id: str = ""
    retry_seconds: float | None = None


async def read_events(
    chunks: AsyncIterable[bytes], position: Position
) -> AsyncGenerator[tuple[bytes, bytes], None]:
    """Yields each event's type and data. One that the stream's end cuts off is dropped."""
    line, data, fields, after_cr = bytearray(), bytearray(), dict[bytes, bytes](), False
    async for chunk in chunks:
        parts = (chunk.removeprefix(b"\n") if after_cr else chunk).splitlines(keepends=True)
        after_cr = chunk.endswith(b"\r")
        for part in parts:
            line += part.rstrip(b"\r\n")
            if len(line) + len(data) > MAX_MESSAGE_BYTES:
                raise Undelivered(TOO_LARGE)
            if not part.endswith((b"\r", b"\n")):
                continue
            if not line:
                if (event_id := fields.get(b"id")) and b"\0" not in event_id:
                    position.last_id = event_id.decode(errors="replace")
                if data:
                    yield fields.get(b"event") or b"message", _drained(data)
                fields = {}
            elif field := _FIELD.match(line):
                if field[1] == b"data":
                    data += memoryview(line)[field.end() :]
                    data += b"\n"
                elif field[1] == b"retry" and line[field.end() :].isdigit():
                    position.retry_seconds = int(line[field.end() :]) / 1000
                else:
                    fields[bytes(field[1])] = bytes(line[field.end() :])
            line.clear()


def _drained(data: bytearray) -> bytes:
    """Empties the buffer, so that a large event is held once while it is handled."""
    event = bytes(memoryview(data)[:-1])
    data.clear()
    return event
