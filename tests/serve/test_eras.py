"""Questions, progress, logs and cancellation, between every pairing of eras and transports."""

import pytest

from tests.harness.clients import META, RemoteError, refusal_of, value_of
from tests.harness.waiting import until
from tests.harness.workshop import tool

FORM = {"message": "Your name?", "requestedSchema": {"type": "object", "properties": {}}}
URL = {"mode": "url", "message": "Sign in", "url": "https://example.com/in"}
ANSWERS = {
    "elicitation/create": {"action": "accept", "content": {"name": "Ada"}},
    "sampling/createMessage": {"role": "assistant", "content": {"type": "text", "text": "hi"}},
    "roots/list": {"roots": [{"uri": "file:///project"}]},
}


def answer(method, params):
    return ANSWERS[method]


@pytest.fixture(params=["stdio-stdio", "stdio-http", "http-stdio", "http-http"])
def pair(request, shop, modern, era):
    """A client and a server, by the transports on either side of the proxy."""
    front, back = request.param.split("-")
    server = shop.server(eras=[era], http=back == "http", resources=[{"uri": "a://b", "name": "b"}])
    connect = shop.connect if front == "stdio" else shop.serve_http().connect
    return connect(modern=modern, answer=answer), server


@pytest.mark.slow
def test_questions_progress_logs_and_changes_cross_the_proxy(pair):
    client, server = pair
    for run in (client.call, client.direct):
        for method, params in [
            ("elicitation/create", FORM),
            ("elicitation/create", URL),
            ("sampling/createMessage", {"messages": [], "maxTokens": 5}),
            ("roots/list", {}),
        ]:
            got = value_of(run("one__work", do="ask", method=method, params=params))
            assert got == {"result": ANSWERS[method]}
            if "message" in params:
                params = {**params, "message": f'Server "one" asks: {params["message"]}'}
            assert client.questions[-1].get("params", {}).items() >= params.items()

        client.notifications.clear()
        run("one__work", {"progressToken": "mine"}, do="progress", steps=3)
        assert client.heard("progress") == [
            {"progressToken": "mine", "progress": step, "total": 3} for step in (1, 2, 3)
        ]
    # A question is asked once, and a legacy server's tool is not run again for its answer.
    assert len(client.questions) == 8
    assert len(server.got("tools/call")) == (10 if server.spec["eras"] == ["legacy"] else 18)

    if not client.modern:
        client.request("logging/setLevel", level="warning")
    client.call("one__work", {f"{META}logLevel": "warning"} if client.modern else None, do="log")
    assert client.heard("message") == [{"level": "error", "data": "a line at error"}]

    if client.modern:
        client.listen(toolsListChanged=True, resourceSubscriptions=["a://b"])
    else:
        client.request("resources/subscribe", uri="a://b")
    client.call("one__work", do="update", uri="a://b")
    assert client.wait_to_hear("resources/updated")[0]["uri"] == "a://b"

    server.change(tools=[tool("work"), tool("rest")])
    client.call("one__work", do="announce")
    client.wait_to_hear("tools/list_changed")
    assert list(client.tools()) == ["one__work", "one__rest"]


@pytest.mark.parametrize("http", [False, True])
@pytest.mark.slow
def test_a_cancelled_call_is_cancelled_at_the_server(shop, modern, era, http):
    server = shop.server(eras=[era], http=http)
    client = shop.connect(modern=modern)
    call = client.start_call("one__work", do="hold")
    server.wait_for("tools/call")
    client.cancel(call)
    server.wait_for("notifications/cancelled")
    assert value_of(client.call("one__work", do="count")) == 1
    assert not call.done()


@pytest.mark.slow
def test_a_modern_http_client_cancels_by_closing_its_response(shop, era):
    server = shop.server(eras=[era])
    client = shop.serve_http().connect(modern=True)
    client.http.timeout = 2
    client.start_call("one__work", do="hold")
    server.wait_for("tools/call")
    server.wait_for("notifications/cancelled")


@pytest.mark.slow
def test_a_legacy_http_client_cancels_by_notification(shop, era):
    server = shop.server(eras=[era])
    client = shop.serve_http().connect()
    call = client.start_call("one__work", do="hold")
    server.wait_for("tools/call")
    client.cancel(call)
    server.wait_for("notifications/cancelled")


@pytest.mark.slow(but="legacy-client-legacy-server")
def test_meta_goes_through_and_the_envelope_is_the_servers_own(shop, modern, era):
    shop.server(eras=[era])
    client = shop.connect(modern=modern, capabilities={"elicitation": {}, "tasks": {}})
    meta = value_of(client.call("one__work", {"traceparent": "00-ab"}, do="introspect"))["meta"]
    assert meta["traceparent"] == "00-ab"
    declared = {"elicitation": {}} if era == "modern" else None
    assert meta.get(f"{META}clientCapabilities") == declared


@pytest.mark.slow(but="legacy-client-legacy-server")
def test_results_carry_the_fields_of_the_clients_era(shop, modern, era):
    shop.server(eras=[era], tools=[tool("work", outputSchema={"type": "array"})], resources=[])
    client = shop.connect(modern=modern)
    result = client.call("one__work", do="return", result={"content": [], "structuredContent": [1]})
    assert result["structuredContent"] == ([1] if modern else {"result": [1]})
    assert ("resultType" in result) is modern
    assert ("outputSchema" in client.tools()["one__work"]) is modern
    assert ("ttlMs" in client.request("resources/read", uri="a://b")) is modern
    with pytest.raises(RemoteError) as error:
        client.request("resources/read", uri="a://missing")
    assert error.value.code == (-32602 if modern else -32002)


@pytest.mark.slow
def test_a_server_of_both_eras_is_spoken_to_in_the_clients(shop, modern):
    shop.server(eras=["legacy", "modern"])
    for connect in (shop.connect, shop.serve_http().connect):
        assert (
            value_of(connect(modern=modern).call("one__work", do="introspect"))["modern"] is modern
        )


@pytest.mark.parametrize("on_probe", ["ignore", "exit"])
@pytest.mark.slow(but="exit")
def test_a_legacy_server_that_takes_the_probe_badly_still_works_and_is_probed_once(shop, on_probe):
    server = shop.server(on_probe=on_probe)
    for _ in range(2):
        client = shop.connect(modern=True)
        assert value_of(client.call("one__work"))["tool"] == "work"
        client.close()
    assert len(server.got("server/discover")) == 1


def test_a_client_may_fall_back_to_initialize_after_its_probe(shop):
    shop.server()
    client = shop.connect(modern=True)
    client.modern = False
    assert "one__work" in client.open().tools()


def test_a_question_that_the_client_cannot_answer_is_refused_to_the_server(shop, modern):
    shop.server()
    client = shop.connect(modern=modern, capabilities={"elicitation": {}})
    got = value_of(client.call("one__work", do="ask", method="elicitation/create", params=URL))
    assert "does not support" in got["error"]["message"]


def test_the_url_error_of_a_legacy_server_becomes_a_question_for_a_modern_client(shop):
    shop.server()
    client = shop.connect(modern=True, answer=answer)
    question = {**URL, "elicitationId": "e1"}
    assert value_of(client.call("one__work", do="need_url", question=question)) == "signed in"
    assert [asked["params"] for asked in client.questions] == [
        {**URL, "message": 'Server "one" asks: Sign in'}
    ]


def test_a_legacy_client_hears_that_a_url_question_is_complete(shop):
    shop.server()
    client = shop.connect(answer=answer)
    question = {**URL, "elicitationId": "e1"}
    client.call("one__work", do="ask", method="elicitation/create", params=question)
    assert client.heard("elicitation/complete") == [{"elicitationId": "e1"}]


def test_a_suspended_call_resumes_once_and_only_with_its_own_state(shop):
    server = shop.server()
    client = shop.connect(modern=True, capabilities={"elicitation": {}})
    call = {
        "name": "one__work",
        "arguments": {"do": "ask", "method": "elicitation/create", "params": FORM},
    }
    suspended = client.request("tools/call", **call)
    unanswered = client.request("tools/call", **call, requestState=suspended["requestState"])
    assert unanswered["inputRequests"] == suspended["inputRequests"]

    responses = dict.fromkeys(suspended["inputRequests"], ANSWERS["elicitation/create"])
    state = unanswered["requestState"]
    for wrong in (suspended["requestState"], state + "x", "made-up"):
        with pytest.raises(RemoteError, match="requestState"):
            client.request("tools/call", **call, requestState=wrong, inputResponses=responses)
    done = client.request("tools/call", **call, requestState=state, inputResponses=responses)
    assert value_of(done)["result"]["content"] == {"name": "Ada"}
    assert len(server.got("tools/call")) == 1


@pytest.mark.slow(but="legacy-server")
def test_waiting_for_the_user_is_not_a_stall(shop, era):
    shop.server(eras=[era], entry={"stallSeconds": 1})
    timed_out = []

    def slow_answer(method, params):
        until(lambda: timed_out)
        return ANSWERS[method]

    client = shop.connect(answer=slow_answer)
    asking = client.start_call("one__work", do="ask", method="elicitation/create", params=FORM)
    until(lambda: client.questions)
    timed_out.append(refusal_of(client.call("one__work", do="hold")))
    assert value_of(client.finish(asking))["result"]["action"] == "accept"


@pytest.mark.slow
def test_marked_arguments_are_mirrored_into_the_servers_headers(shop, modern):
    region = {"type": "object", "properties": {"line": {"type": "string", "x-mcp-header": "Line"}}}
    invalid = {"type": "object", "properties": {"a": {"type": "object", "x-mcp-header": "A"}}}
    server = shop.server(
        tools=[tool("work", schema=region), tool("bad", schema=invalid)], eras=["modern"], http=True
    )
    client = shop.connect(modern=modern)
    assert list(client.tools()) == ["one__work"]
    client.call("one__work", do="print", line="Zürich")
    headers = server.journal()[-1]["headers"]
    assert (headers["mcp-name"], headers["mcp-param-line"]) == ("work", "=?base64?WsO8cmljaA==?=")


def test_only_what_is_bridged_is_advertised(shop, modern):
    shop.server()
    offered = shop.connect(modern=modern).opening["capabilities"]
    assert set(offered) == {"tools", "prompts", "resources", "completions", "logging"}


@pytest.mark.slow
def test_a_question_holds_the_stall_clock_of_every_call_that_it_may_belong_to(shop):
    server = shop.server(entry={"stallSeconds": 2})
    shop.server("clock")
    gate, answered = shop.folder / "gate", shop.folder / "answered"

    def slow_answer(method, params):
        client.call("clock__work", do="progress", steps=1, pause=3)
        return ANSWERS[method]

    client = shop.connect(answer=slow_answer)
    asking = client.start_call(
        "one__work", do="ask", method="roots/list", params={}, after=str(gate)
    )
    other = client.start_call("one__work", do="hold", until=str(answered))
    server.wait_for("tools/call", 2)
    gate.touch()
    assert value_of(client.finish(asking)) == {"result": ANSWERS["roots/list"]}
    answered.touch()
    value_of(client.finish(other))
