"""What the order of a query's words says: its action, its scope and its direction.

BM25 ignores that order, and a small model nearly does. So "speech to text" finds its opposite, and
"all disks in my account" the list of accounts.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from toolsearch.index.segments.sections import Documents
from toolsearch.index.words import spell_out, terms

PLACES = 5
"""So many of the best hits are looked at."""
PENALTY = 2.0

_VERBS = {
    "create": "create add new insert",
    "update": "update edit modify change",
    "delete": "delete remove erase destroy",
    "list": "list all every",
    "get": "get describe",
}
_ACTIONS = {term: action for action, verbs in _VERBS.items() for term in terms(verbs)}
_WRITES = frozenset({"create", "update", "delete"})
_PREPOSITION = re.compile(r"\b(?:in|of|on|for|from|under|to|with|at)\b")
_SCOPE = re.compile(r"\b(?:in|of|on|for|from|under) (?:my|our|this|that|the|an?) ([\w -]+)")
_DIRECTION = re.compile(r"(\w+) (?:in)?to (?:(?:an?|the|plain) )?(?=(\w+))")
_DESCRIPTION_START = 200


class _Phrase(NamedTuple):
    """A tool's name, or a query up to its first preposition."""

    action: str | None
    objects: frozenset[str]


def contradicted(query: str, best: Sequence[int], documents: Documents) -> set[int]:
    """Return those of the best hits that have the query's words, in another sense."""
    query = query.lower()
    asked = _phrase(_PREPOSITION.split(query, maxsplit=1)[0])
    wrong = set()
    if asked.action:
        names = [_name(server, name) for server, name in documents.names_at(best)]
        scope = frozenset(terms(found[1]) if (found := _SCOPE.search(query)) else ())
        wrong = {
            position
            for position, name in zip(best, names, strict=True)
            if _is_another_action(asked, name, names) or _is_only_the_scope(asked, scope, name)
        }
    if wanted := _directions(query):
        opposite = {(to, source) for source, to in wanted} - wanted
        for position in best:
            tool = documents[position]
            own = _directions(f"{spell_out(tool.name)}. {tool.description[:_DESCRIPTION_START]}")
            if own & opposite and not own & wanted:
                wrong.add(position)
    return wrong


def _is_another_action(asked: _Phrase, name: _Phrase, names: Sequence[_Phrase]) -> bool:
    """Only where another hit does to the same object what the query asks for."""
    return (
        asked.action in _WRITES
        and name.action not in (None, asked.action)
        and bool(name.objects)
        and name.objects <= asked.objects
        and _Phrase(asked.action, name.objects) in names
    )


def _is_only_the_scope(asked: _Phrase, scope: frozenset[str], name: _Phrase) -> bool:
    return (
        asked.action == "list"
        and name.action in ("list", "get")
        and bool(asked.objects and name.objects)
        and name.objects <= scope - asked.objects
    )


@lru_cache(maxsize=4096)
def _name(server: str, name: str) -> _Phrase:
    action, objects = _phrase(spell_out(name))
    return _Phrase(action, objects.difference(terms(server)))


def _phrase(text: str) -> _Phrase:
    words = terms(text)
    action = next((_ACTIONS[word] for word in words if word in _ACTIONS), None)
    return _Phrase(action, frozenset(words).difference(_ACTIONS))


def _directions(text: str) -> set[tuple[str, str]]:
    pairs = (terms(f"{source} {to}") for source, to in _DIRECTION.findall(text.lower()))
    return {(pair[0], pair[1]) for pair in pairs if len(pair) == 2}
