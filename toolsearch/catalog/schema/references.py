"""Follows references inside one JSON Schema. Nothing is ever fetched."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from toolsearch.protocol.messages import Json

_DEFINITIONS = ("$defs", "definitions")
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


def without_unused_definitions(schema: Json) -> Json:
    """Drops the top-level definitions that nothing refers to. In doubt it keeps them all."""
    groups = [group for group in _DEFINITIONS if isinstance(schema.get(group), dict)]
    if not groups:
        return schema
    used: set[tuple[str, str]] = set()
    unread: list[Any] = [{key: value for key, value in schema.items() if key not in groups}]
    while unread:
        for key, text in _strings(unread.pop()):
            # Any pointer counts, not only `$ref`: a discriminator's mapping holds them too.
            path = _pointer(text)
            if path is None:
                if key in _REFERENCES:
                    return schema  # An anchor or an `$id` could stand in any definition.
            elif path and path[0] in groups:
                if len(path) == 1:
                    return schema
                if (path[0], path[1]) not in used:
                    used.add((path[0], path[1]))
                    unread.append(schema[path[0]].get(path[1]))
    pruned = dict(schema)
    for group in groups:
        pruned[group] = {name: v for name, v in schema[group].items() if (group, name) in used}
        if not pruned[group]:
            del pruned[group]
    return pruned


def definitions_of(schema: Json) -> Json:
    return {group: schema[group] for group in _DEFINITIONS if group in schema}


def resolve(reference: object, root: Json) -> Any:
    """What a local `$ref` points to, or None."""
    path = _pointer(reference) if isinstance(reference, str) else None
    node: Any = None if path is None else root
    for step in path or ():
        if isinstance(node, list):
            node = dict(zip(map(str, range(len(node))), node, strict=True))
        node = node.get(step) if isinstance(node, dict) else None
    return node


def _pointer(text: str) -> list[str] | None:
    if text != "#" and not text.startswith("#/"):
        return None
    return [step.replace("~1", "/").replace("~0", "~") for step in unquote(text).split("/")[1:]]


def _strings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, child in value.items():
            yield from _strings(child, name)
    elif isinstance(value, list):
        for child in value:
            yield from _strings(child)
