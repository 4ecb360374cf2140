"""Catches the mistakes of a model that calls a tool without having seen its schema.

This is no validator: the server judges types and values, and may do without a required argument.
What matters is a key that the server would ignore, as with `dry_run` for `dryRun`.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from toolsearch.catalog.schema.references import definitions_of, resolve, without_unused_definitions
from toolsearch.catalog.schema.signature import signature
from toolsearch.catalog.text import compact, cut, name_alone, one_line, size
from toolsearch.protocol.messages import Json, list_at, object_at
from toolsearch.spelling import closest

_CLOSE = 0.8
_WHOLE_SCHEMA_BYTES = 600
_PART_BYTES = 1200
# Bounds on the work for one call, whatever the size of its arguments.
_MAX_LEVELS = 4
_MAX_ITEMS = 20
_MAX_KEYS = 100
_MAX_STEPS = 10_000
"""A step reads one value of the arguments, or one part or property of the schema."""
_MAX_COMPARED = 100_000
"""Pairs of characters, in the search for misspelt keys. After that, only `dry_run` for `dryRun`."""
_MAX_NEAR_MISSES = 20


class Fault(NamedTuple):
    """One mistake, and the argument that was meant, with its schema."""

    text: str
    argument: str
    schema: Any


class Mistakes(NamedTuple):
    """What to tell a model about a call."""

    summary: str
    correction: str
    """As little of the schema as corrects them."""
    misspelt: bool
    """A key is close to a declared one. Otherwise arguments are only missing."""


def check(name: str, schema: Json, arguments: Json) -> Mistakes | None:
    if _is_plainly_sound(schema, arguments):
        return None
    misspelt = [*islice(_NearMisses(schema).find(arguments), _MAX_NEAR_MISSES)]
    if not (faults := [*misspelt, *_missing(schema, arguments)]):
        return None
    said = "; ".join(fault.text for fault in faults)
    if size(whole := compact(without_unused_definitions(schema))) <= _WHOLE_SCHEMA_BYTES:
        return Mistakes(said, f"Its inputSchema: {whole}", bool(misspelt))
    part = {**definitions_of(schema), "properties": {f.argument: f.schema for f in faults}}
    detail = compact(without_unused_definitions(part))
    at_fault = f"At fault in its inputSchema: {detail} " if size(detail) <= _PART_BYTES else ""
    listed = f"Its arguments: {signature(schema)}. For all, search select:{name}."
    return Mistakes(said, at_fault + listed, bool(misspelt))


def _is_plainly_sound(schema: Json, arguments: Json) -> bool:
    """Most calls have declared keys, plain values and a flat schema, and need no search."""
    declared = object_at(schema, "properties")
    if "allOf" in schema or "$ref" in schema or not arguments.keys() <= declared.keys():
        return False
    given = all(type(name) is str and name in arguments for name in list_at(schema, "required"))
    return given and {dict, list}.isdisjoint(map(type, arguments.values()))


def _missing(schema: Json, arguments: Json) -> list[Fault]:
    parts = _parts(schema, schema, ("allOf",))
    declared = {k: v for part in parts for k, v in object_at(part, "properties").items()}
    required = [
        name
        for part in parts
        if isinstance(part.get("required"), list)
        for name in part["required"]
        if isinstance(name, str) and name not in arguments
        if "default" not in object_at(declared, name)
    ]
    return [
        Fault(f'"{one_line(name)}" is required', name, declared.get(name, {}))
        for name in dict.fromkeys(required)
    ]


def undeclared_keys(
    schema: Json, keys: Sequence[str], mask: Callable[[str], str] = str
) -> list[str]:
    """The arguments that a schema neither names nor invites. A server may ignore them."""
    if not keys or object_at(schema, "properties").keys() >= set(keys):
        return []
    parts = _parts(schema, schema, ("allOf", "anyOf", "oneOf"))
    if _invites_keys(parts) or not any("properties" in part for part in parts):
        return []
    declared = {name for part in parts for name in object_at(part, "properties")}
    return [cut(name_alone(mask(key)), 64) for key in keys[:_MAX_KEYS] if key not in declared]


def _invites_keys(parts: list[Json]) -> bool:
    return any(p.get("additionalProperties") or p.get("patternProperties") for p in parts)


class _Place:
    """What a schema allows in one place of the arguments. All rows of a list share one."""

    def __init__(self, schemas: list[Any], root: Json) -> None:
        self.parts = _parts({"anyOf": schemas}, root, ("allOf", "anyOf", "oneOf"))
        self.declared: dict[str, list[Any]] = {}
        for part in self.parts:
            for name, child in object_at(part, "properties").items():
                self.declared.setdefault(name, []).append(child)
        self.inner: dict[str | None, _Place] = {}
        """By key, and under None for the items of a list."""
        self.spellings: dict[str, list[str]] = {}
        """The declared names by their plain form, once an undeclared key has come."""
        self.near: dict[str, list[str]] = {}
        """For each undeclared key, the names that it may stand for, best first."""


class _NearMisses:
    """Finds the keys of one call that are close to declared ones, with a bound on the work."""

    def __init__(self, root: Json) -> None:
        self._root, self._steps, self._compared = root, 0, 0

    def find(self, arguments: Json) -> Iterator[Fault]:
        """Level by level, so that long lists cannot use up the bounds before `dry_run` is seen."""
        unread: deque[tuple[_Place, Any, str, int]] = deque()
        unread.append((_Place([self._root], self._root), arguments, "", 1))
        while unread and self._steps < _MAX_STEPS:
            place, value, path, level = unread.popleft()
            if isinstance(value, list):
                members: Any = enumerate(value[:_MAX_ITEMS])
            else:
                members = islice(value.items(), _MAX_KEYS if place.declared else 0)
            for key, item in members:
                self._steps += 1
                if isinstance(value, dict) and key not in place.declared:
                    unused = (name for name in self._near(place, key) if name not in value)
                    if meant := next(unused, None):
                        written, right = one_line(path + key), one_line(path + meant)
                        text = f'"{written}" is not an argument; it is "{right}"'
                        yield Fault(text, path + meant, place.declared[meant][0])
                elif item and isinstance(item, dict | list) and level < _MAX_LEVELS:
                    inner = self._inside(place, key if isinstance(value, dict) else None)
                    if inner is not None:
                        unread.append((inner, item, f"{path}{key}.", level + 1))

    def _inside(self, place: _Place, key: str | None) -> _Place | None:
        if key not in place.inner and self._steps < _MAX_STEPS:
            items = [part["items"] for part in place.parts if "items" in part]
            inner = _Place(items if key is None else place.declared[key], self._root)
            self._steps += len(inner.parts) + len(inner.declared)
            place.inner[key] = inner
        return place.inner.get(key)

    def _near(self, place: _Place, key: str) -> list[str]:
        if key in place.near:
            return place.near[key]
        if not place.spellings:
            for name in reversed(place.declared):
                place.spellings.setdefault(_plain(name), []).append(name)
        close = [plain := _plain(key)]
        # Where other keys are invited, only the same word in another style is surely a slip.
        if self._compared < _MAX_COMPARED and not _invites_keys(place.parts):
            self._compared += (len(plain) + 1) * sum(len(name) + 1 for name in place.spellings)
            close = closest(plain, place.spellings, len(place.spellings), _CLOSE)
        place.near[key] = [name for form in close for name in place.spellings.get(form, ())]
        return place.near[key]


def _parts(schema: Any, root: Json, through: tuple[str, ...]) -> list[Json]:
    """The schema and those that it refers to or combines."""
    found: dict[int, Json] = {}
    unread = [schema]
    while unread:
        part = unread.pop()
        if isinstance(part, dict) and id(part) not in found:
            found[id(part)] = part
            unread.append(resolve(part.get("$ref"), root))
            unread.extend(
                x for key in through if isinstance(part.get(key), list) for x in part[key]
            )
    return list(found.values())


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name[:200]).lower()
