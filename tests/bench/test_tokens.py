import json
from xml.etree import ElementTree

import pytest

from bench.data.sets import INVENTORIES, Labelled, load_queries
from bench.harness.catalogs import Catalog, catalogs_of
from bench.harness.chart import draw
from bench.tokens import found_rate, resident_tokens, try_catalog
from tests.harness.workshop import tool


@pytest.mark.slow
def test_a_tool_that_search_misses_is_found_only_when_it_is_listed(tmp_path):
    weather = [tool(f"weather_{n}", f"Get the weather forecast, source {n}.") for n in range(6)]
    servers = {"sky": {"tools": weather}, "git": {"tools": [tool("log", "Show commits.")]}}
    tasks = [
        Labelled("hit", "weather_2", frozenset([("sky", "weather_2")])),
        Labelled("miss", "weather forecast", frozenset([("git", "log")])),
    ]
    trials = try_catalog(tmp_path, "small", Catalog(servers, tasks))

    rates = {strategy: found_rate(each) for strategy, each in trials.items()}
    assert rates == {"upfront": 100, "deferred": 50, "alwaysLoad": 100}
    assert [trial.named for trial in trials["deferred"]] == [True, True]
    pinned = json.dumps(tool("git__log", "Show commits."), separators=(",", ":"))
    added = resident_tokens(trials["alwaysLoad"]) - resident_tokens(trials["deferred"])
    assert added == (len(pinned) - len(r"\ngit: log")) / 4


@pytest.mark.data
@pytest.mark.parametrize("size", [10, 30, 100, 623, 12_029])
@pytest.mark.slow(but="10")
def test_catalogs_have_their_size_and_hold_every_task_once_with_a_right_tool(data, size):
    held = []
    for catalog in catalogs_of(size):
        keys = {(name, t["name"]) for name, got in catalog.servers.items() for t in got["tools"]}
        assert len(keys) == size
        assert all(task.relevant & keys for task in catalog.tasks)
        held += [task.id for task in catalog.tasks]
    assert sorted(held) == sorted(task.id for task in load_queries(INVENTORIES))


def test_the_chart_puts_equal_ratios_at_equal_distances():
    resident = {"upfront": [(10, 1000), (100, 10_000), (1000, 100_000)]}
    found = {"upfront": [(10, 100), (100, 50), (1000, 0)]}
    lines = ElementTree.fromstring(draw(resident, found)).findall(".//{*}polyline")
    for line, rises in zip(lines, (True, False), strict=True):
        first, middle, last = (
            complex(*map(float, p.split(","))) for p in line.get("points").split()
        )
        assert middle == pytest.approx((first + last) / 2, abs=0.2)
        assert (last.imag < first.imag) == rises
