"""That the speed benchmark measures what it says. No time is judged here."""

from dataclasses import replace

import numpy as np
import pytest

from bench.change import CPU, WRITTEN, serving, time_changes
from bench.harness import contenders
from bench.harness.noisy_copies import noisy
from bench.harness.stage import Stage, one_server
from bench.harness.targets import OTHER, OURS, sized, verdicts
from bench.harness.timing import (
    CALL,
    EMBEDDING,
    FIRST_LIST,
    FIRST_SEARCH,
    MEMORY,
    SEARCH,
    time_requests,
)
from bench.scale import plant_in_checkout
from bench.speed import TARGETS, against_checkout, indexing
from tests.harness.workshop import tool
from toolsearch.errors import ToolsearchError
from toolsearch.index.arrays import unit


@pytest.fixture
def stage(tmp_path):
    return Stage.build(tmp_path, "small", {"catalog": {"tools": [tool("work"), tool("rest")]}})


@pytest.mark.slow
def test_every_contender_reaches_the_server(stage):
    everyone = [
        contenders.toolsearch("ours", stage),
        contenders.sdk_proxy(stage),
        contenders.direct(stage),
        contenders.bare_server(stage),
    ]
    embedded = []
    medians = time_requests(everyone, ["do some work"], "work", embedded.extend)
    shared = {(measure, each.title) for measure in (CALL, MEMORY) for each in everyone}
    assert medians.keys() == {*shared, (SEARCH, "ours"), (EMBEDDING, "")}
    assert embedded[-1] == "do some work"


@pytest.mark.slow
def test_planted_vectors_are_used_and_a_tool_without_one_is_an_error(tmp_path):
    recording = {"tools": [tool("work"), tool("rest"), tool("play")]}
    stage = Stage.build(tmp_path, "copies", {"first": recording, "second": recording})
    stage.prepare(plant_in_checkout)
    with pytest.raises(ToolsearchError, match="missed 6 planted vectors"):
        replace(stage, index=tmp_path / "empty").prepare(lambda stage: None)


def test_an_index_is_made_again_only_for_other_tools_or_other_code(stage, tmp_path):
    runs, program = tmp_path / "runs", tmp_path / "other" / "toolsearch" / "__main__.py"
    program.parent.mkdir(parents=True)
    program.with_name("__init__.py").touch()
    code = f"""open({str(runs)!r}, "a").write("x"); print('{{"embedded": 0}}')"""
    program.write_text(code)
    other = stage.run_by(program.parent.parent)
    other.index.mkdir()

    def count_runs():
        other.prepare()
        return len(runs.read_text())

    assert [count_runs(), count_runs()] == [1, 1]
    program.write_text(f"{code}\n")
    assert count_runs() == 2
    other.recording("catalog").write_text('{"tools": []}')
    assert count_runs() == 3


def test_a_noisy_copy_is_near_its_original_and_like_no_other_copy():
    chance = np.random.default_rng(0)
    real = unit(chance.standard_normal((500, 384)))
    first, second = noisy(real, chance), noisy(real, chance)
    assert (first * real).sum(axis=1).mean() == pytest.approx(0.9, abs=0.01)
    assert (first * second).sum(axis=1).mean() == pytest.approx(0.8, abs=0.01)


@pytest.mark.linux
@pytest.mark.slow
def test_a_change_is_measured_on_a_copy_and_leaves_the_stage_as_it_was(stage):
    stage.prepare()
    files = [stage.recording("catalog"), stage.index / "index.sqlite"]
    before = [file.read_bytes() for file in files]
    medians = time_changes({"ours": stage}, "catalog", 1)
    assert medians.keys() == {(CPU, "ours"), (WRITTEN, "ours")}
    assert medians[WRITTEN, "ours"] > 4096  # More than its messages: a page of the database.
    assert [file.read_bytes() for file in files] == before


@pytest.mark.linux
@pytest.mark.slow
def test_a_change_that_search_does_not_show_is_not_measured(stage):
    stage.prepare()
    with serving(stage, "catalog") as proxy, pytest.raises(ToolsearchError, match="did not find"):
        proxy.change_one_tool("Pull a molar.", "select:rest")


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


def test_this_checkout_may_be_three_tenths_slower_than_the_other():
    ours = {FIRST_LIST: 5, FIRST_SEARCH: 10, SEARCH: 13, CALL: 14, MEMORY: 10}
    medians = {(measure, sized(OURS, 500)): value for measure, value in ours.items()}
    medians |= {(measure, sized(OTHER, 500)): 10 for measure in ours}
    rows = {title: rest for title, *rest in against_checkout(medians, 500)}
    assert rows["a search"] == ["1.300", "1.3", "met"]
    assert rows["a call"] == ["1.400", "1.3", "**missed**"]


def test_a_target_is_met_missed_or_not_run():
    medians = {(MEMORY, sized(OURS, 3000)): 130, (MEMORY, "FastMCP"): 100}
    for checkout, small, large in ((OURS, 10, 11), (OTHER, 20, 48)):
        medians[FIRST_LIST, sized(checkout, 500)] = small
        medians[FIRST_LIST, sized(checkout, 12_029)] = large
    rows = {title: rest for title, *rest in verdicts(TARGETS, medians)}
    assert rows["memory at 3,000 tools / FastMCP"] == ["not run", "1.3", "1.25", "**missed**"]
    opening = rows["spawn to first `tools/list` at 12,029 tools / at 500"]
    assert opening == ["2.4", "1.1", "1.3", "met"]
    assert rows["a search at 3,000 tools / FastMCP"] == ["not run", "not run", "0.02", ""]


@pytest.mark.data
def test_one_server_has_every_tool_under_a_name_of_its_own(data):
    tools = one_server(12_029)
    assert len({each["name"] for each in tools}) == 12_029
    assert tools[:500] == one_server(500)


@pytest.mark.data
@pytest.mark.slow
def test_one_changed_tool_embeds_one_tool(data):
    assert [row[1] for row in indexing([5])] == ["5", "1"]
