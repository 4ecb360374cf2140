import signal

import pytest

from tests.harness.clients import StdioClient
from tests.harness.waiting import is_running, until

SIGNALS = ("SIGTERM", "SIGINT", "SIGKILL")


@pytest.mark.system
@pytest.mark.parametrize(
    "ending", [None, *(pytest.param(name, marks=pytest.mark.posix) for name in SIGNALS)]
)
@pytest.mark.slow(but="None")
def test_no_process_is_left_behind(shop, ending):
    servers = [
        shop.server("stubborn", at_start="stubborn"),
        shop.server("parent", at_start="grandchild"),
    ]
    client = shop.connect()
    client.start_call("stubborn__work", do="hold")
    servers[0].wait_for("tools/call")
    pids = [pid for server in servers for pid in server.pids()]
    assert len(pids) == 4 and all(map(is_running, pids))
    if ending is None:
        assert client.close() == 0
    else:
        client.process.send_signal(getattr(signal, ending))
        client.process.wait(60)
    until(lambda: not any(map(is_running, pids)), "every process to end")


@pytest.mark.slow
def test_a_server_that_is_still_starting_is_ended_too(shop):
    server = shop.server(at_start="hang")
    client = StdioClient(shop.start_proxy())
    client.start("initialize", protocolVersion="2025-11-25", capabilities={})
    (pid,) = until(server.pids)
    assert client.close() == 0
    assert not is_running(pid)


@pytest.mark.system
def test_the_children_of_a_server_that_crashed_are_ended(shop):
    server = shop.server(at_start="grandchild")
    shop.connect().call("one__work", do="die")
    until(lambda: not any(map(is_running, server.pids())), "the orphan to end")
