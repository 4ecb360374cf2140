"""Describes what a tool returns by keys and types, without any value or any key that is data.

A shape has an entry for each type that was seen in one place. That of a list is the shape of its
items, and that of a dict has a shape for each field, and one under `*` for all other keys.
"""

import contextlib
import json
import re
from collections.abc import Callable, Collection, Iterable
from itertools import chain, count, islice
from typing import Any

from toolsearch.catalog.schema.references import resolve
from toolsearch.protocol.messages import Json, object_at
from toolsearch.scripts.guest.reprs import literal_eval

Shape = dict[str, Any]
_OTHER_KEYS = "*"
_READERS: dict[str, Callable[[str], Any]] = {
    "json.loads": json.loads,
    "ast.literal_eval": literal_eval,
}
"""A string that one of these can read counts as a type of its own, with the shape inside."""
_MAX_SAMPLES = 20
_MAX_FIELDS = 40
_MAX_DEPTH = 5
_MAX_PARTS = 500
"""Of a schema. One that refers to itself has no end."""
_MAX_CHARACTERS = 400
_MAX_READ_CHARACTERS = 250_000
_FIELD = re.compile(r"[A-Za-z_$@][A-Za-z_]{0,37}[0-9]{0,2}")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_USUAL_WORDS = (
    "at body code content count cursor data date description email error id item key kind label "
    "message name next page path result row size state status text time title total type url value"
)
_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}


def shape_of(value: Any, definition: str) -> Shape:
    """`definition` is the tool's, as text. A key that it mentions is unlikely to be data."""
    vocabulary = set(_words(f"{_USUAL_WORDS} {definition}"))

    def shape(samples: Iterable[Any], depth: int) -> Shape:
        by_type: dict[str, list[Any]] = {}
        for sample in islice(samples, _MAX_SAMPLES) if depth <= _MAX_DEPTH else ():
            kind, content = (depth <= 1 and _read(sample)) or (_type_of(sample), sample)
            by_type.setdefault(kind, []).append(content)
        return {kind: inside(kind, alike, depth + 1) for kind, alike in by_type.items()}

    def inside(kind: str, samples: list[Any], depth: int) -> Shape:
        if kind == "list":
            return shape(chain.from_iterable(samples), depth)
        if kind in _READERS:
            return shape(samples, depth)
        if kind != "dict" or not (dicts := [sample for sample in samples if sample]):
            return {}
        fields = _fields(dicts, vocabulary)
        found = {key: shape((d[key] for d in dicts), depth) for key in fields}
        if any(len(d) > len(fields) for d in dicts):
            others = (value for d in dicts for key, value in d.items() if key not in fields)
            found[_OTHER_KEYS] = shape(others, depth)
        return found

    return shape([value], 0)


def merged(one: Shape, other: Shape) -> Shape:
    """What holds for both. A key that only one has may be data, such as a query's column."""
    both = one | other
    for kind in one.keys() & other.keys():
        first, second = one[kind], other[kind]
        both[kind] = _merged_fields(first, second) if kind == "dict" else merged(first, second)
    return both


def declared_shape(root: Json) -> Shape:
    """The shape that an `outputSchema` promises."""
    parts_read = count()

    def shape(schema: Any, depth: int) -> Shape:
        if not isinstance(schema, dict) or depth > 2 * _MAX_DEPTH or next(parts_read) > _MAX_PARTS:
            return {}
        options = schema.get("anyOf") or schema.get("oneOf") or [resolve(schema.get("$ref"), root)]
        found: Shape = {}
        for option in options[:_MAX_SAMPLES] if isinstance(options, list) else ():
            found = merged(found, shape(option, depth + 1))
        kinds = schema.get("type")
        kinds = kinds if isinstance(kinds, list) else [kinds]
        if "array" in kinds:
            found["list"] = shape(schema.get("items"), depth + 1)
        if "object" in kinds:
            fields = islice(object_at(schema, "properties").items(), _MAX_FIELDS)
            found["dict"] = {key: shape(field, depth + 1) for key, field in fields}
        return found | {ours: {} for theirs, ours in _TYPES.items() if theirs in kinds}

    return shape(root, 0)


def described(shape: Shape) -> str:
    """Such as `[{id: int, city: str|None}]`, to as many levels as fit."""
    texts = (_text(shape, levels) for levels in range(_MAX_DEPTH, -1, -1))
    return next(text for text in texts if len(text) <= _MAX_CHARACTERS)


def _text(shape: Shape, levels: int) -> str:
    def one(kind: str, inner: Shape) -> str:
        if not inner or not levels:
            return "str" if kind in _READERS else kind
        if kind == "list":
            return f"[{_text(inner, levels - 1)}]"
        if kind in _READERS:
            return f"str ({kind} gives {_text(inner, levels - 1)})"
        fields = [f"{k}: {_text(v, levels - 1)}" for k, v in inner.items() if k != _OTHER_KEYS]
        if _OTHER_KEYS in inner:
            fields.append("..." if fields else f"<key>: {_text(inner[_OTHER_KEYS], levels - 1)}")
        return "{" + ", ".join(fields) + "}"

    # Where other text has come too, as from a tool that reads files, nothing can be promised.
    kinds = [kind for kind in shape if not (kind in _READERS and "str" in shape)]
    return "|".join(one(kind, shape[kind]) for kind in kinds) or "any"


def _fields(dicts: list[dict[Any, Any]], vocabulary: Collection[str]) -> list[str]:
    """The keys that are fields of a record. Where they may be names of things, there are none."""
    first = dicts[0]
    if len(first) > 4 * _MAX_FIELDS:
        return []
    names = [key for key in first if isinstance(key, str) and _FIELD.fullmatch(key)]
    shared = [key for key in names if all(key in other for other in dicts)][:_MAX_FIELDS]
    known = [key for key in shared if (words := _words(key)) and words[-1] in vocabulary]
    # A table of things has one type of value, and keys that neither repeat nor sound familiar.
    types = {_type_of(value).replace("float", "int") for value in first.values()} - {"None"}
    is_record = len(dicts) > 1 or len(types) > 1 or 2 * len(known) >= len(first)
    return shared if is_record and 2 * len(names) > len(first) else []


def _merged_fields(first: Shape, second: Shape) -> Shape:
    if not first or not second:
        return first or second
    fields: Shape = {}
    for key, shape in [*first.items(), *second.items()]:
        if key not in first or key not in second:
            key, shape = _OTHER_KEYS, _without_keys(shape)
        fields[key] = merged(fields.get(key, {}), shape)
    return fields


def _without_keys(shape: Shape) -> Shape:
    return {kind: {} if kind == "dict" else _without_keys(inner) for kind, inner in shape.items()}


def _read(value: Any) -> tuple[str, Any] | None:
    if isinstance(value, str) and len(value) <= _MAX_READ_CHARACTERS and value[:1] in ("[", "{"):
        for name, reader in _READERS.items():
            with contextlib.suppress(ValueError, RecursionError):
                return name, reader(value)
    return None


def _type_of(value: Any) -> str:
    if isinstance(value, tuple | set):
        return "list"
    return "None" if value is None else type(value).__name__


def _words(text: str) -> list[str]:
    return [word.lower().removesuffix("s") for word in _WORD.findall(text)]
