"""That the benchmark of scripts measures what it says. No time is judged here."""

from dataclasses import replace

import pytest

from bench import first_attempts, scripts
from bench.data.script_jobs import JOBS
from tests.published.installed import TOOLS, required
from toolsearch.catalog.text import tokens
from toolsearch.errors import ToolsearchError


@pytest.mark.heavy
def test_published_servers_give_the_same_outcome_for_a_fiftieth_of_the_tokens(tmp_path_factory):
    for part in ("npm", "python", "sqlite", "excel"):
        required(TOOLS / part / "installed.txt")
    rows = list(scripts.job_rows(tmp_path_factory.mktemp("jobs"), tokens))
    assert [row[4] for row in rows] == ["met", "met", "met", "met", "-"]


@pytest.mark.heavy
def test_first_attempts_are_judged_by_the_data_and_not_by_the_script(tmp_path_factory):
    for part in ("npm", "python", "sqlite", "excel"):
        required(TOOLS / part / "installed.txt")
    job = first_attempts.load("development")[1]
    others = ['"Wrote the errors"', "import socket", job["code"] + "1 / 0", "done = True"]
    tried = [job, *({**job, "code": code} for code in others)]
    made = first_attempts.attempts(tried, tmp_path_factory.mktemp("attempts"))
    assert [outcome for outcome, _ in made] == [
        "did its job",
        "wrong in silence",
        "refused before any call",
        "failed with an error",
        "wrong, with a note",
    ]


def test_a_script_with_another_outcome_is_not_counted(shop):
    shop.save(scripts=True)
    job = replace(JOBS[-1], by_calls=lambda *_: [1], expected=lambda _: [1], script="[2]")
    with scripts.Stage(shop.config, shop.index).serve("false") as probe:
        probe.open()
        with pytest.raises(ToolsearchError, match="as a script is wrong"):
            scripts.do_both_ways(job, probe, shop.folder, tokens)


def test_every_timed_way_reaches_the_server(tmp_path):
    seconds = scripts.time_calls(tmp_path, None, tools=2, turns=1)
    assert list(seconds) == [scripts.PLAIN, scripts.INSIDE, scripts.ONE]
