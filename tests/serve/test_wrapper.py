"""`toolsearch wrap` shows one server as that server would show itself."""

import subprocess
import sys

import pytest

from tests.harness.clients import StdioClient
from tests.harness.workshop import tool

NAMES = ("search_tools", "call_tool", "read_result", "rerank", "a.b", "a_b", "größe x", "n" * 200)
TOOLS = [
    *map(tool, NAMES),
    tool("for_an_app", _meta={"ui": {"visibility": ["app"]}}),
    tool("careful", _meta={"anthropic/requiresUserInteraction": True}),
]
INSTRUCTIONS = "  <Read> this.\n" * 3000


@pytest.fixture
def wrap(shop):
    def wrap(server, modern=False):
        entry = server.entry
        words = ["wrap", "--name", "one", "--index", str(shop.index), "--", entry["command"]]
        command = [sys.executable, "-m", "toolsearch", *words, *entry["args"]]
        process = shop.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        return StdioClient(process, modern=modern).open()

    return wrap


@pytest.mark.slow(but="legacy-client")
def test_every_name_and_the_instructions_are_the_server_s_own(shop, wrap, modern):
    offer = {"tools": TOOLS, "prompts": [{"name": "p.q"}], "instructions": INSTRUCTIONS}
    server = shop.server(**offer, eras=["legacy", "modern"])
    wrap(server, modern).close()
    starts = len(server.pids())
    client = wrap(server, modern)
    assert client.opening["instructions"] == INSTRUCTIONS
    assert client.request("tools/list")["tools"] == TOOLS
    assert client.request("prompts/list")["prompts"] == [{"name": "p.q"}]
    assert len(server.pids()) == starts
    for definition in TOOLS:
        assert not client.direct(definition["name"], name="a_b").get("isError")
    called = [call["name"] for call in server.got("tools/call")]
    assert called == [definition["name"] for definition in TOOLS]
