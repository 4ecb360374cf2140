"""A server gets the arguments that were written, and its caller the result that was sent."""

import json
import os
import subprocess
from decimal import Decimal

import pytest

from tests.harness.clients import RemoteError, value_of
from tests.harness.workshop import Workshop, tool
from toolsearch import Proxy

NUMBERS = '{"n":[1.123456789012345678,0.10,1E400,1e-07,12345678901234567890123.5]}'
SCREENSHOT = {
    "type": "object",
    "properties": {"type": {"default": "png"}, "page": {"type": "string"}},
    "required": ["type", "page"],
}
RAW_TEXT = "a\r\nb\rc\x1b[31m\x00\u2028é"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("arguments"))
    shop.one = shop.server(tools=["work", tool("shoot", schema=SCREENSHOT)], echoes=True)
    yield shop
    shop.close()


@pytest.fixture(scope="module")
def client(shop):
    return shop.connect("--mode", "true")


def test_a_required_argument_that_is_missing_is_the_servers_to_judge(client):
    assert value_of(client.call("one__shoot"))["arguments"] == {}


def test_if_the_server_refuses_such_a_call_the_schema_comes_with_its_error(client):
    refused = {"content": [{"type": "text", "text": "Bad call."}], "isError": True}
    own, advice = client.call("one__shoot", do="return", result=refused)["content"]
    assert own == refused["content"][0]
    assert '"page" is required. Its inputSchema' in advice["text"]
    assert '"type" is required' not in advice["text"]
    with pytest.raises(RemoteError, match=r'^Bad call\.\n.*"page" is required') as error:
        client.call("one__shoot", do="fail", error={"code": -32602, "message": "Bad call."})
    assert error.value.code == -32602


@pytest.mark.parametrize(
    "params",
    [
        f'{{"name":"one__work","arguments":{NUMBERS}}}',
        f'{{"name":"call_tool","arguments":{{"name":"one__work","arguments":{NUMBERS}}}}}',
        json.dumps({"name": "call_tool", "arguments": {"name": "one__work", "arguments": NUMBERS}}),
    ],
    ids=["direct", "call-tool", "as-a-string"],
)
def test_numbers_keep_their_digits_both_ways(shop, params):
    hello = '{"protocolVersion":"2025-11-25","capabilities":{}}'
    lines = [
        f'{{"jsonrpc":"2.0","id":{number},"method":"{method}","params":{given}}}\n'
        for number, (method, given) in enumerate([("initialize", hello), ("tools/call", params)])
    ]
    proxy = shop.start_proxy()
    for line in lines:
        proxy.stdin.write(line.encode())
        proxy.stdin.flush()
        while b'"id":' not in (answer := proxy.stdout.readline()):
            assert answer
    assert f'"arguments":{NUMBERS}'.encode() in answer


@pytest.mark.anyio
async def test_numbers_keep_their_digits_in_the_shell_and_in_python(shop):
    printed = shop.run("call", "one__work", NUMBERS, "--json").stdout
    assert NUMBERS in "".join(printed.split())
    async with Proxy.open(shop.config, index=shop.index, cwd=shop.folder) as proxy:
        first = await proxy.call("one__work", {"n": Decimal("1.123456789012345678")})
        again = await proxy.call("one__work", first["structuredContent"]["params"]["arguments"])
    number = again["structuredContent"]["params"]["arguments"]["n"]
    assert (repr(number), number) == ("1.123456789012345678", 1.123456789012345678)


@pytest.mark.anyio
async def test_python_gets_a_plain_float_wherever_that_has_the_value(shop):
    given = {"n": [Decimal("0.00001"), Decimal("1.50")]}
    async with Proxy.open(shop.config, index=shop.index, cwd=shop.folder) as proxy:
        result = await proxy.call("one__work", given)
    numbers = result["structuredContent"]["params"]["arguments"]["n"]
    assert [(type(number), number) for number in numbers] == [(float, 0.00001), (float, 1.5)]


@pytest.mark.posix
def test_a_result_is_escaped_on_a_terminal_and_not_in_a_file(shop):
    result = {"content": [{"type": "text", "text": RAW_TEXT}]}
    words = ["call", "one__work", json.dumps({"do": "return", "result": result})]
    to_file = shop.start(*words, stdout=subprocess.PIPE)
    assert to_file.stdout.read() == f"{RAW_TEXT}\n".encode()
    screen, terminal = os.openpty()
    assert shop.start(*words, stdout=terminal).wait(60) == 0
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"\\x1b[31m" in shown and b"\x1b" not in shown
