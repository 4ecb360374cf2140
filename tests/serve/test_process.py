"""The serving process: its limits, its standard streams, and failures of its own."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.harness.clients import RemoteError, StdioClient, value_of
from tests.harness.waiting import PATIENCE, until
from tests.harness.workshop import PROGRAM, program_after
from tests.serve.http.team import cause_of, metric, post
from tests.store.programs import free_port

FAILING_START = """
import asyncio, os
from toolsearch.proxy.core import ProxyCore

async def start(*arguments, **options):
    while not os.path.exists("now"):
        await asyncio.sleep(0.02)
    raise MemoryError

ProxyCore.start = start
"""


def serve(shop, program, *arguments, **streams):
    """Without the workshop's check for tracebacks, since these failures are logged with one."""
    line = [*program, "serve", "--config", shop.config, "--index", shop.index, *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return shop.spawn(line, **pipes | streams)


@pytest.mark.posix
def test_a_low_limit_of_open_files_is_raised_on_stdio(shop):
    import resource

    names = [f"s{n}" for n in range(12)]  # They need more than 48.
    for name in names:
        shop.server(name)
    limits = (48, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    process = shop.start_proxy(
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    )
    client = StdioClient(process).open()
    assert [value_of(client.call(f"{name}__work"))["server"] for name in names] == names


@pytest.mark.linux
def test_the_clients_input_is_not_left_on_the_standard_descriptor(shop):
    shop.server()
    assert os.readlink(f"/proc/{shop.connect().process.pid}/fd/0") == os.devnull


@pytest.mark.slow
def test_a_result_that_is_nested_deep_arrives_or_is_refused_over_http(shop, modern):
    shop.server()
    client = shop.serve_http().connect(modern=modern)

    def nested(levels):
        parts = {"start": '{"content":[],"structuredContent":{"a":', "end": "}}"}
        return client.call("one__work", do="raw", middle="[", closing="]", times=levels, **parts)

    assert json.dumps(nested(300)["structuredContent"]["a"]) == "[" * 300 + "]" * 300
    assert "nested deeper" in nested(100_000)["content"][0]["text"]


@pytest.mark.posix
@pytest.mark.slow
def test_a_service_that_cannot_start_answers_who_waits_and_exits(shop):
    shop.server()
    port = free_port()
    service = serve(shop, program_after(FAILING_START), "--http", f":{port}", "--no-auth")
    service.url = f"http://127.0.0.1:{port}/mcp"
    until(lambda: psutil.Process(service.pid).net_connections(), "the listener")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(post, service.url)
        until(lambda: metric(service, "toolsearch_open_requests") == 1)
        (shop.folder / "now").touch()
        assert (waiting.result().status_code, "failed" in cause_of(waiting.result())) == (503, True)
    assert b"cannot run, and stops: MemoryError" in service.communicate(timeout=PATIENCE)[1]
    assert service.returncode == 1


def test_after_a_failed_start_on_stdio_no_request_is_told_that_there_are_no_tools(shop):
    shop.server()
    (shop.folder / "now").touch()
    client = StdioClient(serve(shop, program_after(FAILING_START)), modern=True)
    for method in ("server/discover", "tools/list"):
        with pytest.raises(RemoteError, match="MemoryError"):
            client.request(method)
    client.close()
    assert b"MemoryError" in client.process.stderr.read()


@pytest.mark.slow
def test_a_failure_inside_the_http_transport_is_answered_and_logged(shop):
    shop.server()
    port = free_port()
    broken = "from toolsearch.serve.http.endpoint import Endpoint; Endpoint.serve = None"
    service = serve(shop, program_after(broken), "--http", f":{port}", "--no-auth")
    next(line for line in service.stderr if b"Serving at" in line)
    response = post(f"http://127.0.0.1:{port}/mcp")
    assert (response.status_code, "TypeError" in cause_of(response)) == (500, True)
    service.terminate()
    assert b"A request failed unexpectedly" in service.stderr.read()


@pytest.mark.linux
@pytest.mark.parametrize(("stream", "verb"), [("stdin", "read"), ("stdout", "written to")])
def test_a_standard_stream_that_fails_is_logged_and_stops_the_proxy(shop, stream, verb):
    shop.server()
    with open("/dev/full", "wb") as broken:
        process = serve(shop, PROGRAM, **{stream: broken})
    if process.stdin:
        process.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        process.stdin.flush()
    process.wait(PATIENCE)
    assert f"The client cannot be {verb}" in process.stderr.read().decode()
