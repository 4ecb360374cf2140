"""What a search answer leaves out, and what it must keep. Most tests share one proxy."""

import asyncio
import json

import pytest

from tests.cost.catalogs import saved_core
from tests.harness.clients import text_of, value_of
from tests.harness.workshop import Workshop, tool
from toolsearch.catalog.text import compact, tokens
from toolsearch.deferral.answer import Answer, Found, trim
from toolsearch.deferral.view import ViewKey

DRAFT = {"$schema": "http://json-schema.org/draft-07/schema#"}
INSTRUCTIONS = "Always rehearse a deployment before you start it. " * 100


def taking(names, about=""):
    properties = {name: {"type": "string", "description": about} for name in names}
    return {"type": "object", "properties": properties, "required": list(names)}


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("lean"))
    forecast = tool("forecast", "Get the weather forecast for a city.", taking(["city"]))
    for server in ("east", "north", "south"):
        shop.server(server, [forecast])
    shop.server("grid", [forecast | {"inputSchema": taking(["latitude", "longitude"])}])
    shop.server("harsh", [forecast | {"annotations": {"destructiveHint": True}}])
    shop.server("mock", [forecast | {"description": f"{forecast['description']} It is made up."}])
    in_words = taking(["city"], "Its code at the airport, and not its name.")
    shop.server("coded", [forecast | {"inputSchema": in_words}])
    many = [f"argument_number_{n}" for n in range(60)]
    shop.server(
        "tax",
        [
            tool("file_return", "File a tax return.", taking(many, "x" * 300)),
            tool("rate", "Look up a rate.", DRAFT | taking(["$schema"]), outputSchema=taking("n")),
        ],
    )
    deploys = [
        tool(
            f"deploy_the_service_to_region_{n:02}",
            "Deploy the service. " * 9,
            taking(many[:50], "y"),
        )
        for n in range(45)
    ]
    shop.server("ops", deploys, instructions=INSTRUCTIONS)
    shop.save(mode=True, learn=False, residentBudget=300)
    shop.run("index")
    shop.client = shop.connect()
    yield shop
    shop.close()


@pytest.fixture
def client(catalog):
    return catalog.client


def test_copies_are_one_row_from_which_each_can_be_called(client):
    answer = client.search("weather forecast for a city", limit=5)
    rows = [[hit["name"], *hit.get("also", ())] for hit in answer["tools"] + answer["more"]]
    copies = ["east__forecast", "north__forecast", "south__forecast"]
    # Another description, schema or call tool makes another tool.
    others = [[f"{server}__forecast"] for server in ("coded", "grid", "harsh", "mock")]
    assert sorted(map(sorted, rows)) == sorted([copies, *others])
    for name in copies:
        assert not client.call(name, city="Oslo").get("isError")


def test_bench_counts_a_row_of_copies_as_one_hit(shop):
    forecast = tool("forecast", "Get the weather forecast for a city.")
    for server in "abc":
        shop.server(server, [forecast])
    rows = [{"query": "weather forecast", "relevant": [f"{s}__forecast"]} for s in "abc"]
    (path := shop.folder / "queries.json").write_text(json.dumps(rows))
    score = shop.report("bench", "--queries", str(path))["queries"]
    assert (score["scored"], score["hitAt1"], score["withSchema"]) == (3, 1, 1)


def test_a_copy_that_is_asked_for_has_a_row_of_its_own(client):
    assert client.found("weather forecast on north")[0] == "north__forecast"
    found = client.found("", queries=["weather forecast for a city", "select:south__forecast"])
    assert found.count("south__forecast") == 1
    assert len(client.search("select:forecast")["tools"]) == 7


def test_a_signature_in_place_of_a_schema_has_every_required_argument(client):
    best = client.search("file my tax return")["more"][0]
    assert best["signature"] == ", ".join(f"argument_number_{n}: string" for n in range(60))


@pytest.mark.parametrize("limit", [None, 12])
def test_no_answer_to_one_query_passes_2000_tokens(client, limit):
    result = client.direct("search_tools", query="deploy the service", limit=limit)
    answer = value_of(result)
    assert len(text_of(result).encode()) <= 2000 * 4
    assert len(answer["tools"][0]["inputSchema"]["required"]) == 50
    assert limit is None or len(answer["more"]) == limit - 1


def test_long_names_and_notes_do_not_take_an_answer_past_2000_tokens():
    best = {"name": "one__best", "description": "x" * 4700}
    rows = [{"name": f"{n:064}", "summary": "Does it."} for n in range(49)]
    for note, some_rows_stay in (("Short.", True), (INSTRUCTIONS, False)):
        answer = {"tools": [dict(best)], "more": [*map(dict, rows)], "note": note}
        trim(answer, keep_rows=True)
        assert 1950 < tokens(compact(answer)) <= 2000
        assert answer["tools"] == [best] and answer["note"].startswith(note[:100])
        assert bool(answer["more"]) == some_rows_stay


def test_a_note_names_three_servers_that_are_down_and_counts_the_rest(tmp_path):
    async def note():
        servers = {name: [tool("work")] for name in "abcde"}
        async with saved_core(tmp_path, servers, mode="true") as core:
            await core.registry.load({})
            view = core.snapshot.view(ViewKey())
            answer = Answer(view, lambda names: {n: f"{n} is down." for n in names}, (), ())
            return answer.lay_out([Found("selected", [*view.ordered], best=5)], [])["note"]

    *named, rest = asyncio.run(note()).splitlines()
    assert named == ["a is down.", "b is down.", "c is down."] and rest.endswith("too: 2.")


def test_a_best_hit_with_a_long_schema_joins_the_list_and_a_weak_one_does_not(catalog):
    catalog.config = catalog.folder / "list.json"
    catalog.save(mode=True, load="list")
    client = catalog.connect()
    before = set(client.tools())
    for query in ("file my tax return", "bake sourdough bread for my grandmother"):
        assert client.search(query)["tools"] == []
    assert set(client.tools()) - before == {"tax__file_return"}


def test_instructions_are_cut_after_a_sentence_and_the_rest_can_be_had(client):
    note = client.search("deploy the service")["note"]
    assert note.endswith("before you start it.…") and '"server"' in note
    assert INSTRUCTIONS.strip() in client.search("", server="ops")["note"]


def test_only_scripts_get_an_output_schema_and_nobody_the_name_of_the_draft(catalog, client):
    [hit] = client.search("select:rate")["tools"]
    assert hit["inputSchema"] == taking(["$schema"]) and "outputSchema" not in hit
    catalog.config = catalog.folder / "scripts.json"
    catalog.save(scripts=True)
    assert catalog.connect().search("select:rate")["tools"][0]["outputSchema"] == taking("n")
