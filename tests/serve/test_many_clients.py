"""`serve --http`: what is one client's never reaches another."""

import httpx
import pytest

from tests.harness.clients import value_of
from tests.harness.waiting import until
from tests.harness.workshop import tool

QUESTION = {"message": "?", "requestedSchema": {"type": "object", "properties": {}}}


def named(name):
    return lambda method, params: {"action": "accept", "content": {"name": name}}


def ask(client):
    return value_of(
        client.call("one__work", do="ask", method="elicitation/create", params=QUESTION)
    )


@pytest.mark.parametrize("http", [False, True], ids=["stdio-server", "http-server"])
@pytest.mark.slow(but="legacy-client-stdio-server")
def test_a_question_is_refused_where_its_owner_cannot_be_told(shop, modern, http):
    server = shop.server(http=http)
    proxy = shop.serve_http()
    busy, asker = (proxy.connect(modern=modern, answer=named(name)) for name in ("busy", "asker"))
    gate = shop.folder / "gate"
    held = busy.start_call("one__work", do="hold", until=str(gate))
    server.wait_for("tools/call")
    if http:  # The question comes on its own call's stream.
        assert ask(asker)["result"]["content"] == {"name": "asker"}
    else:
        assert "cannot tell which client" in ask(asker)["error"]["message"]
    gate.touch()
    busy.finish(held)
    assert ask(asker)["result"]["content"] == {"name": "asker"}
    assert not busy.questions


@pytest.mark.slow
def test_the_same_token_and_id_in_two_clients_do_not_cross(shop, modern):
    shop.server()
    proxy = shop.serve_http()
    clients = {steps: proxy.connect(modern=modern) for steps in (2, 5)}
    calls = {
        steps: client.start(
            "tools/call",
            name="one__work",
            arguments={"do": "progress", "steps": steps, "pause": 0.05},
            _meta={"progressToken": 1},
        )
        for steps, client in clients.items()
    }
    for steps, client in clients.items():
        client.finish(calls[steps])
        assert [told["total"] for told in client.heard("progress")] == [steps] * steps


@pytest.mark.slow
def test_loaded_tools_and_subscriptions_belong_to_one_session(shop):
    server = shop.server(resources=[{"uri": "a://b", "name": "b"}])
    shop.save(mode=True, load="list")
    proxy = shop.serve_http()
    active, other = proxy.connect(), proxy.connect()
    active.search("select:one__work")
    active.request("resources/subscribe", uri="a://b")
    other.call("one__work", do="update", uri="a://b")
    until(lambda: active.heard("resources/updated"))
    assert "one__work" in active.tools()
    assert "one__work" not in other.tools()
    assert not other.notifications
    active.http.delete(proxy.url)
    server.wait_for("resources/unsubscribe")


@pytest.mark.slow
def test_a_foreign_origin_or_host_is_refused(shop):
    shop.server()
    url = shop.serve_http().url
    body = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    with httpx.Client(trust_env=False) as http:
        assert (
            http.post(url, json=body, headers={"origin": "https://example.com"}).status_code == 403
        )
        assert http.post(url, json=body, headers={"host": "example.com"}).status_code == 421


@pytest.mark.slow
def test_without_authentication_it_refuses_to_bind_beyond_loopback(shop):
    shop.server()
    assert "loopback" in shop.run("serve", "--http", "0.0.0.0:0", status=2).stderr


@pytest.mark.slow
def test_a_url_that_leads_back_to_the_proxy_is_refused(shop):
    shop.server()
    proxy = shop.serve_http()
    client = proxy.connect(modern=True)
    shop.entries["mirror"] = {"url": proxy.url}
    shop.save()
    until(lambda: "leads back to this proxy" in client.search("anything").get("note", ""))
    assert list(client.tools()) == ["one__work"]


@pytest.mark.slow
def test_what_one_identitys_process_lists_is_its_own_unless_a_fresh_process_lists_it_too(shop):
    server = shop.server(resources=[])
    tokens = {name: f"the-token-of-{name}-0123456789" for name in ("first", "second")}
    shop.save(tokens={name: {"token": token} for name, token in tokens.items()})
    proxy = shop.serve_http()
    first, second = (
        proxy.connect(headers={"authorization": f"Bearer {t}"}) for t in tokens.values()
    )

    def uris(client):
        return [resource["uri"] for resource in client.request("resources/list")["resources"]]

    first.call("one__work", do="note", uri="notes://private")
    first.wait_to_hear("resources/list_changed")
    assert (uris(first), uris(second)) == (["notes://private"], [])

    server.change(tools=[tool("work"), tool("upgraded")])
    first.call("one__work", do="announce")
    for client in (first, second):
        until(lambda client=client: "one__upgraded" in client.found("upgraded"), "the new tool")
    second.call("one__work")
    assert (uris(first), uris(second)) == (["notes://private"], [])
    assert not second.heard("resources/list_changed")
    assert not any(b"notes://private" in path.read_bytes() for path in shop.index.iterdir())


@pytest.mark.slow
def test_a_request_for_roots_that_is_left_unanswered_does_not_hold_up_later_calls(shop):
    shop.server(entry={"timeout": 1500})
    service = shop.serve_http()
    gone = service.connect(modern=True, capabilities={"roots": {}})
    asked = gone.call("one__work", do="ask", method="roots/list", params={})
    assert asked["resultType"] == "input_required"
    other = service.connect()
    until(lambda: not other.call("one__work").get("isError"), "a call within its timeout", 20)
