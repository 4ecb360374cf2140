"""That the speed benchmark measures what it says. No time is judged here."""

from dataclasses import replace

import pytest

from bench import contenders
from bench.scale import plant_vectors
from bench.speed import OTHER, against_checkout, indexing, verdicts
from bench.stage import Stage, one_server
from bench.timing import CALL, FIRST_LIST, FIRST_SEARCH, MEMORY, SEARCH, time_requests
from tests.harness.workshop import tool
from toolsearch.errors import ToolsearchError


@pytest.fixture
def stage(tmp_path):
    return Stage.build(tmp_path, "small", {"catalog": {"tools": [tool("work"), tool("rest")]}})


@pytest.mark.slow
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


def test_another_checkout_runs_its_own_code_on_its_own_index(stage, tmp_path):
    package = tmp_path / "other" / "toolsearch"
    package.mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "__main__.py").write_text("raise SystemExit('the other code ran')")
    other = stage.run_by(package.parent)
    assert other.index != stage.index
    with pytest.raises(ToolsearchError, match="the other code ran"):
        time_requests([contenders.toolsearch(OTHER, other)], [], "work")


def test_this_checkout_may_be_a_tenth_slower_than_the_other():
    ours = {FIRST_LIST: 5, FIRST_SEARCH: 10, SEARCH: 11, CALL: 12, MEMORY: 10}
    medians = {(m, "ours"): value for m, value in ours.items()} | {(m, OTHER): 10 for m in ours}
    rows = {title: rest for title, *rest in against_checkout(medians, "ours")}
    assert rows["a search"] == ["1.100", "1.1", "met"]
    assert rows["a call"] == ["1.200", "1.1", "**missed**"]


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
