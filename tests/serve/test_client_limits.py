"""Clients that take few tools or short names, or that speak an old revision."""

import json

import pytest

from tests.harness.clients import refusal_of, value_of
from tests.harness.waiting import until
from tests.harness.workshop import tool

LINK = {"type": "resource_link", "uri": "a://b", "name": "notes", "description": "Today's."}
AUDIO = {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}
VSCODE = "Visual Studio Code"


@pytest.mark.slow
def test_more_tools_than_the_client_takes_are_deferred_however_small(shop, modern):
    shop.server(tools=[f"t{n}" for n in range(200)])
    service = shop.serve_http()
    for connect in (shop.connect, service.connect):
        assert len(connect(modern=modern).tools()) == 200
        client = connect(modern=modern, name=VSCODE)
        assert list(client.tools()) == ["search_tools", "call_tool"]
        assert client.found("select:one__t7") == ["one__t7"]


@pytest.mark.parametrize(
    ("limit", "mode", "listed"), [(200, "auto", 200), (199, "auto", 3), (1, "false", 200)]
)
@pytest.mark.slow(but="1-false-200")
def test_the_users_own_limit_counts_pinned_tools_and_holds_only_in_auto(shop, limit, mode, listed):
    shop.server(tools=[f"t{n}" for n in range(200)], entry={"alwaysLoad": ["t0"]})
    shop.save(maxUpfrontTools=limit, mode=mode)
    assert len(shop.connect("--client", "vscode").tools()) == listed
    if listed == 3:
        assert "200 tools are more than the limit of 199" in shop.run("status").stdout


def test_names_fit_in_64_after_a_clients_prefix_and_rules_on_the_released_ones_still_hold(shop):
    exact, long, denied, pinned = "e" * 43, "l" * 60, "d" * 60, "p" * 60
    # As the first release listed them.
    released = {
        exact: f"one__{exact}",
        long: "one__llllllllllllllllllllllllllllllllllll_a58706",
        denied: "one__dddddddddddddddddddddddddddddddddddd_db6ea2",
        pinned: "one__pppppppppppppppppppppppppppppppppppp_3e3733",
    }
    rules = {"denyTools": [released[denied]], "alwaysLoad": [released[pinned]]}
    shop.server(
        tools=[exact, long, denied, pinned], entry=rules | {"confirmTools": [released[pinned]]}
    )
    assert [len(f"mcp__toolsearch__{name}") for name in shop.connect().tools()] == [64] * 3
    client = shop.connect("--mode", "true")
    assert [name[:8] for name in client.tools()][2:] == ["one__ppp"]
    [listed] = client.found(f"select:{long}")
    assert value_of(client.direct(listed))["tool"] == long
    assert f"Did you mean: {listed}" in refusal_of(client.direct(released[long]))
    assert "There is no tool" in refusal_of(client.call(denied))
    assert "confirm" in refusal_of(client.direct(pinned))


def test_call_tool_says_that_its_arguments_may_be_a_string_and_takes_one(shop):
    shop.server()
    client = shop.connect("--mode", "true")
    described = client.tools()["call_tool"]["inputSchema"]["properties"]["arguments"]
    assert "JSON as a string" in described["description"]
    result = client.direct("call_tool", name="one__work", arguments='{"a": 1}')
    assert value_of(result)["arguments"] == {"a": 1}


def test_boolean_properties_become_objects_at_any_depth_and_other_booleans_stay(shop):
    def schema(yes, no):
        inner = {"properties": {"value": yes, "never": no}, "additionalProperties": False}
        return {
            "type": "object",
            "properties": {"a": yes, "b": {"anyOf": [{"items": inner}]}},
            "default": {"properties": {"a": True}},
        }

    broken = {"type": "object", "$ref": "#/gone"}
    shop.server(tools=[tool("work", schema=schema(True, False), outputSchema=broken)])
    assert shop.connect().tools()["one__work"] == tool(
        "one__work", "The work tool.", schema({}, {"not": {}})
    )
    assert "without its outputSchema" in shop.run("status").stdout


@pytest.mark.slow
def test_an_old_revision_gets_only_the_blocks_that_it_has(shop):
    shop.server(prompts=[{"name": "p"}], prompt_content=LINK)
    service = shop.serve_http()
    as_text = {"type": "text", "text": "Resource: a://b\nnotes\nToday's."}
    blob = {"uri": "toolsearch://audio", "mimeType": "audio/wav", "blob": "AAAA"}
    for version, blocks in {
        "2024-11-05": [as_text, {"type": "resource", "resource": blob}],
        "2025-03-26": [as_text, AUDIO],
        "2025-06-18": [LINK, AUDIO],
    }.items():
        client = service.connect(version=version)
        result = client.call("one__work", do="return", result={"content": [LINK, AUDIO]})
        assert result["content"] == blocks
        assert client.request("prompts/get", name="one__p")["messages"][0]["content"] == blocks[0]


@pytest.mark.slow
def test_a_batch_is_answered_in_the_revision_that_has_batches(shop):
    shop.server()
    service = shop.serve_http()
    told = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    ping = {"jsonrpc": "2.0", "id": "a", "method": "ping"}
    call = {**ping, "id": "b", "method": "tools/call", "params": {"name": "one__work"}}

    http = service.connect(version="2025-03-26").http
    lines = http.post(service.url, json=[ping, told, call]).text.splitlines()
    answers = {it["id"]: it for it in (json.loads(x[6:]) for x in lines if x.startswith("data: "))}
    assert (answers["a"]["result"], value_of(answers["b"]["result"])["tool"]) == ({}, "work")
    assert http.post(service.url, json=[told]).status_code == 202
    many = [{**ping, "id": n} for n in range(101)]
    for bad in ([], [ping, ping], [ping, 7], [{**ping, "method": "initialize"}], many):
        assert http.post(service.url, json=bad).status_code == 400
    refused = service.connect(version="2025-06-18").http.post(service.url, json=[ping])
    assert (refused.status_code, "has no batches" in refused.text) == (400, True)

    local = shop.connect(version="2025-03-26")
    local.send([ping, told, call])
    until(lambda: {answer["id"] for answer in local.strays if "result" in answer} == {"a", "b"})


def test_a_session_takes_only_what_its_transport_allows(shop):
    shop.server()
    service = shop.serve_http()
    http, ping = service.connect().http, {"jsonrpc": "2.0", "id": 9, "method": "ping"}
    assert http.post(service.url, json=ping, headers={"accept": "text/html"}).status_code == 406
    assert http.post(service.url, json={**ping, "id": None}).status_code == 400
    assert http.get(service.url).status_code == 409
    assert http.put(service.url).status_code == 405
    assert http.delete(service.url).status_code == 200
    assert http.post(service.url, json=ping).status_code == 404
