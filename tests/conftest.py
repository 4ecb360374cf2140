import compileall
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import toolsearch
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
SYSTEMS = {
    "posix": os.name == "posix",
    "linux": sys.platform == "linux",
    "windows": os.name == "nt",
}
"""Each marker that asks for a system, and whether this is that system."""


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips",
        action="store_true",
        help="Run the slow and heavy tests too, and fail a test that is skipped.",
    )


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        # Where Python is told to write no bytecode, each child would take twice as long to start.
        compileall.compile_dir(Path(toolsearch.__file__).parent, quiet=2)
    if os.environ.get("TOOLSEARCH_DATA") and not DATA.is_dir():
        raise pytest.UsageError(f"TOOLSEARCH_DATA names {DATA}, which is not a folder.")


def pytest_itemcollected(item):
    if item.path.is_relative_to(Path(__file__).with_name("windows")):
        item.add_marker("windows")
        item.add_marker("system")


def pytest_collection_modifyitems(config, items):
    """Deselects what is not meant to run, so that a skip always means that something is amiss."""
    runs = {
        item: _fits_this_system(item) and (_is_named(item) or _belongs_to_the_set(item))
        for item in items
    }
    config.hook.pytest_deselected(items=[item for item in items if not runs[item]])
    items[:] = [item for item in items if runs[item]]
    # Files with a very long test go first, so that no worker is left alone with one at the end.
    long = {item.path for item in items if item.get_closest_marker("timeout")}
    items.sort(key=lambda item: item.path not in long)


def _fits_this_system(item):
    return all(SYSTEMS.get(mark.name, True) for mark in item.iter_markers())


def _is_named(item):
    """By `FILE::TEST` or `-k`. With `-k "not ..."`, one names only the tests to leave out."""
    config = item.config
    if config.option.keyword and not config.option.keyword.startswith("not "):
        return True
    files = (argument.partition("::")[0] for argument in config.args if "::" in argument)
    return any((config.invocation_params.dir / file).samefile(item.path) for file in files)


def _belongs_to_the_set(item):
    option = item.config.option
    if item.get_closest_marker("data") and not DATA.is_dir():
        return False
    if option.no_skips:
        return True
    if any(mark.args[0] for mark in item.iter_markers("skipif")):
        return False
    if item.get_closest_marker("heavy") and "heavy" not in option.markexpr:
        return False
    if (slow := item.get_closest_marker("slow")) and "slow" not in option.markexpr:
        return item.name.endswith(f"[{slow.kwargs.get('but')}]")
    return True


def pytest_terminal_summary(terminalreporter, config):
    if not config.option.no_skips:
        terminalreporter.line("Slow and heavy tests run when they are named, or with --no-skips.")
    elif not DATA.is_dir() and config.option.markexpr != "system":
        terminalreporter.section("THE TESTS ON THE PUBLIC SETS DID NOT RUN", red=True, bold=True)
        terminalreporter.line(
            f"There is no folder {DATA}, so ranking was gated only on the demo's tools. To fill "
            "it, run `python -m bench.fetch_sets`. With TOOLSEARCH_DATA set, its absence fails."
        )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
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
