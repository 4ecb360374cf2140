"""Measures and cuts text that servers wrote, and keeps it from being anything but text."""

import json
import re
from typing import Any

BYTES_PER_TOKEN = 4
CUT_BYTES = 2048
"""Where a description in a search answer, and a server's instructions, are cut."""
ELLIPSIS = "\u2026"
_GIVEN_UP_CHARACTERS = 120

# Terminal escapes and other controls, line separators, marks that reorder or hide text, and
# halves of surrogate pairs.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff"
    r"\U000e0000-\U000e007f]"
)
_SENTENCE_END = re.compile(r"(?<=[a-z)\]]{2}[.!?]) (?=[A-Z])|(?<=\u3002)")
_NAME = re.compile(r"[\w.-]{0,2000}", re.ASCII)
_COMPACT = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False)


def compact(value: Any) -> str:
    return _COMPACT.encode(value)


def size(text: str) -> int:
    return len(text.encode("utf-8", "surrogatepass"))


def tokens(text: str) -> float:
    """The estimate used everywhere. It is not rounded, so sums do not depend on grouping."""
    return size(text) / BYTES_PER_TOKEN


def head(text: str, limit: int) -> str:
    """The most whole characters that fit in `limit` bytes."""
    limit = max(limit, 0)
    return text[:limit].encode("utf-8", "replace")[:limit].decode("utf-8", "ignore")


def cut(text: str, limit: int = CUT_BYTES) -> str:
    """At most `limit` bytes, ending in an ellipsis where something is missing."""
    return text if size(text) <= limit else head(text, limit - size(ELLIPSIS)) + ELLIPSIS


def abridge(text: str, limit: int = CUT_BYTES) -> str:
    """As `cut`, but after a sentence or else a word, if one ends shortly before the limit."""
    if size(text) <= limit:
        return text
    kept = head(text, limit - size(ELLIPSIS) + 1)
    start = len(kept) - min(len(kept) // 3, _GIVEN_UP_CHARACTERS)
    end = max(kept.rfind(". ", start) + 1, kept.rfind("\n", start)) or kept.rfind(" ", start)
    return kept[:end].rstrip() + ELLIPSIS if end > 0 else cut(text, limit)


def printable(text: str) -> str:
    """Safe for a terminal: line ends and tabs stay, other controls are shown as escapes."""
    return _UNSAFE.sub(
        lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n")
    )


def one_line(text: str, limit: int = 200) -> str:
    return cut(" ".join(_UNSAFE.sub(" ", text[: limit * 8]).split()), limit)


def name_alone(written: str) -> str:
    """The start of `written` that can be a name. Models also garble a whole call into one."""
    name = next(_NAME.finditer(written := written.strip()))[0]
    return name if name == written else name + ELLIPSIS


def summary(description: str) -> str:
    """The first sentence, on one line."""
    paragraph = description.strip().partition("\n\n")[0]
    return one_line(_SENTENCE_END.split(one_line(paragraph, 400), 1)[0], 120)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
