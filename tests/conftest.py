import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.harness.workshop import Workshop

# The same examples on every run, and no clock: a busy machine must not fail a test.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

DATA = Path(os.environ.get("TOOLSEARCH_DATA") or Path(__file__).parents[2] / "shared" / "data")


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips",
        action="store_true",
        help="Run the slow tests too, and fail a test that is skipped, unless it needs the public "
        "sets and they are absent.",
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--no-skips"):
        pytest.skip("It is slow. Run it with --no-skips.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    excused = item.get_closest_marker("data") and not DATA.is_dir()
    if report.skipped and item.config.getoption("--no-skips") and not excused:
        report.outcome, report.longrepr = "failed", f"Skipped under --no-skips: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if report.skipped and collector.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"Skipped under --no-skips: {report.longrepr}"
    return report


@pytest.fixture(autouse=True, scope="session")
def own_places(tmp_path_factory):
    """No test reads or writes the user's own config, index or state."""
    home = tmp_path_factory.mktemp("places")
    with pytest.MonkeyPatch.context() as patch:
        for variable in ("CONFIG", "INDEX", "STATE"):
            patch.setenv(f"TOOLSEARCH_{variable}", str(home / variable.lower()))
        patch.delenv("TOOLSEARCH_MODE", raising=False)
        yield


@pytest.fixture
def shop(tmp_path):
    workshop = Workshop(tmp_path)
    yield workshop
    workshop.close()


@pytest.fixture(params=[False, True], ids=["legacy-client", "modern-client"])
def modern(request):
    return request.param


@pytest.fixture(params=["legacy", "modern"], ids=["legacy-server", "modern-server"])
def era(request):
    return request.param


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("The public sets are absent. Set TOOLSEARCH_DATA to their folder.")
    return DATA
