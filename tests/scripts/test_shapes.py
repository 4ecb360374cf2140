"""The shapes of results: keys and types, and nothing that is data."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.harness.waiting import until
from tests.harness.workshop import tool
from toolsearch.scripts.shapes import declared_shape, described, merged, shape_of


def shown(*values):
    shape = {}
    for value in values:
        shape = merged(shape, shape_of(value, "Lists the orders."))
    return described(shape)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([[{"sku": 1, "city": "Oslo"}, {"sku": 2, "city": None}]], "[{sku: int, city: str|None}]"),
        ([{"orders": [], "nextCursor": []}], "{orders: list, nextCursor: list}"),
        ([{"zone": "UTC", "dst": False}], "{zone: str, dst: bool}"),
        (["[{'id': 1, 'ok': True}]"], "str (ast.literal_eval gives [{id: int, ok: bool}])"),
        ([{"result": '{"id": null}'}], "{result: str (json.loads gives {id: None})}"),
        ([{"content": '{"id": 1}'}, {"content": "words"}], "{content: str}"),
        ([[], [{}], [{"id": 1}]], "[{id: int}]"),
        # Keys that are data.
        ([{"alice": 3, "bob": 5.5, "carol": None}], "{<key>: int|float|None}"),
        ([{"alice": {"age": 3}, "bob": {"age": 4}}], "{<key>: {age: int}}"),
        ([{"acme": ["x"]}], "{<key>: [str]}"),
        ([{"a@example.com": 1, "2030-01-02": "x", "bob": []}], "{<key>: int|str|list}"),
        ([{"id": 1, "name": "x", "U024BE7LH": True}], "{id: int, name: str, ...}"),
        ([[{"id": 1, "alice": "x"}, {"id": 2, "bob": "x"}]], "[{id: int, ...}]"),
        ([[{"id": 1, "city": "x"}], [{"total": 2}]], "[{<key>: int|str}]"),
    ],
    ids=range(14),
)
def test_fields_are_kept_and_keys_that_are_data_are_not(values, expected):
    assert shown(*values) == expected


values = st.recursive(
    st.none() | st.integers() | st.just("private"),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("abcd", max_size=30), inner),
)


@given(values, values)
@pytest.mark.slow
def test_a_shape_is_short_holds_no_value_and_settles(one, other):
    first, second = shape_of(one, ""), shape_of(other, "")
    both = merged(first, second)
    assert "private" not in json.dumps(both) and len(described(both)) <= 400
    assert merged(both, both) == both


def test_a_declared_schema_gives_a_shape_even_if_it_refers_to_itself():
    node = {"$ref": "#/$defs/node"}
    fields = {"id": {"anyOf": [{"type": "integer"}, {"type": "null"}]}, "tags": {"type": "array"}}
    schema = {"type": "array", "items": {"type": "object", "properties": fields}}
    assert described(declared_shape(schema)) == "[{id: int|None, tags: list}]"
    wide = {"type": "object", "properties": {f"k{n}": {"anyOf": [node] * 50} for n in range(50)}}
    for body in (wide, {"anyOf": [node] * 50}):
        assert len(described(declared_shape({**node, "$defs": {"node": body}}))) <= 400


@pytest.mark.slow
def test_a_search_shows_the_shape_also_after_a_restart_and_only_while_scripts_are_on(shop):
    declared = {"type": "object", "properties": {"count": {"type": "integer"}}}
    server = shop.server(tools=["work", tool("tally", outputSchema=declared)])
    shop.save(scripts=True, mode=True)

    def returns(client, name="one__work"):
        return client.search(f"select:{name}")["tools"][0].get("returns")

    client = shop.connect()
    assert (returns(client), returns(client, "one__tally")) == (None, "{count: int}")
    client.call("one__work", do="return", result={"structuredContent": {"x": 1}, "isError": True})
    result = {"structuredContent": {"id": 1, "ages": {"secretary": 41}, "note": "secret"}}
    client.call("one__work", do="return", result=result)
    expected = "{id: int, ages: {<key>: int}, note: str}"
    assert returns(client) == expected
    client.close()
    assert b"secret" not in b"".join(path.read_bytes() for path in shop.index.iterdir())

    client = shop.connect()
    assert returns(client) == expected
    shop.save(scripts=False)
    until(lambda: returns(client) is None, "scripts to be off")
    shop.save(scripts=True)
    until(lambda: returns(client) == expected, "scripts to be on")
    server.change(tools=[tool("work", "It is another tool now.")])
    client.call("one__work", do="announce")
    until(lambda: "ages" not in (returns(client) or ""), "the changed tool to lose its shape")
