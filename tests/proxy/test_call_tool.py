"""`call_tool`. The tests share one proxy."""

import pytest

from tests.harness.clients import RemoteError, refusal_of, value_of
from tests.harness.workshop import Workshop, tool

DEPLOY = {
    "type": "object",
    "properties": {
        "target": {"type": "string"},
        "dryRun": {"type": "boolean"},
        "steps": {"type": "array", "items": {"$ref": "#/$defs/Step"}},
    },
    "required": ["target"],
    "$defs": {"Step": {"properties": {"skipTests": {"type": "boolean"}}}},
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("call"))
    server = shop.server("ops", [tool("deploy", schema=DEPLOY), "status", "work"])
    shop.server("web", ["status"])
    yield shop.connect("--mode", "true"), server
    shop.close()


@pytest.fixture
def client(rig):
    return rig[0]


def test_a_deferred_tool_answers_to_every_form_of_its_name(client):
    results = [
        client.call("ops__deploy", target="x"),
        client.direct("deploy", target="x"),
        client.direct("ops__deploy", target="x"),
        client.direct("call_tool", name="ops__deploy", arguments='{"target": "x"}'),
    ]
    expected = {"server": "ops", "tool": "deploy", "arguments": {"target": "x"}}
    assert [value_of(result) for result in results] == [expected] * 4


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ({"name": "ops__deplyo"}, "Did you mean: ops__deploy"),
        ({"name": "mcp__ops__deploy"}, "Did you mean: ops__deploy"),
        ({"name": "status"}, "ops__status, web__status"),
        ({"name": "deploy"}, "only a tool's exact name, here ops__deploy"),
        ({"name": "ops__deploy", "arguments": {"target": "x", "dry_run": True}}, 'it is "dryRun"'),
        ({"name": "ops__deploy", "arguments": {"traget": "x"}}, 'it is "target"'),
        (
            {"name": "ops__deploy", "arguments": {"target": "x", "steps": [{"skip_tests": 1}]}},
            "steps.0.skipTests",
        ),
        (
            {"name": "ops__deploy", "arguments": {"target": "x"}, "dryRun": True},
            'inside "arguments"',
        ),
        ({"name": "ops__deploy", "arguments": "{target"}, "not valid JSON"),
        ({"name": "ops__deploy", "arguments": [1]}, "must be a JSON object"),
        ({"name": "call_tool"}, 'needs "name"'),
        ({}, 'needs "name"'),
    ],
)
def test_a_mistake_is_not_sent_on_and_can_be_put_right_in_one_step(rig, given, advice):
    client, server = rig
    before = len(server.got("tools/call"))
    assert advice in refusal_of(client.direct("call_tool", **given))
    assert len(server.got("tools/call")) == before


def test_an_undeclared_key_that_is_like_no_other_is_the_servers_business(client):
    assert (
        value_of(client.call("ops__deploy", target="x", colour="red"))["arguments"]["colour"]
        == "red"
    )


@pytest.mark.parametrize(
    "result",
    [
        {"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png", "new": 1}]},
        {"content": [{"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}]},
        {"content": [{"type": "resource_link", "uri": "a://b", "name": "b"}]},
        {"content": [{"type": "hologram"}], "_meta": {"k": None}, "unknown": [None]},
        {"content": [], "structuredContent": {"big": 2**70, "small": 1e-9, "text": "\u2028😀"}},
        {"content": [{"type": "text", "text": "no"}], "isError": True},
        {"content": [{"type": "text", "text": "é" * 2_500_000}]},
    ],
    ids=["image", "audio", "link", "unknown", "structured", "error", "5MB"],
)
def test_a_result_is_passed_on_unchanged(client, result):
    # Through a call tool, 5 MB would be paged.
    call = client.call if len(str(result)) < 1000 else client.direct
    assert call("ops__work", do="return", result=result) == result


def test_a_servers_own_error_is_passed_on_unchanged(client):
    with pytest.raises(RemoteError, match="quota") as error:
        client.call("ops__work", do="fail", error={"code": -31000, "message": "quota", "data": [1]})
    assert (error.value.code, error.value.data) == (-31000, [1])


def test_what_strict_parsers_refuse_is_mended(client):
    start = '{"content":[{"type":"text","text":"a\\ud800b"}],"structuredContent":{"n":NaN}}'
    result = client.call("ops__work", do="raw", start=start, middle="", times=0, end="")
    assert result == {
        "content": [{"type": "text", "text": "a\ufffdb"}],
        "structuredContent": {"n": None},
    }


def test_two_calls_reach_the_same_process(client):
    first = value_of(client.call("ops__work", do="count"))
    assert value_of(client.call("ops__work", do="count")) == first + 1


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (b"{nonsense", -32700),
        (b"7", -32600),
        (b'{"id":"x"}', -32600),
        (b'{"id":"y","method":"a/b"}', -32601),
    ],
)
def test_a_bad_message_gets_an_error_and_the_conversation_goes_on(client, line, code):
    client.write(line + b"\r\n")
    assert client.request("ping") == {}
    assert client.strays.pop()["error"]["code"] == code


def test_our_tools_answer_even_when_they_are_not_listed(shop):
    shop.server()
    client = shop.connect()
    assert list(client.tools()) == ["one__work"]
    assert value_of(client.call(client.found("work")[0]))["tool"] == "work"
