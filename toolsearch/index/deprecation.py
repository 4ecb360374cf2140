"""Tools that call themselves deprecated, and the tools that they point to."""

import re
from collections.abc import Sequence

from toolsearch.catalog.lookup import NameTable
from toolsearch.index.documents import Document, clean

# The word alone is not enough: a tool may find deprecated packages, or have such a parameter.
_NOTICE = re.compile(
    r"""
      (?: ^ | [.!]\s ) \W* deprecated
        (?= \s* (?: \W\s | [^\w\s] | $ ) | \s (?: use | please | in\ favou?r | since | as\ of ) \b )
    | ^ \W* deprecated \s (?: \w+\s )? (?: tool | alias | entry | endpoint | version\ of ) \b
    | ^ [^.:]* [(\[] deprecated [^)\]]* [)\]] (?= \W*$ | [.:] )
    | \b this \s (?: (?: tool | function | endpoint | method | command | api ) \s )?
        (?: is | has\ been ) \s (?: now\s )? deprecated
    """,
    re.IGNORECASE | re.VERBOSE,
)
_PARAGRAPH_END = re.compile(r"\n[ \t\r]*\n")
_NAME = re.compile(r"\w+(?:[.-]\w+)*")
_POINTING_WORDS = frozenset({"use", "call", "by", "of", "prefer", "see"})
# How far after the notice the replacement is looked for.
_NOTICE_CHARACTERS = 200


def find_deprecated(documents: Sequence[Document], names: NameTable) -> dict[int, int | None]:
    """Return the position of each deprecated tool, with that of its replacement if it names one."""
    named: dict[int, int | None] = {}
    for position, document in enumerate(documents):
        if "deprecated" not in f"{document.title} {document.description}".lower():
            continue
        description = clean(_PARAGRAPH_END.sub(". ", str(document.description)))
        notice = _NOTICE.search(description)
        if notice or _NOTICE.search(clean(document.title)):
            rest = description[notice.start() if notice else 0 :]
            named[position] = _replacement(rest[:_NOTICE_CHARACTERS], document, names)
    return {position: _last_in_line(position, named) for position in named}


def _replacement(text: str, document: Document, names: NameTable) -> int | None:
    words = _NAME.findall(text)
    for before, word in zip(["", *words], words, strict=False):
        # A plain word such as "search" is a tool's name only after "use" or the like.
        is_plain = word.isalpha() and word.islower()
        if word == document.name or (is_plain and before.lower() not in _POINTING_WORDS):
            continue
        if (position := names.position(document.server, word)) is not None:
            return position
    return None


def _last_in_line(position: int, named: dict[int, int | None]) -> int | None:
    """Follow replacements that are deprecated in their turn."""
    seen = {position}
    current = named[position]
    while current is not None and current not in seen and named.get(current) is not None:
        seen.add(current)
        current = named[current]
    return None if current in seen else current
