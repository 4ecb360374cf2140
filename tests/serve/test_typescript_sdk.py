"""What the proxy lists, the real TypeScript SDK accepts: in both of its generations."""

import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness.catalogs import add_smithery
from tests.harness.clients import value_of
from tests.harness.workshop import PROGRAM, tool
from tests.published.installed import MODULES, clean_environment, node, required
from toolsearch.catalog.schema.patterns import is_portable_pattern

pytestmark = pytest.mark.heavy


def read(shop, generation, command=None, call=""):
    """What the SDK makes of the proxy, or of another command."""
    required(MODULES / "@modelcontextprotocol" / generation)
    places = ["--config", shop.config, "--index", shop.index, "--mode", "false"]
    script = Path(__file__).with_name("typescript_client.cjs")
    line = [node(), script, generation, call, *(command or [*PROGRAM, "serve", *places])]
    env = {**clean_environment(shop.folder), "NODE_PATH": str(MODULES)}
    done = subprocess.run(line, env=env, cwd=shop.folder, capture_output=True, timeout=220)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def read_with_both(shop, **options):
    first, second = (read(shop, generation, **options) for generation in ("sdk", "client"))
    assert "refused" not in first, first
    assert first == second
    return first


def output(**schema):
    return {"outputSchema": {"type": "object", **schema}}


def test_each_odd_tool_is_refused_directly_and_accepted_through_the_proxy(shop):
    odd = {
        "boolean": {"inputSchema": {"type": "object", "properties": {"value": True}}},
        "dangling": output(properties={"a": {"$ref": "#/$defs/gone"}}),
        "python": output(properties={"a": {"type": "string", "pattern": "(?P<x>a)"}}),
        "task": {"execution": {"taskSupport": "required"}},
    }
    for name, fields in odd.items():
        server = shop.server(name, [tool(name) | fields], resources=[], prompts=[])
        command = [server.entry["command"], *server.entry["args"]]
        assert "refused" in read(shop, "sdk", command, call=name), name
    sound = output(
        properties={"a": {"$ref": "#/$defs/A"}, "b": True},
        **{"$defs": {"A": {"type": "string", "pattern": r"^(?!\.)[\w.+-]{1,64}@[a-z]+$"}}},
    )
    shop.server("sound", [tool("typed") | sound])
    seen = read_with_both(shop, call="task__task")
    assert (seen["tools"], seen["withOutputSchema"]) == (5, ["sound__typed"])
    assert value_of(seen["result"])["tool"] == "task"


@pytest.mark.data
def test_the_upfront_list_of_every_smithery_tool_is_accepted(shop, data):
    add_smithery(shop, data, servers=4)
    assert read_with_both(shop)["tools"] == 12_029


def examples(strategy, count):
    """Seeded draws, gathered so that one run of Node can judge them all."""
    drawn = []
    settings(max_examples=count)(given(strategy)(lambda value: drawn.append(value)))()
    return drawn


def one_of(*values):
    return st.sampled_from(values)


PIECES = [
    *"abz09-,^$.*+?()[]{}|/ \n\xe9\U0001f600",
    *("(?:", "(?=", "(?<!", "(?<n>", "(?P<n>", "(?i)", "(?>", "[^", "[a-z]", "[z-a]", "[\\w-.]"),
    *("{2}", "{1,3}", "{3,1}", "{,2}", "(a)", "(?=a)", "\\p{L}", "\\p{Alpha", "\\u0041", "\\ud83d"),
    *(f"\\{letter}" for letter in "dwsbBnt.-_:/\\]1Azx0"),
]
patterns = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
junk = one_of(None, True, False, 0, -1.5, "", "a", [], ["a"], [1], {}, {"$id": "a"}, {"a": None})
names = one_of("a", "b", "type", "$ref", "$id", "__proto__", "a/b", "properties")
references = one_of("#", "#/", "#a", "a.json", "#/%", "#/type", "#/properties", "#/allOf/0") | (
    st.tuples(one_of("#/$defs/", "#/definitions/", "#/properties/"), names).map("".join)
)
types = one_of("string", "object", "array", "null", "integer", "str", "any")


def schemas_of(inner):
    some, named = st.lists(inner, max_size=2), st.dictionaries(names, inner, max_size=3)
    keywords = {
        "type": types | st.lists(types, max_size=2),
        "properties $defs definitions dependentSchemas dependencies x-unknown": named,
        "patternProperties": st.dictionaries(patterns, inner, max_size=2),
        "allOf anyOf oneOf prefixItems items examples enum": some,
        "items not if then additionalProperties contains propertyNames default const": inner,
        "unevaluatedProperties unevaluatedItems additionalItems contentSchema": inner,
        "$ref $dynamicRef $recursiveRef": references,
        "pattern": patterns,
        "$id id $anchor format formatMinimum title $comment": one_of("a", "date", "urn:a", "#"),
        "$schema": one_of(*(f"http://json-schema.org/draft-0{n}/schema#" for n in (4, 7))),
        "minimum exclusiveMinimum multipleOf maxLength minContains": st.integers(-1, 2),
        "nullable uniqueItems $async deprecated exclusiveMaximum": st.booleans(),
        "required": st.lists(names, max_size=2),
        "dependentRequired discriminator": junk,
    }
    pairs = [st.tuples(one_of(*keys.split()), values) for keys, values in keywords.items()]
    any_keyword = one_of(*" ".join(keywords).split())
    return st.lists(st.one_of(*pairs, st.tuples(any_keyword, junk)), max_size=3).map(dict)


schemas = schemas_of(st.recursive(st.booleans() | st.just({}), schemas_of, max_leaves=6))
icons = st.lists(
    st.fixed_dictionaries(
        {"src": st.just("a")}, optional=dict.fromkeys(("theme", "sizes", "mimeType"), junk)
    ),
    max_size=2,
)
annotations = st.dictionaries(
    one_of("audience", "priority", "lastModified", "title", "readOnlyHint"),
    junk | one_of(["user"], 0.5, "2026-01-02T03:04:05Z", "2026-02-30T03:04:05Z", "2026-01-02"),
    max_size=2,
)
extras = st.fixed_dictionaries(
    {},
    optional={
        "icons": icons | junk,
        "annotations": annotations,
        "execution": st.fixed_dictionaries({"taskSupport": junk | one_of("required", "optional")}),
        "arguments": st.lists(st.dictionaries(one_of("name", "required"), junk), max_size=2),
        **dict.fromkeys(("title", "size", "_meta"), junk),
    },
)


def test_lists_made_of_seeded_schemas_are_accepted(shop):
    drawn, fields = examples(schemas, 1500), examples(extras, 300)
    tools = [tool(f"extra{n}") | more for n, more in enumerate(fields)]
    for n, schema in enumerate(drawn):
        nested = {"properties": {"a": schema, "b": {"$ref": "#/$defs/a"}}, "$defs": {"a": schema}}
        tools.append(tool(f"root{n}", schema=schema) | output(**{**schema, "type": "object"}))
        tools.append(tool(f"nested{n}", schema=nested) | output(**nested))
    entries = [{"name": f"n{n}", "uri": f"a://{n}", **more} for n, more in enumerate(fields)]
    shop.server(tools=tools, resources=entries, prompts=entries)
    seen = read_with_both(shop)
    assert (seen["tools"], seen["resources"], seen["prompts"]) == (len(tools), 300, 300)
    assert len(drawn) / 2 < len(seen["withOutputSchema"]) < 2 * len(drawn)


def test_javascript_compiles_every_pattern_that_is_kept(tmp_path):
    kept = list(filter(is_portable_pattern, examples(patterns, 3000)))
    assert len(kept) > 200
    script = "JSON.parse(fs.readFileSync(0)).forEach((pattern) => new RegExp(pattern, 'u'))"
    line, env = [node(), "-e", script], clean_environment(tmp_path)
    subprocess.run(line, input=json.dumps(kept), text=True, env=env, check=True, timeout=60)
