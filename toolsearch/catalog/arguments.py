"""Catches the mistakes of a model that calls a tool without having seen its schema.

This is no validator: the server judges types and values. It stops only what a server would
reject for certain, or worse, ignore, as with `dry_run` for `dryRun`.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from toolsearch.catalog.schema import definitions_of, resolve, without_unused_definitions
from toolsearch.catalog.signature import signature
from toolsearch.catalog.text import compact, one_line, size
from toolsearch.protocol.messages import Json, object_at

_CLOSE = 0.8
_WHOLE_SCHEMA_BYTES = 600
_PART_BYTES = 1200
# Bounds on the work for one call, whatever the size of its arguments.
_MAX_LEVELS = 4
_MAX_ITEMS = 20
_MAX_KEYS = 100


class Fault(NamedTuple):
    """One mistake, and the argument that was meant, with its schema."""

    text: str
    argument: str
    schema: Any


def check(name: str, schema: Json, arguments: Json) -> str | None:
    """What to tell a model about its mistakes, with as little of the schema as corrects them."""
    if not (faults := _faults(schema, arguments)):
        return None
    said = f"{name} was not run: {'; '.join(fault.text for fault in faults)}."
    if size(whole := compact(without_unused_definitions(schema))) <= _WHOLE_SCHEMA_BYTES:
        return f"{said} Its inputSchema: {whole}"
    part = {**definitions_of(schema), "properties": {f.argument: f.schema for f in faults}}
    detail = compact(without_unused_definitions(part))
    at_fault = f" At fault in its inputSchema: {detail}" if size(detail) <= _PART_BYTES else ""
    return f"{said}{at_fault} Its arguments: {signature(schema)}. For all, search select:{name}."


def _faults(schema: Json, arguments: Json) -> list[Fault]:
    parts = _parts(schema, schema, ("allOf",))
    declared = {k: v for part in parts for k, v in object_at(part, "properties").items()}
    required = [
        name
        for part in parts
        if isinstance(part.get("required"), list)
        for name in part["required"]
        if isinstance(name, str) and name not in arguments
    ]
    missing = [
        Fault(f'"{one_line(name)}" is required', name, declared.get(name, {}))
        for name in dict.fromkeys(required)
    ]
    return [*_near_misses(schema, schema, arguments, "", _MAX_LEVELS), *missing]


def undeclared_keys(schema: Json, keys: Sequence[str]) -> list[str]:
    """The arguments that a schema neither names nor invites. A server may ignore them."""
    if not keys or object_at(schema, "properties").keys() >= set(keys):
        return []
    parts = _parts(schema, schema, ("allOf", "anyOf", "oneOf"))
    if _invites_keys(parts) or not any("properties" in part for part in parts):
        return []
    declared = {name for part in parts for name in object_at(part, "properties")}
    return [one_line(key, 64) for key in keys[:_MAX_KEYS] if key not in declared]


def _invites_keys(parts: list[Json]) -> bool:
    return any(p.get("additionalProperties") or p.get("patternProperties") for p in parts)


def _near_misses(schema: Any, root: Json, value: Any, path: str, levels: int) -> Iterator[Fault]:
    if not levels or not value or not isinstance(value, dict | list):
        return
    parts = _parts(schema, root, ("allOf", "anyOf", "oneOf"))
    if isinstance(value, list):
        items = {"anyOf": [part["items"] for part in parts if "items" in part]}
        for at, item in enumerate(value[:_MAX_ITEMS]):
            yield from _near_misses(items, root, item, f"{path}{at}.", levels - 1)
        return
    declared: dict[str, list[Any]] = {}
    for part in parts:
        for name, child in object_at(part, "properties").items():
            declared.setdefault(name, []).append(child)
    for key, item in list(value.items())[:_MAX_KEYS] if declared else ():
        if key in declared:
            yield from _near_misses(
                {"anyOf": declared[key]}, root, item, f"{path}{key}.", levels - 1
            )
        elif meant := _meant(key, [name for name in declared if name not in value], parts):
            text = f'"{one_line(path + key)}" is not an argument; it is "{one_line(path + meant)}"'
            yield Fault(text, path + meant, declared[meant][0])


def _meant(key: str, unused: list[str], parts: list[Json]) -> str | None:
    candidates = {_plain(name): name for name in unused}
    # Where other keys are invited, only the same word in another style is surely a slip.
    near = get_close_matches(_plain(key), candidates, 1, 1 if _invites_keys(parts) else _CLOSE)
    return candidates[near[0]] if near else None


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
