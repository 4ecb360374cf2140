"""A tool's arguments on one line, from which a model can write a call without the schema."""

import re
from typing import Any

from toolsearch.catalog.schema.references import resolve
from toolsearch.catalog.text import ELLIPSIS, compact, one_line, size
from toolsearch.protocol.messages import Json, list_at, object_at

_OPTIONAL_BYTES = 400
"""Optional arguments are written while the line is shorter than this."""
_ENUM_BYTES = 160
_MAX_LEVELS = 4
_MAX_NODES = 100
"""For each argument. References can make a small schema stand for a huge tree."""
_PLAIN = re.compile(r"[\w$@.\[\]-]{1,200}")
_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")


def signature(schema: Json) -> str:
    """Such as `path: string, order?: "asc"|"desc"`. Every required argument is in it."""
    writer = _Writer(schema)
    merged = writer.merged(schema)
    choices = [writer.merged({"allOf": [merged, choice]}) for choice in _choices(merged)[:8]]
    lines = dict.fromkeys(writer.fields(choice, _MAX_LEVELS) for choice in choices or [merged])
    if len(lines) > 1:
        return " | ".join(f"{{{line}}}" for line in lines)
    open_ended = merged.get("additionalProperties") or merged.get("patternProperties")
    return next(iter(lines)) or ("any arguments" if open_ended else "no arguments")


class _Writer:
    """Writes the types of one schema, with a bound on the work."""

    def __init__(self, root: Json) -> None:
        self._root, self._nodes = root, 0
        self._merged: dict[int, Json] = {}
        """By the id of a part of `root`, which references may lead to many times."""

    def merged(self, schema: Any) -> Json:
        """One schema that has what `schema` says itself, by `$ref` and by `allOf`."""
        found: Json = {}
        properties: Json = {}
        required: list[str] = []
        unread, seen = [schema], set()
        while unread:
            part = unread.pop(0)
            if isinstance(part, dict) and id(part) not in seen:
                seen.add(id(part))
                found = {**part, **found}
                for name, child in object_at(part, "properties").items():
                    properties[name] = properties.get(name) or child
                required += [name for name in list_at(part, "required") if isinstance(name, str)]
                unread += [resolve(part.get("$ref"), self._root), *list_at(part, "allOf")]
        return {**found, "properties": properties, "required": required}

    def fields(self, schema: Json, levels: int) -> str:
        properties, required = schema["properties"], dict.fromkeys(schema["required"])
        written = [self._field(name, ":", schema, levels) for name in required]
        optional = [name for name in properties if name not in required]
        room, left_out = _OPTIONAL_BYTES * levels // _MAX_LEVELS - sum(map(size, written)), 0
        for name in optional:
            field = self._field(name, "?:", schema, levels) if room > 0 else ""
            if field and size(field) <= room:
                written.append(field)
                room -= size(field) + 2
            else:
                left_out += 1
        return ", ".join([*written, *([f"{ELLIPSIS}{left_out} more optional"] if left_out else [])])

    def _field(self, name: str, mark: str, schema: Json, levels: int) -> str:
        if levels == _MAX_LEVELS:
            self._nodes = 0
        return f"{_key(name)}{mark} {self.type(schema['properties'].get(name), levels)}"

    def type(self, schema: Any, levels: int) -> str:
        if self._nodes > _MAX_NODES or levels < 0:
            return ELLIPSIS
        self._nodes += 1
        if id(schema) not in self._merged:
            self._merged[id(schema)] = self.merged(schema)
        schema = self._merged[id(schema)]
        values = [schema["const"]] if "const" in schema else list_at(schema, "enum")
        if values and size(enum := "|".join(map(compact, values[:100]))) <= _ENUM_BYTES:
            return one_line(enum, _ENUM_BYTES)
        if values:
            return f"one of {len(values)} values"
        if not schema["properties"] and (choices := _choices(schema)):
            types = [self.type(choice, levels) for choice in choices[:20]]
        else:
            named = list_at(schema, "type") or [schema.get("type")]
            types = [self._named_type(kind, schema, levels) for kind in named[:8]]
        # An optional argument can simply be left out.
        return "|".join(kind for kind in dict.fromkeys(types) if kind != "null") or "null"

    def _named_type(self, kind: object, schema: Json, levels: int) -> str:
        if kind in ("object", None) and (schema["properties"] or schema["required"]):
            return f"{{{self.fields(schema, levels - 1) if levels else ELLIPSIS}}}"
        if kind == "object" and (values := object_at(schema, "additionalProperties")):
            return f"{{[key]: {self.type(values, levels - 1)}}}"
        if kind in ("array", None) and (items := schema.get("prefixItems") or schema.get("items")):
            if isinstance(items, list):
                return f"[{', '.join(self.type(item, levels) for item in items[:20])}]"
            item = self.type(items, levels)
            return f"({item})[]" if "|" in re.sub(r"\{.*\}", "", item) else f"{item}[]"
        return str(kind) if kind in _TYPES else "any"


def _choices(schema: Json) -> list[Any]:
    return list_at(schema, "anyOf") or list_at(schema, "oneOf")


def _key(name: str) -> str:
    return name if _PLAIN.fullmatch(name) else compact(one_line(name))
