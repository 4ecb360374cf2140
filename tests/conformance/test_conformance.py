"""The official suite, through the proxy, in every pairing of eras."""

import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.conformance.suite import required_scenarios, run_suite, shortfalls
from tests.published.installed import listening
from tests.published.rig import Rig, entry

pytestmark = pytest.mark.heavy

FIXTURE = [sys.executable, str(Path(__file__).with_name("fixture"))]
REQUIRED = {"legacy": 30, "modern": 37}
# The suite runs these without scoring them. They hold through the proxy all the same.
UNSCORED = {
    "legacy": ["server-session-lifecycle", "json-schema-2020-12"],
    "modern": [
        "json-schema-2020-12",
        "http-header-validation",
        "http-custom-header-server-validation",
    ],
}
# What a modern client cannot have of a legacy server, and the one complaint that each must draw.
INEXPRESSIBLE = {
    "input-required-result-basic-elicitation": 'missing expected key "user_name"',
    "input-required-result-ignore-extra-params": "WARNING sep-2322-ignore-unexpected-params",
}


def scenarios(era):
    required = required_scenarios(era)
    assert len(required) == REQUIRED[era]
    return required + UNSCORED[era]


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_the_fixture_passes_by_itself(tmp_path, era):
    wanted = scenarios(era)
    with listening([*FIXTURE, "--era", era, "--http"], tmp_path / "fixture") as url:
        results = run_suite(url, era, tmp_path / "results")
    assert shortfalls(results, wanted) == {}


@contextmanager
def fixture_behind_proxy(folder, era, transport):
    folder.mkdir()
    rig, program = Rig(folder), [*FIXTURE, "--era", era]
    with ExitStack() as running:
        if transport == "http":
            url = running.enter_context(listening([*program, "--http"], folder / "fixture"))
            rig.configure({"fixture": {"type": "http", "url": url, "prefix": ""}})
        else:
            rig.configure({"fixture": entry(program, prefix="")})
        yield running.enter_context(rig.http_proxy())


def run_through_proxy(folder, client_era, server_era, transport):
    with fixture_behind_proxy(folder, server_era, transport) as url:
        return run_suite(url, client_era, folder / "results")


@pytest.mark.parametrize(
    ("client_era", "server_era", "transport"),
    [
        ("legacy", "legacy", "stdio"),
        ("legacy", "legacy", "http"),
        ("legacy", "modern", "stdio"),
        ("legacy", "modern", "http"),
        ("modern", "modern", "stdio"),
        ("modern", "modern", "http"),
        ("modern", "both", "stdio"),
    ],
)
def test_every_scenario_passes_through_the_proxy(tmp_path, client_era, server_era, transport):
    wanted = scenarios(client_era)
    results = run_through_proxy(tmp_path / "all", client_era, server_era, transport)
    assert shortfalls(results, wanted) == {}


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_modern_client_gets_all_that_a_legacy_server_can_express(tmp_path, transport):
    wanted = scenarios("modern")
    results = run_through_proxy(tmp_path / "all", "modern", "legacy", transport)
    found = shortfalls(results, wanted)
    for scenario, complaint in INEXPRESSIBLE.items():
        [fault] = found.pop(scenario)
        assert complaint in fault
    assert found == {}
