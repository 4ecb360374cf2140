import json
import threading

import httpx
import psutil
import pytest

from tests.harness.clients import refusal_of, value_of
from tests.harness.waiting import PATIENCE, is_running, until
from tests.harness.workshop import tool


@pytest.mark.slow
def test_with_one_server_missing_and_one_hanging_the_rest_serve_and_status_says_why(shop):
    shop.server("good")
    shop.server("hung", at_start="hang", entry={"startSeconds": 3})
    shop.server("quits", at_start="exit")
    shop.entries["absent"] = {"command": "no-such-program"}
    shop.save()
    client = shop.connect()
    assert list(client.tools()) == ["good__work"]
    assert "no-such-program" in client.search("anything at all")["note"]
    errors = {server["name"]: server["error"] for server in shop.report("status")["servers"]}
    assert errors["good"] is None
    assert '"no-such-program" was not found' in errors["absent"]
    assert "within 3 s" in errors["hung"] and "waiting for the database" in errors["hung"]
    assert "code 1" in errors["quits"] and "no licence key" in errors["quits"]
    shop.run("index", status=1)


@pytest.mark.parametrize("http", [False, True])
@pytest.mark.slow(but="legacy-server-False")
def test_a_call_during_which_the_server_dies_is_never_sent_twice(shop, era, http):
    server = shop.server(eras=[era], http=http)
    client = shop.connect()
    assert "outcome is unknown" in refusal_of(client.call("one__work", do="die"))
    if http:
        server.process.wait(PATIENCE)  # Until then its port may still accept a connection.
        assert "cannot be reached" in refusal_of(client.call("one__work"))
        shop.host(server)
    assert value_of(client.call("one__work", do="count")) == 1
    assert [call["arguments"]["do"] for call in server.got("tools/call")] == ["die", "count"]


@pytest.mark.parametrize("http", [None, 404, 400], ids=["died-idle", "forgot-404", "forgot-400"])
@pytest.mark.slow(but="died-idle")
def test_one_reconnect_serves_all_waiting_calls_and_the_same_tools_make_no_news(shop, http):
    server = shop.server(tools=["work", "rest"], http=bool(http), lost_status=http)
    client = shop.connect()
    before = json.dumps(client.tools())
    server.change(tools=server.spec["tools"][::-1])
    if http:
        httpx.get(f"{server.url}/forget", trust_env=False)
    else:
        psutil.Process(server.pids()[0]).kill()
        until(lambda: not is_running(server.pids()[0]))
    calls = [client.start_call("one__work", do="count") for _ in range(20)]
    assert sorted(value_of(client.finish(call)) for call in calls) == list(range(1, 21))
    assert len(server.got("initialize")) == 2
    assert json.dumps(client.tools()) == before
    assert not client.notifications


@pytest.mark.slow
def test_hits_say_that_their_server_could_not_start_in_an_earlier_run(shop):
    server = shop.server()
    shop.run("index")
    server.change(at_start="exit")
    shop.run("index", status=1)
    client = shop.connect()
    assert "could not start" in client.search("one__work")["note"]
    server.change(at_start=None)
    client.call("one__work")
    client.close()
    assert "note" not in shop.connect().search("one__work")


@pytest.mark.slow
def test_a_crash_loop_backs_off_and_calls_fail_fast_with_the_reason(shop):
    server = shop.server()
    shop.run("index")
    server.change(at_start="exit")
    client = shop.connect("--mode", "true")
    refusals = [refusal_of(client.call("one__work")) for _ in range(100)]
    assert all("no licence key" in refusal for refusal in refusals)
    assert any("will be tried again in" in refusal for refusal in refusals)
    assert len(server.pids()) < 12
    assert "could not start" in client.search("one__work")["note"]
    server.change(at_start=None)
    until(lambda: not client.call("one__work").get("isError"), "the recovery")
    assert "note" not in client.search("one__work")


@pytest.mark.parametrize(
    ("entry", "cause"), [({"stallSeconds": 0.5}, "stallSeconds"), ({"timeout": 500}, "0.5 s")]
)
@pytest.mark.slow(but="entry0-stallSeconds")
def test_a_call_that_hangs_times_out_and_the_server_is_told(shop, entry, cause):
    server = shop.server(entry=entry)
    refusal = refusal_of(shop.connect().call("one__work", do="hold"))
    assert "timed out" in refusal and cause in refusal
    server.wait_for("notifications/cancelled")


@pytest.mark.slow
def test_a_long_call_with_progress_does_not_time_out_even_if_nobody_watches(shop):
    shop.server(entry={"stallSeconds": 2})
    client = shop.connect()
    assert value_of(client.call("one__work", do="progress", steps=25, pause=0.2)) == "done"
    assert not client.heard("progress")


@pytest.mark.slow
def test_500_calls_to_a_slow_server_meet_a_bounded_queue_while_all_else_goes_on(shop):
    slow = shop.server("slow")
    shop.server("quick")
    client, gate = shop.connect(), shop.folder / "gate"
    calls = [client.start_call("slow__work", do="hold", until=str(gate)) for _ in range(500)]
    assert all("is busy" in refusal_of(client.finish(call)) for call in calls[320:])
    slow.wait_for("tools/call", 64)
    assert value_of(client.call("quick__work", do="count")) == 1
    assert client.found("quick work")
    assert len(slow.got("tools/call")) == 64
    gate.touch()
    assert {value_of(client.finish(call)) for call in calls[:320]} == set(slow.pids())


@pytest.mark.parametrize("http", [False, True])
@pytest.mark.slow
def test_a_200_mb_answer_is_refused_and_the_server_keeps_its_state(shop, http):
    shop.server(http=http)
    client = shop.connect()
    client.call("one__work", do="count")
    huge = {"start": '{"content":[],"x":"', "middle": "x" * 1000, "times": 200_000, "end": '"}'}
    assert "limit of 64 MiB" in refusal_of(client.call("one__work", do="raw", **huge))
    assert value_of(client.call("one__work", do="count")) == 2


def test_a_200_mb_request_is_refused(shop):
    shop.server()
    client = shop.connect()
    client.write(
        b'{"jsonrpc":"2.0","id":"big","method":"ping","params":{"x":"'
        + b"x" * 200_000_000
        + b'"}}\n'
    )
    assert client.request("ping") == {}
    (answer,) = client.strays
    assert answer["id"] == "big" and "limit of 64 MiB" in answer["error"]["message"]


@pytest.mark.slow
def test_a_million_tools_are_refused(shop):
    shop.server("good")
    shop.server("vast", raw_tools=json.dumps([{"name": f"t{n}"} for n in range(1_000_000)]))
    assert "limit of 50,000 tools" in shop.run("index", status=1).stderr
    assert list(shop.connect().tools()) == ["good__work"]


def test_a_schema_10000_deep_costs_only_its_own_tool(shop):
    schema = '{"properties":{"a":' * 10_000 + "{}" + "}}" * 10_000
    shop.server(raw_tools=f'[{{"name":"deep","inputSchema":{schema}}},{json.dumps(tool("work"))}]')
    client = shop.connect()
    assert list(client.tools()) == ["one__work"]
    assert "limit of 100 levels" in shop.run("status").stdout
    deep = {"start": '{"content":', "middle": "[", "closing": "]", "times": 10_000, "end": "}"}
    assert "limit of 200 levels" in refusal_of(client.call("one__work", do="raw", **deep))


def test_while_tools_change_each_answer_is_from_one_snapshot_and_the_index_follows(shop):
    def generation(number):
        return [tool("work"), *(tool(f"g{number}_{n}", f"Weigh parcel {n}.") for n in range(6))]

    server = shop.server(tools=generation(0))
    shop.save(learn=False)  # Or the calls below would teach that `work` weighs parcels.
    client = shop.connect("--mode", "true")

    def churn():
        for number in range(1, 16):
            server.change(tools=generation(number))
            client.call("one__work", do="announce")
            until(lambda number=number: f"g{number}_0" in str(client.tools()))

    changing = threading.Thread(target=churn)
    changing.start()
    while changing.is_alive():
        names = client.found("weigh a parcel", limit=5)
        assert len(names) == 5
        assert len({name.split("_")[2] for name in names}) == 1
    assert all(name.startswith("one__g15_") for name in client.found("weigh a parcel", limit=5))


@pytest.mark.slow
def test_a_header_token_that_gets_401_is_named_by_its_variable(shop):
    shop.env["SERVICE_TOKEN"] = "first-token"
    server = shop.server(
        http=True,
        token="first-token",
        entry={"headers": {"Authorization": "Bearer ${SERVICE_TOKEN}"}},
    )
    client = shop.connect()
    server.change(token="second-token")
    for said in (refusal_of(client.call("one__work")), shop.run("status").stdout):
        assert "401" in said and "SERVICE_TOKEN" in said
        assert "first-token" not in said


def test_a_server_that_dies_between_two_rounds_is_not_sent_the_call_again(shop):
    server = shop.server(eras=["modern"])

    def answer(method, params):
        psutil.Process(server.pids()[0]).kill()
        until(lambda: not is_running(server.pids()[0]))
        return {"roots": []}

    result = shop.connect(answer=answer).call("one__work", do="ask", method="roots/list", params={})
    assert "outcome is unknown" in refusal_of(result)
    assert len(server.got("tools/call")) == 1


@pytest.mark.slow
def test_a_cancelled_call_to_a_legacy_http_server_gives_its_socket_back(shop):
    server = shop.server(http=True, entry={"timeout": 200})
    refusal_of(shop.connect().call("one__work", do="hold"))
    server.wait_for("closed")


@pytest.mark.parametrize("status", [403, 500, 502])
@pytest.mark.slow(but="403")
def test_a_legacy_http_server_may_answer_the_probe_with_any_status(shop, status):
    shop.server(http=True, probe_status=status)
    assert list(shop.connect(modern=True).tools()) == ["one__work"]
