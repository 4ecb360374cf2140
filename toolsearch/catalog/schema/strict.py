"""A tool's definition as strict clients accept it. They refuse a whole list over one odd tool.

This is applied as a tool is listed, and not when it is saved: approvals are of the definition that
the server gave, and listings that an earlier release saved need it too.
"""

import json
import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

from toolsearch.catalog.schema.patterns import is_portable_pattern
from toolsearch.catalog.schema.references import resolve
from toolsearch.protocol.messages import Json, object_at

_ONE = (
    *("additionalProperties", "unevaluatedProperties", "propertyNames", "not", "if", "then"),
    *("else", "items", "additionalItems", "unevaluatedItems", "contains"),
)
_LIST = ("allOf", "anyOf", "oneOf", "prefixItems")
_MAP = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
"""The keywords whose value is one schema, a list of them, or an object of them."""
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_DIALECT = re.compile(r"https?://json-schema\.org/(draft-0[67]|draft/20(19-09|20-12))/schema#?")
_LOCAL_REFERENCE = re.compile(r"#(/[\w$.-]+)*", re.ASCII)
_NAMES_A_SCHEMA = re.compile(r'"\$(id|anchor|dynamicAnchor)"')


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_schema(value: Any) -> bool:
    return isinstance(value, dict | bool)


def _list_of(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(map(test, value))


def _map_of(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, dict) and all(map(test, value.values()))


_are_names = _list_of(lambda name: isinstance(name, str))
_SOUND: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(_ONE, _is_schema),
    **dict.fromkeys(_LIST, lambda value: bool(value) and _list_of(_is_schema)(value)),
    **dict.fromkeys(_MAP, _map_of(_is_schema)),
    **dict.fromkeys(
        (
            *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
            *("minLength", "maxLength", "minItems", "maxItems", "minContains", "maxContains"),
            *("minProperties", "maxProperties"),
        ),
        _is_number,
    ),
    **dict.fromkeys(("uniqueItems", "nullable"), lambda value: isinstance(value, bool)),
    **dict.fromkeys(("dependencies", "dependentRequired"), _map_of(_are_names)),
    # Ajv refuses these, or what they mean depends on other tools' schemas.
    **dict.fromkeys(
        (
            *("id", "$id", "$anchor", "$dynamicAnchor", "$dynamicRef", "$recursiveAnchor"),
            *("$recursiveRef", "$async", "formatMinimum", "formatMaximum"),
            *("formatExclusiveMinimum", "formatExclusiveMaximum"),
        ),
        lambda value: False,
    ),
    "$ref": lambda value: isinstance(value, str) and bool(_LOCAL_REFERENCE.fullmatch(value)),
    "$schema": lambda value: isinstance(value, str) and bool(_DIALECT.fullmatch(value)),
    "type": lambda value: value in _TYPES or (bool(value) and _list_of(_TYPES.__contains__)(value)),
    "enum": lambda value: isinstance(value, list) and bool(value),
    "format": lambda value: isinstance(value, str),
    "pattern": is_portable_pattern,
    "required": _are_names,
}
"""For each keyword, the values that Ajv, the TypeScript SDK's validator, is sure to compile."""


def for_strict_clients(definition: Json) -> Json:
    """The same tool, less the optional parts that a client may stumble over."""
    definition = dict(definition)
    for key in definition.keys() & {"inputSchema", "outputSchema"}:
        definition[key] = _without_boolean_properties(definition[key])
    if "outputSchema" in definition:
        # Clients cache validators by `$id`, so one tool could be checked by another's schema.
        schema = {key: value for key, value in definition["outputSchema"].items() if key != "$id"}
        definition["outputSchema"] = schema
        if not compiles(schema):
            del definition["outputSchema"]
    # The proxy runs a task on the client's behalf, so no tool needs one.
    tasks = object_at(definition, "execution").get("taskSupport", "optional")
    if tasks not in ("optional", "forbidden"):
        del definition["execution"]
    if "icons" in definition:
        definition["icons"] = sound_icons(definition["icons"])
    return definition


def sound_icons(icons: list[Json]) -> list[Json]:
    return [
        icon
        for icon in icons
        if icon.get("theme", "dark") in ("light", "dark") and _are_names(icon.get("sizes", []))
    ]


def compiles(schema: Json) -> bool:
    """Whether a client is sure to make a validator of this `outputSchema`. In doubt, false."""
    nodes = {id(node): node for node in _subschemas(schema)}
    has_tuples = "draft-0" in str(schema.get("$schema"))
    for node in nodes.values():
        for key, value in node.items():
            if key == "items" and has_tuples and _list_of(_is_schema)(value):
                continue
            if key in _SOUND and not _SOUND[key](value) and not (key == "$id" and node is schema):
                return False
            # Ajv looks for names even under keywords that it does not know.
            if key not in _SOUND and _NAMES_A_SCHEMA.search(json.dumps(value)):
                return False
        if not all(map(is_portable_pattern, node.get("patternProperties", ()))):
            return False
        if any(name.startswith("$") for name in node.get("$defs", ())):
            return False
        types = node.get("type", ())
        if "nullable" in node and (not types or ("null" in types and not node["nullable"])):
            return False
    return _references_end(nodes, schema)


def _references_end(nodes: dict[int, Json], root: Json) -> bool:
    """Whether every chain of references leads to one of `nodes`, which are by `id`, and stops."""
    ending = {key for key, node in nodes.items() if "$ref" not in node}
    for key in nodes:
        chain = set()
        while key not in ending:
            if key in chain or key not in nodes:
                return False
            chain.add(key)
            key = id(resolve(nodes[key]["$ref"], root))
        ending |= chain
    return True


def _subschemas(schema: Any) -> Iterator[Json]:
    """The schema and all within it, but for those that are only `true` or `false`."""
    unread = [schema]
    while unread:
        if isinstance(node := unread.pop(), dict):
            yield node
            for key, value in node.items():
                if key in _MAP:
                    unread += value.values() if isinstance(value, dict) else ()
                elif key in _ONE or key in _LIST:
                    unread += value if isinstance(value, list) else [value]


def _without_boolean_properties(schema: Json) -> Json:
    """Objects that mean the same stand for the properties `true` and `false`."""
    if not any(_boolean_properties(schema)):
        return schema
    copy: Json = deepcopy(schema)
    for properties, name in list(_boolean_properties(copy)):
        properties[name] = {} if properties[name] else {"not": {}}
    return copy


def _boolean_properties(schema: Json) -> Iterator[tuple[Json, str]]:
    for node in _subschemas(schema):
        properties = object_at(node, "properties")
        yield from ((properties, k) for k, value in properties.items() if isinstance(value, bool))
