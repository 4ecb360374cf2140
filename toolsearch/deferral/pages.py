"""Cuts a large result into a first part and pages. Offsets count bytes of UTF-8."""

import hashlib
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct

from toolsearch.catalog.names.public import READ_RESULT
from toolsearch.catalog.text import BYTES_PER_TOKEN, compact, counted, size
from toolsearch.deferral.client_limits import Limit
from toolsearch.protocol.large import PIECE_BYTES, json_equals, outline, utf8_pieces
from toolsearch.protocol.messages import Json, decode, encode, list_at, object_at
from toolsearch.protocol.unparsed import string_pieces, unparsed_bytes

_FRAME_BYTES = 100
"""For the keys and brackets around a page and its note."""
_CONTEXT_BYTES = 120
_SMALLEST_PAGE = 64
_WINDOW_BYTES = 2**14
"""A search reads this much in one step, so that other threads can run between the steps."""
_ONE_FIELD = re.compile(rb'{\s*"\w+"\s*:')
Body = bytes | bytearray


class Reader(Struct, frozen=True):
    """How one client reads on in one result."""

    handle: str
    limit: Limit
    through: str = ""
    """The call tool that runs `read_result`, unless that is listed."""
    has_scripts: bool = False


class ResultText:
    """What a model reads of a result: its text and its structured content, but no images.

    A part that is still `Raw` is taken to be past the limit.
    """

    def __init__(self, result: Json) -> None:
        self._result, self._blocks = result, list_at(result, "content")
        self._texts = [text for block in self._blocks if (text := _text_in(block)) is not None]
        self._structured = result.get("structuredContent")
        self._encoded = b""

    def tokens(self) -> int:
        """Of the text, or of the structured content if there is none."""
        return round((self._text_bytes() or len(self._structured_json())) / BYTES_PER_TOKEN)

    def fits(self, limit: Limit) -> bool:
        """A client shows one of the two, so each may have the whole limit."""
        characters = sum(map(len, self._texts))
        if unparsed_bytes(self._result) or characters > max(limit.whole, limit.characters):
            return False
        if limit.as_json:
            text = len(encode([b for b in self._blocks if _text_in(b) is not None]))
            text += _size_of_links(self._blocks) if self._texts else 0
        else:
            text = self._text_bytes() + len(self._texts) - 1
        structured = self._structured_json()
        return (characters <= limit.characters or text <= limit.whole) and (
            len(structured) <= limit.whole
            or (
                len(structured) <= 4 * limit.characters
                and len(str(structured, "utf-8")) <= limit.characters
            )
        )

    def whole(self) -> tuple[Body, bytes]:
        """All of it for reading in pages, and what else `restored` needs. It is for a thread."""
        body = bytearray()
        spans: list[tuple[int, int]] = []
        for text in self._texts:
            body += b"\n" if spans else b""
            start = len(body)
            for piece in _pieces(text):
                body += piece
            spans.append((start, len(body)))
        blocks = [b if _text_in(b) is None else _with_text(b, "") for b in self._blocks]
        rest, structured_at = self._result | ({"content": blocks} if spans else {}), None
        if self._structured is not None and not self._is_mirrored(body):
            body += b"\n" if body else b""
            rest["structuredContent"], structured_at = None, len(body)
            body += self._structured_json()
        self._encoded = b""
        return body, encode([rest, spans, structured_at])

    def _text_bytes(self) -> int:
        # Measuring ASCII copies nothing.
        return sum(
            len(text) if isinstance(text, str) and text.isascii() else sum(map(len, _pieces(text)))
            for text in self._texts
        )

    def _structured_json(self) -> bytes | memoryview:
        if isinstance(self._structured, Raw):
            return memoryview(self._structured)
        if not self._encoded and self._structured is not None:
            self._encoded = encode(self._structured)
        return self._encoded

    def _is_mirrored(self, body: Body) -> bool:
        """Servers usually send the same thing both ways, and it need not be read twice."""
        value, texts = self._structured, self._texts
        if unparsed_bytes(self._result):
            structured = self._structured_json()
            if (field := _ONE_FIELD.match(structured)) and texts and isinstance(texts[0], Raw):
                only = _digest(structured[field.end() : -1])
                if only == _digest(memoryview(texts[0])):
                    return True
            return _digest(structured) == _digest(body)
        if isinstance(value, dict) and len(value) == 1 and list(value.values()) == texts:
            return True
        return any(json_equals(str(text), value) for text in texts)


def restored(body: Body, rest: Body) -> Json:
    """The result that `ResultText.whole` took apart. An earlier release kept only its text."""
    if not rest:
        return {"content": [_block(body.decode())]}
    parts: tuple[Json, list[tuple[int, int]], int | None] = decode(bytes(rest))[0]
    (result, spans, structured_at), view = parts, memoryview(body)
    texts = (str(view[start:end], "utf-8") for start, end in spans)
    if spans:
        blocks = result["content"]
        result["content"] = [
            b if _text_in(b) is None else _with_text(b, next(texts)) for b in blocks
        ]
    if structured_at is not None:
        result["structuredContent"] = decode(bytes(view[structured_at:]))[0]
    return result


def shortened(result: Json, body: Body, reader: Reader) -> Json:
    """The first page in place of the text. Other blocks stay whole. It is for a thread."""
    structured, limit = result.get("structuredContent") is not None, reader.limit
    others = [block for block in list_at(result, "content") if _text_in(block) is None]
    room = limit.page // 2 if structured else limit.page
    if limit.as_json and not structured:
        room -= _size_of_links(others)
    shape = outline(body)
    lines = counted(body.count(b"\n") + (not body.endswith(b"\n")), "line")
    about = f" It is JSON: {shape}." if shape else f" It has {lines}."
    if reader.has_scripts:
        whole = f'call_tool("{READ_RESULT}", {{"whole": True, "handle": "{reader.handle}"}})'
        about += f" In a script, await {whole} gives all of it."
    text, end, note = _page(body, 0, room, reader, about)
    cut = {**result, "content": [_block(text), *others, _block(note)]}
    if structured:
        where = {"handle": reader.handle, "nextOffset": end}
        cut["structuredContent"] = {"text": text, **where, "note": note}
    return cut


def page(body: Body, offset: int, reader: Reader) -> Json:
    """The first block is the text and nothing else, so pages join to the original."""
    text, _, note = _page(body, _boundary(body, offset), reader.limit.page, reader)
    return {"content": [_block(text), _block(note)]}


def matches(body: Body, query: str, offset: int, limit: Limit) -> Json:
    """Each place where `query` stands, with its offset and what is around it."""
    wanted = _folded(query.encode("utf-8", "replace").decode())
    answer: Json = {"matches": []}
    room = limit.page - _FRAME_BYTES
    while found := _find(body, wanted, offset):
        start = _boundary(body, max(found.start - _CONTEXT_BYTES, 0))
        offset = _boundary(body, found.stop + _CONTEXT_BYTES)
        match = {"offset": start, "text": body[start:offset].decode()}
        room -= _measure(compact(match), limit) + len(",")
        if room < 0 and answer["matches"]:
            answer["nextOffset"] = found.start
            break
        answer["matches"].append(match)
        offset = max(found.stop, offset - len(found))
    return {"content": [_block(compact(answer))]}


def _find(body: Body, wanted: str, offset: int) -> range | None:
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


def _page(
    body: Body, start: int, room: int, reader: Reader, about: str = ""
) -> tuple[str, int, str]:
    """A page's text, where it ends, and its note, which ends in `about` if more follows."""

    def note(end: int) -> str:
        shown = f"Bytes {start}-{end} of {len(body)}."
        if end >= len(body):
            return f"[{shown} End of the result.]"
        tool = f"{READ_RESULT} (through {reader.through})" if reader.through else READ_RESULT
        arguments = compact({"handle": reader.handle, "offset": end})
        how = f'For more, run {tool} with {arguments}; add "query" to search it.'
        return f"[Result cut. {shown} {how}{about}]"

    def text(length: int) -> str:
        return body[start : _boundary(body, start + length)].decode()

    limit = reader.limit
    room = max(room - _FRAME_BYTES - _measure(note(len(body) - 1), limit), _SMALLEST_PAGE)
    if limit.as_json:
        room = bisect_right(range(1, room + 1), room, key=lambda n: _measure(text(n), limit))
    end = _boundary(body, start + room)
    return text(room), end, note(end)


def _measure(text: str, limit: Limit) -> int:
    return len(encode(text)) if limit.as_json else size(text)


def _size_of_links(blocks: list[Any]) -> int:
    """A client that counts JSON writes a link as text, and that text as JSON again."""
    links = [b for b in blocks if isinstance(b, dict) and b.get("type") == "resource_link"]
    return sum(len(encode(_block(encode(link).decode()))) for link in links)


def _boundary(body: Body, offset: int) -> int:
    """The start of the character that `offset` falls in."""
    offset = min(offset, len(body))
    while 0 < offset < len(body) and body[offset] & 0xC0 == 0x80:
        offset -= 1
    return offset


def _pieces(text: str | Raw) -> Iterator[bytes]:
    for part in string_pieces(text) if isinstance(text, Raw) else [text]:
        yield from utf8_pieces(part)


def _digest(text: Body | memoryview) -> bytes:
    """The same for JSON texts that differ only in their layout."""
    digest = hashlib.sha256()
    for at in range(0, len(text), PIECE_BYTES):
        digest.update(bytes(text[at : at + PIECE_BYTES]).translate(None, b" \t\r\n"))
    return digest.digest()


def _text_in(block: Any) -> str | Raw | None:
    if not isinstance(block, dict):
        return None
    text = (
        block.get("text")
        if block.get("type") == "text"
        else object_at(block, "resource").get("text")
    )
    return text if isinstance(text, str | Raw) else None


def _with_text(block: Json, text: str) -> Json:
    if block.get("type") == "text":
        return {**block, "text": text}
    return {**block, "resource": {**block["resource"], "text": text}}


def _block(text: str) -> Json:
    return {"type": "text", "text": text}
