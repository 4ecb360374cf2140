"""What the order of a query's words says: its action, its scope and its direction.

BM25 ignores that order, and a small model nearly does. So "speech to text" finds its opposite, and
"all disks in my account" the list of accounts.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import starmap
from typing import NamedTuple

from toolsearch.index.documents import Document
from toolsearch.index.segments.sections import Documents
from toolsearch.index.words import spell_out, terms

PLACES = 5
"""So many of the best hits are looked at."""
PENALTY = 2.0

_VERBS = {
    "create": "create add insert",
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
_EITHER_WAY = re.compile(r"\b(?:and back|vice versa|between|both|e\.g|such as|for example)\b")
# `list_directory` lists what is in one, and `list_directories` the directories themselves.
_LISTS_CONTENTS = re.compile(r"\blist .*[^s]$")
_DESCRIPTION_START = 200


class _Name(NamedTuple):
    """What a tool's name says that it does, and to what."""

    action: str | None
    objects: frozenset[str]


def contradicted(query: str, best: Sequence[int], documents: Documents) -> set[int]:
    """Return those of the best hits that have the query's words, in another sense."""
    query, wrong = query.lower(), set()
    # Only a first word is surely the verb: "undo delete" and "view change history" do neither.
    verb, *rest = terms(_PREPOSITION.split(query, maxsplit=1)[0]) or [""]
    if (action := _ACTIONS.get(verb)) and (objects := [t for t in rest if t not in _ACTIONS]):
        names = dict(zip(best, starmap(_name, documents.names_at(best)), strict=True))
        if action in _WRITES:
            wrong = _other_actions(action, objects, names)
        elif action == "list":
            wrong = _lists_of_the_container(query, objects, names)
    if wanted := _directions(query):
        wrong |= {position for position in best if _is_reversed(wanted, documents[position])}
    return wrong


def _other_actions(action: str, objects: Sequence[str], names: Mapping[int, _Name]) -> set[int]:
    """Return the siblings of a hit that does `action` to what the query names.

    The last noun is the thing itself: "add card label" adds a label, and so updates a card.
    """
    served = {
        name.objects
        for name in names.values()
        if name.action == action and objects[-1] in name.objects and name.objects <= {*objects}
    }
    return {
        position
        for position, name in names.items()
        if name.objects in served and name.action not in (None, action)
    }


def _lists_of_the_container(
    query: str, objects: Sequence[str], names: Mapping[int, _Name]
) -> set[int]:
    """A plural is no container: "list the names of my accounts" wants the list of accounts."""
    scope = _SCOPE.search(query)
    if not scope or scope[1].endswith("s"):
        return set()
    container = set(terms(scope[1])).difference(objects)
    return {
        position
        for position, name in names.items()
        if name.action == "list" and name.objects and name.objects <= container
    }


def _is_reversed(wanted: set[tuple[str, str]], tool: Document) -> bool:
    text = f"{spell_out(tool.name)}. {tool.description[:_DESCRIPTION_START]}".lower()
    own = _directions(text)
    opposite = any((to, source) in own for source, to in wanted)
    return opposite and not own & wanted and not _EITHER_WAY.search(text)


@lru_cache(maxsize=4096)
def _name(server: str, name: str) -> _Name:
    spelled = spell_out(name).lower()
    words = terms(spelled)
    action = next((_ACTIONS[word] for word in words if word in _ACTIONS), None)
    if action == "list" and _LISTS_CONTENTS.search(spelled):
        action = "get"
    return _Name(action, frozenset(words).difference(_ACTIONS, terms(server)))


def _directions(text: str) -> set[tuple[str, str]]:
    pairs = (terms(f"{source} {to}") for source, to in _DIRECTION.findall(text))
    return {(pair[0], pair[1]) for pair in pairs if len(pair) == 2}
