"""A relay's session with a real child, where the order of two threads decides the report."""

import sys
import threading

from tests.harness.waiting import PATIENCE
from toolsearch.relay.child import ChildServer
from toolsearch.relay.launch import Launch
from toolsearch.relay.session import Session
from toolsearch.relay.wire import Request


def test_a_request_whose_write_fails_as_the_end_is_reported_counts_as_unsent(tmp_path):
    died, writing, lost = threading.Event(), threading.Event(), []

    class Delayed(ChildServer):
        """Reports its end only once a write has begun, which then takes a moment."""

        def start(self, on_line, on_end):
            super().start(
                on_line, lambda cause: (died.set(), writing.wait(PATIENCE), on_end(cause))
            )

        def write(self, line):
            writing.set()
            session.ended.wait(0.1)
            super().write(line)

    words, folder = [sys.executable, "-S", "-c", ""], str(tmp_path)
    launch = Launch("one", words, {}, folder, has_cwd=False, index=folder)
    session = Session(Delayed(launch), None, None, lambda _, requests: lost.extend(requests))
    session.start()
    assert died.wait(PATIENCE)
    assert not session.forward(Request({"id": 1, "method": "tools/call"}, b"{}\n", 1))
    assert session.ended.wait(PATIENCE)
    assert lost == []
    session.end.stop()
