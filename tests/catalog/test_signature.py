"""Signatures, and the part of a schema that an argument error gives."""

import pytest

from bench.data.sets import load_tools
from toolsearch.catalog.schema.arguments import check
from toolsearch.catalog.schema.signature import signature

TEXT = {"type": "string"}


def shaped(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"type": "object"}, "no arguments"),
        (shaped("b", a={"type": ["integer", "null"]}, b=TEXT), "b: string, a?: integer"),
        (shaped("undeclared"), "undeclared: any"),
        (shaped(order={"enum": ["asc", "desc"]}), 'order?: "asc"|"desc"'),
        (shaped(zone={"enum": [f"zone-{n}" for n in range(99)]}), "zone?: one of 99 values"),
        (shaped(ids={"items": {"anyOf": [TEXT, {"const": 1}]}}), "ids?: (string|1)[]"),
        (shaped(env={"type": "object", "additionalProperties": TEXT}), "env?: {[key]: string}"),
        (
            shaped("rows", rows={"type": "array", "items": {"$ref": "#/$defs/Row"}})
            | {"$defs": {"Row": shaped("id", id=TEXT, note=TEXT)}},
            "rows: {id: string, note?: string}[]",
        ),
        ({"allOf": [shaped("a", a=TEXT), shaped("b", b=TEXT)]}, "a: string, b: string"),
        (
            shaped(id=TEXT, url=TEXT) | {"oneOf": [{"required": ["id"]}, {"required": ["url"]}]},
            "{id: string, url?: string} | {url: string, id?: string}",
        ),
        (shaped(**{"a, b\n": True}), '"a, b"?: any'),
    ],
)
def test_a_signature_spells_out_its_types(schema, expected):
    assert signature(schema) == expected


def test_optional_arguments_give_way_and_required_ones_never_do():
    fields = {f"field{n}": TEXT for n in range(300)}
    line = signature(shaped(*list(fields)[200:], **fields))
    assert all(f"field{n}: string" in line for n in range(200, 300))
    assert line.endswith("…200 more optional")


@pytest.mark.parametrize(
    "node",
    [
        {"$ref": "#/$defs/N"},
        {"anyOf": [{"$ref": "#/$defs/N"}] * 20},
        {"type": "array", "items": {"$ref": "#/$defs/N"}},
        shaped(*"abcdefghijkl", **{k: {"$ref": "#/$defs/N"} for k in "abcdefghijkl"}),
    ],
)
def test_a_schema_that_refers_to_itself_gets_a_bounded_signature(node):
    line = signature(shaped("n", "z", n={"$ref": "#/$defs/N"}, z=TEXT) | {"$defs": {"N": node}})
    assert line.startswith("n: ")
    assert line.endswith(", z: string")
    assert len(line) < 2000


@pytest.mark.data
def test_no_published_tool_has_a_required_argument_hidden(data):
    for tools in load_tools("inventories").values():
        for schema in (tool["inputSchema"] for tool in tools):
            line = signature(schema)
            assert all(f"{name}: " in line for name in schema.get("required", ())), line


def test_an_argument_error_gives_only_the_part_of_a_large_schema_that_is_at_fault():
    fields = {f"field{n}": {"type": "string", "description": "y" * 90} for n in range(60)}
    target = {"$ref": "#/$defs/Target"}
    schema = shaped("target", target=target, dryRun={"description": "Only show."}, **fields)
    schema["$defs"] = {"Target": {"description": "Where to."}, "Other": {"description": "Unused."}}
    said = " ".join(check("deploy", schema, {"dry_run": True})[:2])
    assert all(text in said for text in ("Where to.", "Only show.", "select:deploy"))
    assert "yyy" not in said
    assert "Unused." not in said
    assert len(said) < 900
