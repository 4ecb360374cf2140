"""Reads whether a tool calls itself deprecated. The keyword index saves what is found."""

import re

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


def read_notice(document: Document) -> list[str] | None:
    """Return None unless a tool is deprecated, and else the words that may name its replacement."""
    if "deprecated" not in f"{document.title} {document.description}".lower():
        return None
    description = clean(_PARAGRAPH_END.sub(". ", str(document.description)))
    notice = _NOTICE.search(description)
    if not (notice or _NOTICE.search(clean(document.title))):
        return None
    words = _NAME.findall(description[notice.start() if notice else 0 :][:_NOTICE_CHARACTERS])
    return [
        word
        for before, word in zip(["", *words], words, strict=False)
        # A plain word such as "search" is a tool's name only after "use" or the like.
        if not (word.isalpha() and word.islower()) or before.lower() in _POINTING_WORDS
        if word != document.name
    ]
