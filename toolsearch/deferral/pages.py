"""Cuts a large result into a first part and pages. Offsets count bytes of UTF-8."""

import json
import re
from typing import Any

from toolsearch.catalog.names import CALL_TOOL, READ_RESULT
from toolsearch.catalog.text import BYTES_PER_TOKEN, compact, size
from toolsearch.protocol.messages import Json, encode, list_at, object_at

_NOTE_BYTES = 320
_CONTEXT_BYTES = 120
_SMALLEST_PAGE = 64


def text_of(result: Json, max_tokens: int) -> bytes | None:
    """All the text of a result that is over the limit; None for one that is not."""
    limit = max_tokens * BYTES_PER_TOKEN
    texts = [text for block in list_at(result, "content") if (text := _text_in(block)) is not None]
    body = "\n".join(texts).encode("utf-8", "replace")
    structured = result.get("structuredContent")
    encoded = b"" if structured is None else encode(structured)
    # A client shows one of the two, so each may have the whole limit.
    if len(body) <= limit and len(encoded) <= limit:
        return None
    if structured is None or _mirrors(structured, texts):
        return body
    return body + b"\n" + encoded if body else encoded


def result_tokens(result: Json) -> int:
    """Of a result's text, or of its structured content if it has none. Images are not counted."""
    total = 0
    for block in list_at(result, "content"):
        if text := _text_in(block):
            total += len(text) if text.isascii() else size(text)  # The first copies nothing.
    if not total and (structured := result.get("structuredContent")) is not None:
        total = len(encode(structured))
    return round(total / BYTES_PER_TOKEN)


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
    pattern = re.compile(
        b"".join(
            b"(?:%b)"
            % b"|".join(
                re.escape(c.encode("utf-8", "replace")) for c in {ch, ch.lower(), ch.upper()}
            )
            for ch in query
        )
    )
    answer: Json = {"matches": []}
    room = max_tokens * BYTES_PER_TOKEN - _SMALLEST_PAGE
    while found := pattern.search(body, offset):
        start = _boundary(body, max(found.start() - _CONTEXT_BYTES, 0))
        offset = _boundary(body, found.end() + _CONTEXT_BYTES)
        match = {"offset": start, "text": body[start:offset].decode()}
        room -= len(encode(match))
        if room < 0 and answer["matches"]:
            answer["nextOffset"] = found.start()
            break
        answer["matches"].append(match)
        offset = max(found.end(), offset - len(found[0]))
    return {"content": [_block(compact(answer))]}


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


def _mirrors(structured: Any, texts: list[str]) -> bool:
    """Servers usually send the same thing both ways, and it need not be read twice."""
    if isinstance(structured, dict) and len(structured) == 1 and list(structured.values()) == texts:
        return True
    try:
        return any(json.loads(text) == structured for text in texts)
    except (ValueError, RecursionError):
        return False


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
