"""`search_tools`, with the real model. The tests only read, so they share one proxy."""

import json

import pytest

from tests.harness.clients import refusal_of, text_of, value_of
from tests.harness.waiting import until
from tests.harness.workshop import Workshop, tool


def wide(count):
    fields = {f"field{n}": {"type": "string", "description": "y" * 90} for n in range(count)}
    return {"type": "object", "properties": fields}


DEFINED = {
    "type": "object",
    "properties": {"tree": {"$ref": "#/$defs/Node"}, "far": {"type": "string"}},
    "$defs": {
        "Node": {
            "properties": {
                "kids": {"items": {"$ref": "#/$defs/Node"}},
                "leaf": {"$ref": "#/definitions/a~1b"},
            }
        },
        "Unused": {"$ref": "#/$defs/AlsoUnused"},
        "AlsoUnused": {},
    },
    "definitions": {"a/b": {"type": "integer"}},
    "x-unknown": True,
}


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("search"))
    shop.server(
        "code",
        [
            tool("getPullRequestDiff", "Returns the changed lines."),
            tool("blame", "Show who last changed each line of a file.", annotations={"title": "B"}),
            tool("list_issues", "List the open issues of a repository."),
            tool("plant", "Store a tree.", DEFINED),
        ],
    )
    shop.server(
        "tasks",
        [
            tool("start_task_attachment_upload", "Begin sending a file."),
            tool("list_issues", "List the tickets of a board."),
            tool("essay", "Write an essay. " + "é" * 3000),
            tool("poll", "Poll for the app.", _meta={"ui": {"visibility": ["app"]}}),
            *(
                tool(f"chart_{kind}", f"Draw a {kind} chart.", wide(25))
                for kind in ("bar", "pie", "line")
            ),
            tool("survey", "Make an enormous questionnaire.", wide(200)),
        ],
    )
    shop.save(mode=True, learn=False)
    shop.run("index")
    shop.client = shop.connect()
    yield shop
    shop.close()


@pytest.fixture
def client(catalog):
    return catalog.client


@pytest.mark.slow
def test_the_answer_is_one_block_of_compact_json(client):
    result = client.direct("search_tools", query="which person wrote this code", limit=1)
    assert list(result) == ["content"]
    answer = value_of(result)
    assert text_of(result) == json.dumps(answer, separators=(",", ":"))
    assert answer["tools"] == [
        {
            "name": "code__blame",
            "description": "Show who last changed each line of a file.",
            "inputSchema": {"type": "object"},
            "annotations": {"title": "B"},
        }
    ]


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("upload_attachment", "tasks__start_task_attachment_upload"),
        ("pull request diff", "code__getPullRequestDiff"),
        ("+tasks open issues of a repository", "tasks__list_issues"),
    ],
)
def test_a_guess_finds_the_tool(client, query, name):
    assert client.found(query)[0] == name


def test_a_required_word_and_a_server_leave_out_all_else(client):
    assert sorted(client.found("+chart +ie picture")) == ["tasks__chart_pie"]
    assert {name.split("__")[0] for name in client.found("issues", server="code")} == {"code"}
    assert client.found("+nosuchword chart") == []


def test_the_best_hit_is_whole_the_next_have_signatures_and_the_rest_summaries(client):
    answer = client.search("draw a chart", limit=6)
    assert [hit["inputSchema"] for hit in answer["tools"]] == [wide(25)]
    assert [list(line) for line in answer["more"]] == [
        *[["name", "summary", "signature"]] * 2,
        *[["name", "summary"]] * 3,
    ]
    assert answer["more"][0]["signature"].startswith("field0?: string, field1?: string")


def test_the_list_is_short_when_one_tool_stands_out_and_long_when_none_does(client):
    assert len(client.found("code__blame")) == len(client.found("write an essay")) == 3
    assert len(client.found("do the usual thing")) >= 5
    assert set(client.found("list_issues")[:2]) == {"code__list_issues", "tasks__list_issues"}


def test_each_step_of_a_job_gets_its_best_hit_whole_and_no_tool_comes_twice(client):
    steps = ["draw a pie chart", "who last changed a line", "select:essay", "a pie chart"]
    answer = value_of(client.direct("search_tools", queries=steps))
    assert [hit["name"] for hit in answer["tools"]] == [
        "tasks__chart_pie",
        "code__blame",
        "tasks__essay",
    ]
    names = [hit["name"] for hit in answer["tools"] + answer["more"]]
    assert len(set(names)) == len(names) > 3
    # As models and strict clients write it.
    assert client.search("", queries=json.dumps(steps)) == answer
    assert client.search(steps[0], queries=steps[1:]) == answer
    note = client.search("", queries=[steps[0], "book a flight to Lisbon for my grandmother"])
    assert note["note"].startswith('"book a flight to Lisbon for my grandmother": Weak match')


@pytest.mark.parametrize(
    "query",
    [
        "chart_pie getPullRequestDiff code__blame",
        "`chart_pie`, getpullrequestdiff and blame",
        "tasks__chart_pie getPullRequestDiff no_such_tool code__blame",
    ],
)
def test_a_query_of_several_names_gives_each_whole(client, query):
    assert [hit["name"] for hit in client.search(query)["tools"]] == [
        "tasks__chart_pie",
        "code__getPullRequestDiff",
        "code__blame",
    ]


def test_names_that_several_servers_share_are_found_on_each(shop):
    for server in ("hub", "lab", "forge"):
        shop.server(server, tools=["create_issue", "list_issues", "close_issue"])
    shop.server("jira", tools=[tool("jira_create_issue", "Create an issue in Jira.")])
    shop.save(mode=True)
    client = shop.connect()
    found = client.found("create_issue list_issues close_issue")
    assert sum(not name.startswith("jira") for name in found) == 9
    assert client.found("jira create_issue")[0] == "jira__jira_create_issue"


def test_a_list_of_names_says_which_of_them_is_no_tool(client):
    for query in ("chart_pie chart_lin", "select:chart_pie chart_lin"):
        answer = client.search(query)
        assert [hit["name"] for hit in answer["tools"]] == ["tasks__chart_pie"]
        assert answer["note"].startswith('No tool "chart_lin". Near: tasks__chart_line')


def test_a_name_inside_a_sentence_is_found_but_not_put_first(client):
    found = client.found("show who last changed each line of the file with chart_bar in it")
    assert found[:2] == ["code__blame", "tasks__chart_bar"]


def test_select_takes_globs_and_keeps_a_wide_one_small(client):
    charts = [f"tasks__chart_{kind}" for kind in ("bar", "pie", "line")]
    for query in ("select:tasks__chart_*", "select:CHART_*", "select:chart_bar,*__chart_*"):
        assert [hit["name"] for hit in client.search(query)["tools"]] == charts
    assert 'No tool "nothing__*"' in client.search("select:nothing__*")["note"]
    everything = client.search("select:*")
    assert len(everything["tools"] + everything["more"]) == 11
    assert [line["name"] for line in everything["more"]] == ["tasks__survey"]
    assert "by name" in everything["note"]


def test_with_a_budget_hits_are_whole_while_it_lasts_and_the_best_always_is(catalog):
    catalog.settings["resultBudget"] = 2000
    catalog.config = catalog.folder / "budget.json"
    catalog.save()
    client = catalog.connect()
    for limit in (None, 5):
        result = client.direct("search_tools", query="draw a chart", limit=limit)
        answer = value_of(result)
        assert [hit["inputSchema"] for hit in answer["tools"]] == [wide(25)] * 2
        assert len(answer["more"]) == 3 if limit else len(answer["more"]) >= 3
        assert len(text_of(result).encode()) <= 2000 * 4
    assert client.search("enormous questionnaire")["tools"][0]["inputSchema"] == wide(200)


def test_a_tool_that_the_client_lists_is_named_and_not_sent_again(shop):
    tools = [tool("blame", "Show who changed a line."), tool("forecast", "Get the weather.")]
    shop.server(tools=tools, entry={"alwaysLoad": ["blame"]})
    shop.save(mode=True, load="list")
    client = shop.connect()
    answer = client.search("who changed this line")
    assert answer["tools"] == []
    assert answer["more"][0] == {
        "name": "one__blame",
        "summary": "Show who changed a line.",
        "listed": True,
    }
    assert client.search("select:blame")["tools"]
    assert client.search("weather")["tools"] and client.search("weather")["tools"]
    assert "one__forecast" in client.tools()
    assert client.search("weather")["tools"] == []


def test_with_no_model_and_no_network_it_searches_by_keyword_and_says_so(shop):
    shop.env |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(shop.folder / "empty")}
    shop.server(tools=[tool("forecast", "Get the weather."), "work"])
    answer = shop.connect("--mode", "true").search("weather")
    assert answer["tools"][0]["name"] == "one__forecast"
    assert "keyword only" in answer["note"]


def test_select_gives_every_tool_whole_and_says_what_it_lacks(client):
    answer = client.search("select: tasks__survey, essay,code__blam")
    assert [hit["name"] for hit in answer["tools"]] == ["tasks__survey", "tasks__essay"]
    assert answer["tools"][1]["description"].count("é") == 3000
    assert "code__blame" in answer["note"]
    cut = client.search("tasks__essay")["tools"][0]["description"]
    assert 2040 < len(cut.encode()) <= 2048


def test_unused_definitions_are_left_out_and_every_reference_still_resolves(client):
    schema = client.search("select:plant")["tools"][0]["inputSchema"]
    assert schema == {**DEFINED, "$defs": {"Node": DEFINED["$defs"]["Node"]}}


def test_an_empty_query_lists_a_server_without_its_app_only_tools(client):
    names = client.found("", server="tasks")
    assert len(names) == 7
    assert "tasks__poll" not in names + client.found("poll") + client.found("select:tasks__poll")
    assert "code, tasks" in client.search("")["note"]


def test_a_weak_match_says_so_in_a_few_lines_with_no_schema(client):
    answer = client.search("book a flight to Lisbon for my grandmother")
    assert "Weak match" in answer["note"] and "English" not in answer["note"]
    assert answer["tools"] == []
    assert 3 <= len(answer["more"]) <= 8
    assert ["signature" in hit for hit in answer["more"]][:2] == [True, False]
    assert "note" not in client.search("draw a pie chart")


def test_a_best_hit_with_a_schema_of_20_kb_is_a_signature_and_the_way_to_the_rest(client):
    result = client.direct("search_tools", query="make a questionnaire")
    answer = value_of(result)
    assert answer["tools"] == [] and len(text_of(result)) < 2000
    assert answer["more"][0]["name"] == "tasks__survey"
    assert answer["more"][0]["signature"].startswith("field0?: string")
    for query in (answer["note"].split('"')[1], "tasks__survey"):
        assert client.search(query)["tools"][0]["inputSchema"] == wide(200)


@pytest.mark.parametrize("query", ["画一个饼图", "dibujar un gráfico circular", "Datei hochladen"])
def test_the_model_is_told_before_and_after_to_search_in_english(client, query):
    assert "Search in English" in client.tools()["search_tools"]["description"]
    result = client.direct("search_tools", query=query)
    assert "search in English" in value_of(result)["note"]
    assert value_of(result)["tools"] == [] and len(text_of(result).encode()) <= 350 * 4


def test_a_catalog_in_another_language_is_searched_in_that_language(shop):
    shop.server(tools=[tool("t1", "查询指定城市的天气预报"), tool("t2", "查询火车票余票信息")])
    client = shop.connect("--mode", "true")
    assert "English" not in client.tools()["search_tools"]["description"]
    until(lambda: "by keyword" not in str(client.search("天气")), "the model")
    answer = client.search("明天北京的天气怎么样")
    assert answer["tools"][0]["name"] == "one__t1" and "note" not in answer


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, '"query"'),
        ({"query": 5}, "must be a string"),
        ({"query": "a", "limit": 0}, '"limit"'),
        ({"query": "a", "limit": "many"}, '"limit"'),
        ({"query": "a", "server": "cod"}, "Servers: code, tasks"),
        ({"query": "select:"}, "names"),
        ({"queries": ["a", 5]}, "list of strings"),
        ({"queries": list("abcdefghi")}, "at most 8"),
        ({"query": "select:" + ",".join(f"{n}*" for n in range(17))}, "at most 16 globs"),
        ({"query": "x" * 2**20}, "limit of 10,000 characters"),
    ],
)
def test_a_bad_search_names_its_cause(client, arguments, cause):
    assert cause in refusal_of(client.direct("search_tools", **arguments))


def test_a_limit_may_be_written_as_a_model_writes_it(client):
    assert [len(client.found("chart", limit=limit)) for limit in ("2", 2.0, 10**30)] == [2, 2, 11]
