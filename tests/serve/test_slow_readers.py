"""A client, or a log, that is not read stalls nobody else and costs bounded memory."""

import contextlib
import json
import os
import select
import socket
import subprocess
import time

import pytest

from tests.harness.clients import HttpClient, value_of
from tests.harness.waiting import PATIENCE, until
from tests.harness.workshop import program_after
from tests.serve.http.team import envelope, metric, page
from tests.store.programs import free_port
from toolsearch.store.opening import open_store

RESOURCES = [{"uri": uri, "name": uri} for uri in ("a://busy", "a://quiet")]
UPDATES = 1000


def send(process, key, method, **params):
    message = {"jsonrpc": "2.0", "id": key, "method": method, "params": params}
    process.stdin.write(json.dumps(message).encode() + b"\n")
    process.stdin.flush()


def flood(client):
    """64 MB of updates of one resource, and then one update of another."""
    client.call("one__work", do="update", uri="a://busy", times=UPDATES, padding=64_000)
    client.call("one__work", do="update", uri="a://quiet")


def updates_until_the_quiet_one(lines):
    count = 0
    for line in lines:
        if "a://quiet" in line and "resources/updated" in line:
            return count
        count += "resources/updated" in line
    pytest.fail("the update of the quiet resource was lost")


@pytest.mark.slow
def test_an_unread_stream_holds_up_no_call_and_its_updates_are_merged(shop, modern):
    shop.server(resources=RESOURCES)
    service = shop.serve_http()
    client = HttpClient(service.url, service.headers, modern=modern)
    uris = [entry["uri"] for entry in RESOURCES]
    if modern:
        listen = envelope("subscriptions/listen", notifications={"resourceSubscriptions": uris})
        stream = client.http.stream("POST", service.url, **listen)
    else:
        client.request("initialize", protocolVersion="2025-11-25")
        for uri in uris:
            client.request("resources/subscribe", uri=uri)
        stream = client.http.stream("GET", service.url)
    with stream as response:
        flood(client)
        assert 0 < updates_until_the_quiet_one(response.iter_lines()) < UPDATES / 2


@pytest.mark.posix
@pytest.mark.slow
def test_a_stream_that_is_never_read_does_not_keep_the_service_from_stopping(shop):
    shop.server(resources=RESOURCES)
    service = shop.serve_http()
    client = HttpClient(service.url, service.headers)
    client.request("initialize", protocolVersion="2025-11-25")
    client.request("resources/subscribe", uri="a://busy")
    with client.http.stream("GET", service.url):
        flood(client)
        service.terminate()
        assert service.wait(PATIENCE) == 0


def test_updates_that_a_stdio_client_does_not_read_are_merged(shop):
    server = shop.server(resources=RESOURCES)
    process = shop.start_proxy()
    send(process, 0, "initialize", protocolVersion="2025-11-25")
    process.stdout.readline()
    for entry in RESOURCES:
        send(process, entry["uri"], "resources/subscribe", uri=entry["uri"])
        assert "result" in json.loads(process.stdout.readline())
    arguments = {"do": "update", "uri": "a://busy", "times": UPDATES, "padding": 64_000}
    send(process, 1, "tools/call", name="one__work", arguments=arguments)
    until(lambda: calls_counted(shop), "the end of the flood")
    send(process, 2, "tools/call", name="one__work", arguments={"do": "update", "uri": "a://quiet"})
    server.wait_for("tools/call", 2)
    assert 0 < updates_until_the_quiet_one(map(bytes.decode, process.stdout)) < UPDATES / 2


@pytest.mark.slow
def test_a_stdio_client_that_reads_no_answers_is_not_read_either_and_loses_none(shop):
    server = shop.server()
    shop.program = program_after(
        "from toolsearch.serve import pipes; pipes._MAX_UNREAD_BYTES = 999"
    )
    process = shop.start_proxy()
    send(process, 0, "initialize", protocolVersion="2025-11-25")
    process.stdout.readline()
    large = {"do": "raw", "start": '{"content":[],"a":"', "middle": "x", "end": '"}'}
    for key in range(1, 11):
        send(process, key, "tools/call", name="one__work", arguments={**large, "times": 100_000})
        time.sleep(0.2)
        server.wait_for("tools/call")
    assert len(server.got("tools/call")) < 10
    answers = (json.loads(line) for line in process.stdout if b'"result"' in line)
    assert {next(answers)["id"] for _ in range(10)} == set(range(1, 11))


@pytest.mark.posix
def test_small_answers_do_not_cut_into_a_large_one_on_the_socket_that_node_gives(shop):
    shop.server()
    ours, theirs = socket.socketpair()
    ours.settimeout(PATIENCE)
    with ours, theirs:
        process = shop.start("serve", stdin=theirs, stdout=theirs)
        process.stdin = ours.makefile("wb")
        send(process, "open", "initialize", protocolVersion="2025-11-25")
        large = {"do": "raw", "start": '{"content":[],"a":"', "middle": "x", "end": '"}'}
        send(process, "large", "tools/call", name="one__work", arguments={**large, "times": 10**7})
        received, pings = bytearray(), 0
        while len(received) < 10**7:
            received += ours.recv(2**20)
            if len(received) > 10**4:
                send(process, pings := pings + 1, "ping")
        ours.shutdown(socket.SHUT_WR)
        theirs.close()
        received += ours.makefile("rb").read()
    answered = [json.loads(line)["id"] for line in received.splitlines()]
    assert answered == ["open", "large", *range(1, pings + 1)]


def calls_counted(shop):
    with contextlib.closing(open_store(shop.index)) as store:
        return store.usage()


@pytest.mark.slow
def test_a_log_that_nobody_reads_loses_lines_and_says_how_many(shop):
    shop.server()
    port = free_port()
    program = program_after(
        "from toolsearch.serve import process; process._MAX_UNWRITTEN_LINES = 9"
    )
    line = [*program, "serve", "--config", shop.config, "--index", shop.index, "--http", f":{port}"]
    service = shop.spawn([*line, "--no-auth"], stderr=subprocess.PIPE, pipesize=4096)
    service.url = f"http://127.0.0.1:{port}/mcp"
    next(line for line in service.stderr if b"Serving at" in line)
    client = HttpClient(service.url).open()
    for _ in range(100):
        assert value_of(client.call("one__work"))["tool"] == "work"
    assert page(service.url, "/healthz").status_code == 200
    dropped = metric(service, "toolsearch_dropped_log_lines")
    said = next(line for line in service.stderr if b"were dropped" in line)
    assert json.loads(said)["message"].startswith(f"{dropped:.0f} lines")
    assert 0 < dropped < 100


@pytest.mark.slow
def test_a_question_ends_with_the_stream_that_it_went_out_on(shop):
    server = shop.server()
    service = shop.serve_http()
    http = service.connect(capabilities={"elicitation": {}}).http
    arguments = {"do": "ask", "method": "elicitation/create", "params": {"message": "?"}}
    params = {"name": "one__work", "arguments": arguments}
    call = {"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": params}
    with http.stream("POST", service.url, json=call) as response:
        next(line for line in response.iter_lines() if "elicitation/create" in line)
    [answer] = until(lambda: [event for event in server.journal() if "error" in event])
    assert "connection was closed" in answer["error"]["message"]


@pytest.mark.posix
@pytest.mark.parametrize("polled", [True, False], ids=["loop", "thread"])
def test_requests_are_read_no_faster_than_they_are_taken_up(shop, polled):
    """Otherwise thousands are in hand before the first answers count towards the limit."""
    shop.server()
    shop.program = program_after(
        "import time; from toolsearch.protocol.peer import Peer\n"
        f"from toolsearch.serve import pipes; pipes._can_be_polled = lambda _: {polled}\n"
        "Peer.feed = lambda *_, **__: time.sleep(600)"
    )
    process = shop.start_proxy()
    pings = b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n' * 99
    pipe, written, seconds = process.stdin.fileno(), 0, PATIENCE
    while written < 2**22 and select.select([], [pipe], [], seconds)[1]:
        written += os.write(pipe, pings)
        seconds = PATIENCE if written <= 2**16 + 4096 else 1  # Until the proxy has begun to read.
    process.kill()
    assert 2**16 < written < 2**20
