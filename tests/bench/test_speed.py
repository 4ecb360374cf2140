"""That the speed benchmark measures what it says. No time is judged here."""

from dataclasses import replace

import pytest

from bench import contenders
from bench.scale import plant_vectors
from bench.speed import indexing, verdicts
from bench.stage import Stage, one_server
from bench.timing import CALL, FIRST_LIST, MEMORY, SEARCH, time_requests
from tests.harness.workshop import tool
from toolsearch.errors import ToolsearchError


@pytest.fixture
def stage(tmp_path):
    return Stage.build(tmp_path, "small", {"catalog": {"tools": [tool("work"), tool("rest")]}})


def test_every_contender_reaches_the_server_and_planted_vectors_are_used(stage):
    plant_vectors(stage)
    assert stage.make_index() == 0
    everyone = [
        contenders.toolsearch("ours", stage),
        contenders.sdk_proxy(stage),
        contenders.direct(stage),
    ]
    medians = time_requests(everyone, ["do some work"], "work")
    shared = {(measure, each.title) for measure in (CALL, MEMORY) for each in everyone}
    assert medians.keys() == {*shared, (SEARCH, "ours")}


def test_an_answer_that_is_not_that_of_the_tool_is_not_timed(stage):
    astray = replace(contenders.direct(stage), route=lambda name: ("rest", {}))
    with pytest.raises(ToolsearchError, match="did not reach the server"):
        time_requests([astray], [], "work")


def test_a_target_is_met_missed_or_not_run():
    medians = {(MEMORY, "toolsearch"): 130, (FIRST_LIST, "toolsearch"): 1}
    medians |= {(MEMORY, "FastMCP"): 100, (FIRST_LIST, "FastMCP"): 10}
    rows = {title: rest for title, *rest in verdicts(medians)}
    assert rows["memory / FastMCP"] == ["1.3", "1.25", "**missed**"]
    assert rows["spawn to first `tools/list` / FastMCP"] == ["0.1", "0.2", "met"]
    assert rows["a search / FastMCP"][0] == "not run"


@pytest.mark.data
def test_one_server_has_every_tool_under_a_name_of_its_own(data):
    tools = one_server(12_029)
    assert len({each["name"] for each in tools}) == 12_029
    assert tools[:500] == one_server(500)


@pytest.mark.data
def test_one_changed_tool_embeds_one_tool(data):
    assert [row[1] for row in indexing([5])] == ["5", "1"]
