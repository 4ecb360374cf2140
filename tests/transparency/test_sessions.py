"""Generated sessions must be the same straight and by every route, but for `differences.py`.

`TOOLSEARCH_SESSIONS=2000 pytest --no-skips -n 2 tests/transparency` makes a long run, and
`TOOLSEARCH_SEED=17 pytest tests/transparency` replays one session. A failed session's folders
are kept, with `failures.txt`, each server's journal and the proxy's stderr.
"""

import os
from pathlib import Path

import pytest

from tests.transparency.differences import DIFFERENCES
from tests.transparency.forks import Forks
from tests.transparency.replay import replay
from tests.transparency.sessions import Session

_QUICK, _BATCH = 3, 50
_SESSIONS = int(os.environ.get("TOOLSEARCH_SESSIONS", _QUICK + _BATCH))


def batches():
    if seed := os.environ.get("TOOLSEARCH_SEED"):
        return [pytest.param([int(seed)], id=seed)]
    starts = [0, *range(_QUICK, _SESSIONS, _BATCH)]
    return [
        pytest.param(range(a, b), id=f"{a}-{b - 1}", marks=[pytest.mark.slow] if a else [])
        for a, b in zip(starts, [*starts[1:], _SESSIONS], strict=True)
    ]


@pytest.fixture(scope="module")
def forks():
    forks = Forks()
    yield forks
    forks.close()


@pytest.mark.posix
@pytest.mark.timeout(900)
@pytest.mark.parametrize("seeds", batches())
def test_a_session_is_the_same_by_every_route(forks, tmp_path, seeds):
    failures, used = [], set()
    for seed in seeds:
        failures += replay(Session(seed), tmp_path / str(seed), forks.spawn, used)
    if failures:
        pytest.fail("\n\n".join(failures), pytrace=False)
    if seeds == range(_QUICK, _QUICK + _BATCH) and "TOOLSEARCH_ROUTES" not in os.environ:
        # The list has nothing that is not so. Whether a list comes late is up to the clock.
        assert used | {"late lists"} == DIFFERENCES.keys()


def test_the_manual_states_every_difference():
    page = (Path(__file__).parents[2] / "docs/reference/protocol.md").read_text(encoding="utf-8")
    assert [text for text in DIFFERENCES.values() if text not in " ".join(page.split())] == []
