"""Limits, Host and Origin, the pages for operators, the log, and draining."""

import asyncio
import json
import re
import signal

import httpx
import pytest

from tests.harness.clients import RemoteError, value_of
from tests.harness.waiting import PATIENCE, is_running, until
from tests.serve.http.team import HTTP, bearer, cause_of, connect, logged, metric, page, post
from tests.store.programs import free_port
from toolsearch.deferral.view import ViewKey
from toolsearch.serve.http.auth import Principal
from toolsearch.serve.http.limits import OpenRequests
from toolsearch.serve.http.replies import Denial


@pytest.mark.slow
def test_one_identity_past_its_rate_is_told_when_to_come_back_and_others_go_on(team):
    service = team.serve(http={"requestsPerMinute": 30})
    refused = until(lambda: (r := post(service.url, "ann")).status_code != 200 and [r])[0]
    assert refused.status_code == 429
    assert "30 requests a minute" in cause_of(refused)
    assert 1 <= int(refused.headers["retry-after"]) <= 2
    assert metric(service, "toolsearch_http_responses_total", status="200") >= 30
    assert post(service.url, "bob").status_code == 200
    until(lambda: post(service.url, "ann").status_code == 200, "the refill", seconds=10)


def test_one_identity_cannot_hold_more_than_its_share_of_open_requests(monkeypatch):
    monkeypatch.setattr("toolsearch.serve.http.limits.MAX_OPEN", 1)
    requests = OpenRequests()

    def request(identity):
        return requests.open(
            Principal(identity, ViewKey(), None), lambda: Denial(401, ""), is_stream=True
        )

    async def crowd():
        async with request("ann"), request("bob"):
            with pytest.raises(Denial, match="requests open"):
                await request("ann").__aenter__()
        async with request("ann"):
            assert len(requests) == 1

    asyncio.run(crowd())


@pytest.mark.slow
def test_a_body_past_the_limit_is_refused_whether_or_not_it_says_its_size(team):
    service = team.serve()
    headers = {**bearer("ann"), "content-type": "application/json"}
    for content in (b" " * 9 * 2**20, iter([b" " * 2**20] * 9)):
        refused = HTTP.post(service.url, content=content, headers=headers)
        assert (refused.status_code, "8 MiB" in cause_of(refused)) == (413, True)
    team.shop.save(http={"maxRequestBytes": 2000})
    until(lambda: HTTP.post(service.url, content=b" " * 2001, headers=headers).status_code == 413)
    assert HTTP.post(service.url, content=b" " * 2000, headers=headers).status_code == 400


@pytest.mark.slow
def test_with_tokens_any_host_will_do_until_hosts_are_named_but_no_foreign_origin(team):
    service = team.serve()

    def status(**headers):
        return post(service.url, "ann", **headers).status_code

    assert status(host="an_upstream") == status(origin="http://localhost:3000") == 200
    assert status(host="example.com", origin="http://example.com") == 403
    assert status(origin="null") == status(origin="http://localhost.example.com") == 403
    team.shop.save(http={"allowedHosts": ["Example.com"]})
    until(lambda: status(host="an_upstream") == 421)
    assert status(host="example.com:8443", origin="https://example.com:8443") == 200


@pytest.mark.slow
def test_a_starting_service_is_alive_but_not_ready(team):
    team.mail.change(at_start="hang")
    team.shop.save(openingWaitSeconds=60)
    port = free_port()
    team.shop.start_proxy("--http", f"127.0.0.1:{port}")
    until(team.mail.pids)
    url = f"http://127.0.0.1:{port}/mcp"
    assert page(url, "/healthz").status_code == 200
    readiness = page(url, "/readyz")
    assert (readiness.status_code, readiness.json()) == (503, {"status": "starting"})


@pytest.mark.slow
def test_each_call_is_one_line_and_one_count_and_neither_holds_what_was_sent(team, modern):
    service = team.serve()
    assert page(service.url, "/readyz").status_code == 200
    ann = connect(service.url, "ann", modern=modern)
    ann.direct("mail__send_letter", text="private")
    ann.call("mail__send_letter", do="return", result={"content": [], "isError": True})
    ann.call("private_name")
    ann.search("select:private")
    post(service.url, "private")
    page(service.url, "/private")

    calls = logged(service, "call")
    assert [(line["identity"], line["tool"], line["outcome"]) for line in calls] == [
        ("token:ann", "mail__send_letter", "ok"),
        ("token:ann", "mail__send_letter", "error"),
        ("token:ann", "", "refused"),
        ("token:ann", "search_tools", "ok"),
    ]
    assert calls[0]["seconds"] > 0
    assert all(json.loads(line)["time"] for line in service.log().splitlines())
    assert "private" not in service.log()

    assert metric(service, "toolsearch_calls_total", kind="call") == 3
    assert metric(service, "toolsearch_calls_total", kind="search", outcome="ok") == 1
    assert metric(service, "toolsearch_call_seconds_count") == 4
    assert metric(service, "toolsearch_http_responses_total", status="401") == 1
    assert metric(service, "toolsearch_tools") == 2
    assert metric(service, "toolsearch_server_processes") == 1
    assert not re.search("private|mail|token:", page(service.url, "/metrics").text)


@pytest.mark.posix
@pytest.mark.slow
def test_on_sigterm_calls_in_flight_finish_while_the_service_says_it_is_not_ready(
    team, modern, tmp_path
):
    service = team.serve()
    ann = connect(service.url, "ann", modern=modern)
    ann.listen(toolsListChanged=True)
    call = ann.start_call("mail__send_letter", do="hold", until=str(tmp_path / "go"))
    team.mail.wait_for("tools/call")
    service.send_signal(signal.SIGTERM)
    until(lambda: page(service.url, "/readyz").status_code == 503)
    assert page(service.url, "/healthz").status_code == 200
    assert value_of(ann.call("mail__send_letter"))
    (tmp_path / "go").touch()
    pid = value_of(ann.finish(call))
    assert service.wait(15) == 0  # Well under drainSeconds: streams are not waited for.
    assert not is_running(pid)
    with pytest.raises(httpx.ConnectError):
        page(service.url, "/healthz")
    assert '"level": "error"' not in service.log()


@pytest.mark.posix
@pytest.mark.slow
@pytest.mark.parametrize("seconds", [0.2, 600], ids=["time-is-up", "second-signal"])
def test_a_call_that_outlasts_the_drain_is_told_so(team, seconds):
    service = team.serve(http={"drainSeconds": seconds})
    ann = connect(service.url, "ann", modern=True)
    call = ann.start_call("mail__send_letter", do="hold")
    team.mail.wait_for("tools/call")
    service.terminate()
    if seconds > PATIENCE:
        until(lambda: "Draining" in service.log())
        service.terminate()
    with pytest.raises(RemoteError, match="outcome is unknown"):
        ann.finish(call)
    assert service.wait(PATIENCE) == 0
    assert not any(map(is_running, team.mail.pids()))
