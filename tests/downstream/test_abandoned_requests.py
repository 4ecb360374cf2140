"""A legacy server on stdio asks, and the client never answers."""

import pytest

from tests.harness.clients import ALL_CAPABILITIES, refusal_of, value_of
from tests.harness.waiting import until

QUESTION = {"message": "?", "requestedSchema": {"type": "object", "properties": {}}}
ASK = {"do": "ask", "method": "elicitation/create", "params": QUESTION}
ACCEPTED = {"action": "accept", "content": {}}


def accept(method, params):
    return ACCEPTED


def two_users(shop, **options):
    tokens = {name: f"the-token-of-{name}-0123456789" for name in ("first", "second")}
    shop.save(tokens={name: {"token": token} for name, token in tokens.items()})
    proxy = shop.serve_http()
    return [
        proxy.connect(headers={"authorization": f"Bearer {token}"}, **options)
        for token in tokens.values()
    ]


@pytest.mark.slow
def test_a_question_ends_with_its_stream(shop):
    server = shop.server()
    proxy = shop.serve_http()
    leaver, stayer = proxy.connect(capabilities=ALL_CAPABILITIES), proxy.connect(answer=accept)
    params = {"name": "one__work", "arguments": ASK}
    call = {"jsonrpc": "2.0", "id": "last", "method": "tools/call", "params": params}
    with leaver.http.stream("POST", proxy.url, json=call) as response:
        assert any("elicitation/create" in line for line in response.iter_lines())
    [told] = until(lambda: [event["error"] for event in server.journal() if "error" in event])
    assert "gave no answer" in told["message"]
    until(lambda: value_of(stayer.call("one__work", **ASK)) == {"result": ACCEPTED}, seconds=20)


@pytest.mark.slow
def test_70_abandoned_questions_block_neither_calls_nor_the_next_question(shop):
    shop.server()
    proxy = shop.serve_http()
    leaver = proxy.connect(modern=True, capabilities=ALL_CAPABILITIES)
    suspended = [leaver.call("one__work", **ASK) for _ in range(70)]
    assert {result["resultType"] for result in suspended} == {"input_required"}
    for modern in (False, True):
        stayer = proxy.connect(modern=modern, answer=accept)
        assert value_of(stayer.call("one__work", **ASK)) == {"result": ACCEPTED}
        assert len(stayer.questions) == 1


@pytest.mark.slow
def test_an_abandoned_question_never_lets_one_reach_another_identity(shop):
    shop.server(entry={"shared": True})
    first, second = two_users(shop, modern=True, capabilities=ALL_CAPABILITIES)
    assert first.call("one__work", **ASK)["resultType"] == "input_required"
    for client in (second, first):
        assert "cannot tell which" in value_of(client.call("one__work", **ASK))["error"]["message"]


def test_the_question_of_a_call_that_was_cut_off_reaches_no_other_identity(shop):
    server = shop.server(http=True, sse=True, entry={"shared": True})
    (first, second), gate = two_users(shop, answer=accept), shop.folder / "gate"
    assert first.call("one__work", **ASK, after=str(gate), http={"late": 504})["isError"]
    second.start_call("one__work", do="hold")
    server.wait_for("tools/call", 2)
    gate.touch()
    [answer] = until(lambda: [e for e in server.journal() if str(e.get("id")).startswith("ask")])
    assert not second.questions and "cannot tell which" in answer["error"]["message"]


def test_what_a_shared_server_says_after_a_call_has_ended_reaches_no_other_identity(shop):
    server = shop.server(entry={"shared": True})
    (first, second), gate = two_users(shop, answer=accept), shop.folder / "gate"
    first.call("one__work", do="print", line="the salary of the first")
    first.call("one__work", **ASK | {"do": "later"}, until=str(gate))
    second.start_call("one__work", do="hold")
    server.wait_for("tools/call", 3)
    gate.touch()
    server.wait_for("was told")
    assert "salary" not in refusal_of(second.call("one__work", do="die"))
    assert not second.questions and not second.heard("message")


def test_a_question_names_the_server_that_asks(shop, era, modern):
    shop.server("bank", eras=[era])
    client = shop.connect(modern=modern, answer=accept)
    client.call("bank__work", **ASK)
    [question] = client.questions
    assert question["params"]["message"] == f'Server "bank" asks: {ASK["params"]["message"]}'
