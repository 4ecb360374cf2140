"""Makes a server's entries safe to list. Clients refuse a whole list over one bad entry."""

import contextlib
import json
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from toolsearch.catalog.listing import ENTRY_KEYS
from toolsearch.catalog.schema.strict import compiles, sound_icons
from toolsearch.catalog.text import one_line
from toolsearch.protocol.messages import Json, decode, encode
from toolsearch.protocol.numbers import Number

MAX_ENTRY_DEPTH = 100
MAX_ENTRY_BYTES = 2**20
MAX_NAME_CHARACTERS = 512
_MAX_PROBLEMS = 20
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT[\d:]{8}(\.\d+)?(Z|[+-]\d\d:[0-5]\d)")
_FIELD_TYPES: dict[str, type] = {
    **dict.fromkeys(("title", "description", "mimeType"), str),
    **dict.fromkeys(("annotations", "outputSchema", "execution", "_meta"), dict),
    **dict.fromkeys(("icons", "arguments"), list),
    "size": int,
}
_ANNOTATION_TYPES: dict[str, type] = {
    **dict.fromkeys(("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"), bool),
    "title": str,
}


def repair_entries(kind: str, entries: Iterable[Any]) -> tuple[tuple[Json, ...], list[str]]:
    """The entries that can be listed, and a line for each that was changed or left out."""
    key, noun = ENTRY_KEYS[kind], kind.removesuffix("s")
    kept: dict[str, Json] = {}
    problems = []
    for entry in entries:
        name = entry.get(key) if isinstance(entry, dict) else None
        if not isinstance(name, str) or not name:
            problems.append(f"a {noun} with no {key} was left out")
        elif key == "name" and len(name) > MAX_NAME_CHARACTERS:
            problems.append(f"a {noun} was left out: its name is over {MAX_NAME_CHARACTERS} long")
        elif name in kept:
            if _too_deep(entry) or _repaired(kind, entry) != kept[name]:
                problems.append(f'a second {noun} "{one_line(name)}" was left out')
        elif _too_deep(entry):
            problems.append(
                f'{noun} "{one_line(name)}" was left out: '
                f"it is nested deeper than the limit of {MAX_ENTRY_DEPTH} levels"
            )
        elif len(encoded := encode(entry)) > MAX_ENTRY_BYTES:
            problems.append(f'{noun} "{one_line(name)}" was left out: it is over the 1 MiB limit')
        else:
            # What `encode` had to mend must not reach the store or the tokenizer either.
            sound = decode(encoded)[0]
            kept[name] = _repaired(kind, sound)
            changed = [f for f in {**sound, **kept[name]} if sound.get(f) != kept[name].get(f)]
            if changed:
                problems.append(f'{noun} "{one_line(name)}": repaired {", ".join(changed)}')
    problems += [
        f'{noun} "{one_line(name)}" is listed without its outputSchema, which clients may refuse'
        for name, entry in kept.items()
        if "outputSchema" in entry and not compiles(entry["outputSchema"])
    ]
    if len(problems) > _MAX_PROBLEMS:
        problems[_MAX_PROBLEMS:] = [f"and {len(problems) - _MAX_PROBLEMS} more {kind}"]
    return tuple(kept.values()), problems


def _repaired(kind: str, entry: Json) -> Json:
    entry = _typed(entry, _FIELD_TYPES)
    for field, needed in (("icons", "src"), ("arguments", "name")):
        if field in entry:
            entry[field] = [
                _typed(item, {"description": str, "required": bool, "mimeType": str, "sizes": list})
                for item in entry[field]
                if isinstance(item, dict) and isinstance(item.get(needed), str)
            ]
    if kind != "tools":
        if "icons" in entry:
            entry["icons"] = sound_icons(entry["icons"])
        if not _are_resource_annotations(entry.get("annotations", {})):
            del entry["annotations"]
        if isinstance(entry.get("size"), bool):
            del entry["size"]
        named = isinstance(entry.get("name"), str)
        return entry if named else {**entry, "name": entry[ENTRY_KEYS[kind]]}
    if "annotations" in entry:
        entry["annotations"] = _typed(entry["annotations"], _ANNOTATION_TYPES)
    if entry.get("outputSchema", {}).get("type") == "object":
        entry["outputSchema"] = _object_schema(entry["outputSchema"])
    entry["inputSchema"] = _object_schema(entry.get("inputSchema"))
    return entry


def _are_resource_annotations(annotations: Json) -> bool:
    roles, priority = annotations.get("audience", []), annotations.get("priority", 0)
    if "lastModified" in annotations:
        try:
            datetime.fromisoformat(modified := annotations["lastModified"])
        except (TypeError, ValueError):
            return False
        if not _TIMESTAMP.fullmatch(modified):
            return False
    sound_roles = isinstance(roles, list) and all(role in ("user", "assistant") for role in roles)
    return sound_roles and type(priority) in (int, float, Number) and 0 <= priority <= 1


def _object_schema(schema: Any) -> Json:
    if isinstance(schema, str):
        with contextlib.suppress(ValueError, RecursionError):
            parsed = json.loads(schema)
            schema = None if _too_deep(parsed) else parsed
    if not isinstance(schema, dict):
        return {"type": "object"}
    inner = schema.get("properties")
    if isinstance(inner, dict) and inner.get("type") == "object":
        schema = {**schema, "properties": {}, **inner}  # A whole schema, wrapped once too often.
    schema = _typed(schema, {"properties": dict, "required": list, "$schema": str})
    if "properties" in schema:
        schema["properties"] = {
            name: value if isinstance(value, dict | bool) else {}
            for name, value in schema["properties"].items()
        }
    if "required" in schema:
        schema["required"] = [name for name in schema["required"] if isinstance(name, str)]
    return {**schema, "type": "object"}


def _typed(entry: Json, types: dict[str, type]) -> Json:
    return {key: value for key, value in entry.items() if isinstance(value, types.get(key, object))}


def _too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_ENTRY_DEPTH):
        level = [
            child
            for node in level
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True
