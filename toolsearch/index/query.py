"""The forms of a query: plain language, `select:a,b` and `+word`."""

import re
from dataclasses import dataclass

_SELECT = "select:"
# A letter must follow, so that "+1 555 0100" and "UTC +2" stay plain language.
_REQUIRED = re.compile(r"(?<!\S)\+([^\W\d][\w-]*(?:\.[\w-]+)*)")


@dataclass(frozen=True)
class Query:
    """A parsed query.

    `selected` holds the names of a `select:` query, and is None for any other. `required` holds
    the lower-case words that a hit's name must contain. `text` is what to rank by: it keeps the
    required words, so that `+slack` alone is still a search.
    """

    selected: tuple[str, ...] | None
    required: tuple[str, ...]
    text: str

    def admits(self, name: str) -> bool:
        """Tell whether a name contains every required word."""
        lowered = name.lower()
        return all(word in lowered for word in self.required)


def parse_query(text: str) -> Query:
    """Parse what a model or a person typed. Every string is a valid query."""
    text = text.strip()
    if text[: len(_SELECT)].lower() == _SELECT:
        names = (name.strip() for name in text[len(_SELECT) :].split(","))
        return Query(tuple(dict.fromkeys(filter(None, names))), (), "")
    required = dict.fromkeys(word.lower() for word in _REQUIRED.findall(text))
    return Query(None, tuple(required), _REQUIRED.sub(r"\1", text))
