"""Cuts a large result into a first part and pages. Offsets count bytes of UTF-8."""

from bisect import bisect_left, bisect_right
from typing import Any

from toolsearch.catalog.names import CALL_TOOL, READ_RESULT
from toolsearch.catalog.text import BYTES_PER_TOKEN, compact, size
from toolsearch.protocol.large import spells
from toolsearch.protocol.messages import Json, encode, list_at, object_at

_NOTE_BYTES = 320
_CONTEXT_BYTES = 120
_SMALLEST_PAGE = 64
_WINDOW_BYTES = 2**14
"""A search reads this much in one step, so that other threads can run between the steps."""


class ResultText:
    """What a model reads of a result: its text and its structured content, but no images."""

    def __init__(self, result: Json) -> None:
        blocks = list_at(result, "content")
        self._texts = [text for block in blocks if (text := _text_in(block)) is not None]
        self._structured = result.get("structuredContent")
        self._encoded = b""

    def tokens(self) -> int:
        """Of the text, or of the structured content if there is none."""
        # Measuring ASCII copies nothing.
        total = sum([len(text) if text.isascii() else size(text) for text in self._texts])
        return round((total or len(self._structured_json())) / BYTES_PER_TOKEN)

    def fits(self, max_tokens: int) -> bool:
        """A client shows one of the two, so each may have the whole limit."""
        limit = max_tokens * BYTES_PER_TOKEN
        return (
            sum(map(len, self._texts)) <= limit
            and len(self._joined()) <= limit
            and len(self._structured_json()) <= limit
        )

    def whole(self) -> bytes:
        """All of it, for reading in pages. Slow on a large result: not for the event loop."""
        body = self._joined()
        if self._structured is None or self._is_mirrored():
            return body
        return b"\n".join([body, self._structured_json()]) if body else self._structured_json()

    def _joined(self) -> bytes:
        return "\n".join(self._texts).encode("utf-8", "replace")

    def _structured_json(self) -> bytes:
        if not self._encoded and self._structured is not None:
            self._encoded = encode(self._structured)
        return self._encoded

    def _is_mirrored(self) -> bool:
        """Servers usually send the same thing both ways, and it need not be read twice."""
        value, texts = self._structured, self._texts
        if isinstance(value, dict) and len(value) == 1 and list(value.values()) == texts:
            return True
        return any(spells(text, value) for text in texts)


def shortened(result: Json, body: bytes, handle: str, max_tokens: int, *, listed: bool) -> Json:
    """The first page in place of the text. Images and other blocks stay whole."""
    structured = result.get("structuredContent") is not None
    text, end = _page(body, 0, max_tokens // 2 if structured else max_tokens)
    note = _where_next(handle, 0, end, len(body), listed=listed)
    others = [block for block in list_at(result, "content") if _text_in(block) is None]
    cut = {**result, "content": [_block(text), *others, _block(note)]}
    if structured:
        cut["structuredContent"] = {"text": text, "handle": handle, "nextOffset": end, "note": note}
    return cut


def page(body: bytes, handle: str, offset: int, max_tokens: int, *, listed: bool) -> Json:
    """The first block is the text and nothing else, so pages join to the original."""
    start = _boundary(body, offset)
    text, end = _page(body, start, max_tokens)
    return {
        "content": [_block(text), _block(_where_next(handle, start, end, len(body), listed=listed))]
    }


def matches(body: bytes, query: str, offset: int, max_tokens: int) -> Json:
    """Each place where `query` stands, with its offset and what is around it."""
    wanted = _folded(query.encode("utf-8", "replace").decode())
    answer: Json = {"matches": []}
    room = max_tokens * BYTES_PER_TOKEN - _SMALLEST_PAGE
    while found := _find(body, wanted, offset):
        start = _boundary(body, max(found.start - _CONTEXT_BYTES, 0))
        offset = _boundary(body, found.stop + _CONTEXT_BYTES)
        match = {"offset": start, "text": body[start:offset].decode()}
        room -= len(encode(match))
        if room < 0 and answer["matches"]:
            answer["nextOffset"] = found.start
            break
        answer["matches"].append(match)
        offset = max(found.stop, offset - len(found))
    return {"content": [_block(compact(answer))]}


def _find(body: bytes, wanted: str, offset: int) -> range | None:
    """The bytes of the first match from `offset` on. `wanted` is folded."""
    overlap = 4 * (len(wanted) + 1)  # A character has at most four bytes.
    for at in range(offset, len(body), _WINDOW_BYTES):
        start = _boundary(body, at)
        text = body[start : _boundary(body, at + _WINDOW_BYTES + overlap)].decode()
        if (place := _folded(text).find(wanted)) >= 0:
            first, last = _unfolded(text, place, place + len(wanted))
            return range(start + size(text[:first]), start + size(text[:last]))
    return None


def _folded(text: str) -> str:
    """Without case. Folding alone would keep the Turkish dotless i apart from its capital."""
    return text.upper().casefold()


def _unfolded(text: str, start: int, stop: int) -> tuple[int, int]:
    """Where a part of the folded text is in `text`, as one character may fold to several."""
    if len(_folded(text[:stop])) == stop <= len(text):
        return start, stop

    def folded_length(count: int) -> int:
        return len(_folded(text[:count]))

    counts = range(min(stop, len(text)) + 1)
    first = bisect_right(counts, start, key=folded_length) - 1
    return first, bisect_left(counts, stop, key=folded_length)


def _page(body: bytes, start: int, max_tokens: int) -> tuple[str, int]:
    end = _boundary(body, start + max(max_tokens * BYTES_PER_TOKEN - _NOTE_BYTES, _SMALLEST_PAGE))
    return body[start:end].decode(), end


def _boundary(body: bytes, offset: int) -> int:
    """The start of the character that `offset` falls in."""
    offset = min(offset, len(body))
    while 0 < offset < len(body) and body[offset] & 0xC0 == 0x80:
        offset -= 1
    return offset


def _where_next(handle: str, start: int, end: int, total: int, *, listed: bool) -> str:
    shown = f"Bytes {start}-{end} of {total}."
    if end >= total:
        return f"[{shown} End of the result.]"
    tool = READ_RESULT if listed else f"{READ_RESULT} (through {CALL_TOOL})"
    arguments = compact({"handle": handle, "offset": end})
    return f'[Result cut. {shown} For more, run {tool} with {arguments}; add "query" to search it.]'


def _text_in(block: Any) -> str | None:
    if not isinstance(block, dict):
        return None
    text = (
        block.get("text")
        if block.get("type") == "text"
        else object_at(block, "resource").get("text")
    )
    return text if isinstance(text, str) else None


def _block(text: str) -> Json:
    return {"type": "text", "text": text}
