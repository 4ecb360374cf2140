import sys

import psutil
import pytest

from toolsearch.errors import ToolsearchError
from toolsearch.report.probe import Probe


def test_a_program_that_ends_is_reported_with_its_last_words():
    command = [sys.executable, "-c", "raise SystemExit('no such folder')"]
    ended = pytest.raises(ToolsearchError, match=r"It ended before .* initialize\. no such folder")
    with ended, Probe("It", command) as probe:
        probe.open()


def test_a_program_that_never_answers_is_ended():
    command = [sys.executable, "-c", "import threading; threading.Event().wait()"]
    silent = pytest.raises(ToolsearchError, match="did not answer initialize")
    with silent, Probe("It", command, answer_seconds=0.2) as probe:
        probe.open()
    assert not psutil.pid_exists(probe.pid)


def test_a_refusal_is_not_timed_as_if_it_were_an_answer():
    with Probe("It", [sys.executable, "-m", "toolsearch.demo.stdlib_server", "html"]) as probe:
        probe.open()
        assert probe.call("escape", {"s": "<"}).text == "&lt;"
        with pytest.raises(ToolsearchError, match="It refused escape"):
            probe.call("escape", {})
