"""A write does not run on a new process while its client relies on the old one's state."""

import psutil
import pytest

from tests.harness.clients import refusal_of, value_of
from tests.harness.processes import KILLED
from tests.harness.waiting import until
from tests.harness.workshop import tool

TOOLS = ["use", "write", tool("read", annotations={"readOnlyHint": True})]


def kill(shop, server):
    log = shop.folder / "state" / "logs" / "db.log"
    psutil.Process(server.pids()[-1]).kill()
    until(lambda: log.exists() and KILLED in log.read_text(), "the proxy to notice")


def calls(server):
    return [call["name"] for call in server.got("tools/call")]


@pytest.mark.parametrize("http", [False, True], ids=["stdio", "http"])
@pytest.mark.slow(but="legacy-client-http")
def test_the_next_write_does_not_run_and_the_one_after_does(shop, modern, http):
    server = shop.server("db", TOOLS)
    client = (shop.serve_http() if http else shop).connect(modern=modern)
    client.call("db__use")
    kill(shop, server)
    assert value_of(client.call("db__read"))["tool"] == "read"
    said = refusal_of(client.call("db__write"))
    assert said.startswith("The call did not run.") and "state" in said and "was lost" in said
    assert value_of(client.call("db__write"))["tool"] == "write"
    assert calls(server) == ["use", "read", "write"]


def test_a_read_that_has_silently_become_a_write_does_not_run(shop):
    server = shop.server("db", TOOLS, announces=False)
    client = shop.connect()
    client.call("db__use")
    kill(shop, server)
    client.call("db__read")
    server.change(tools=[tool("read")])
    assert "was lost" in refusal_of(client.call("db__read"))
    assert calls(server) == ["use", "read"]


def test_no_write_that_was_made_before_the_client_knew_runs(shop):
    server = shop.server("db", TOOLS)
    client = shop.connect()
    client.call("db__use")
    kill(shop, server)
    call = b'{"jsonrpc":"2.0","id":"%d","method":"tools/call","params":{"name":"db__write"}}\n'
    client.write(b"".join(call % number for number in range(5)))
    until(lambda: len(client.strays) == 5, "the answers")
    assert all("was lost" in refusal_of(answer["result"]) for answer in client.strays)
    assert calls(server) == ["use"]


@pytest.mark.slow
def test_each_client_that_had_used_it_is_told_and_no_other(shop):
    server = shop.server("db", TOOLS)
    proxy = shop.serve_http()
    first, second, newcomer = (proxy.connect() for _ in range(3))
    first.call("db__use")
    second.call("db__use")
    kill(shop, server)
    assert value_of(newcomer.call("db__write"))["tool"] == "write"
    assert all("was lost" in refusal_of(client.call("db__write")) for client in (first, second))
