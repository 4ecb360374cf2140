"""A large result in the real Codex, which drops the middle of one, against a scripted model."""

import json
import re

import pytest

from tests.harness.workshop import Workshop, program_after
from tests.install.clients.test_real_clients import put_servers
from tests.install.real_clients import Session, codex
from tests.install.scripted_model import results

pytestmark = [pytest.mark.clients, pytest.mark.timeout(600)]

LINE = 'GET "/orders" 200\n'
HALF = 500_000 // len(LINE)
# The model's steps are written beforehand, so they must know the handle.
FIXED_HANDLE = """
import types, toolsearch.proxy.calls.paging as paging
paging.secrets = types.SimpleNamespace(token_hex=lambda _: "handle")
"""


@pytest.mark.parametrize("structured", [False, True], ids=["text", "structured"])
@pytest.mark.parametrize(("model", "page"), [("scripted", 9000), ("gpt-5.5", 30_000)])
def test_codex_reads_the_middle_of_a_1_mb_result(home, model, page, structured):
    session, shop = Session(codex(model), home), Workshop(home.root)
    shop.server()
    shop.save(mode=True)
    command, *arguments = program_after(FIXED_HANDLE)
    arguments += ["serve", "--config", str(shop.config), "--index", str(shop.index)]
    entry = {"command": command, "args": arguments}
    put_servers(home, "codex", {"toolsearch": entry}, required=True)
    written = json.dumps(LINE)[1:-1]
    start = '{"structuredContent":{"log":"' if structured else '{"content":[{"type":"text","text":"'
    end = '"},"content":[]}' if structured else '"}]}'
    log = {"start": start, "middle": written, "closing": "the second half...", "end": end}
    calls = [
        ("one__work", {"do": "raw", "times": HALF, **log}),
        ("read_result", {"handle": "handle", "query": "the second"}),
        ("read_result", {"handle": "handle", "offset": 495_000 if not structured else 580_000}),
    ]
    call_tool = {"name": "call_tool", "namespace": "mcp__toolsearch"}
    steps = [[call_tool, {"name": name, "arguments": given}] for name, given in calls]

    first, found, middle = seen = results(session.run({"steps": steps})[-1])

    assert not any("truncated" in text for text in seen)
    assert int(re.search(r"Bytes 0-\d+ of (\d+)", first)[1]) > 999_000
    assert "the second half" not in first
    assert "the second half" in found
    assert "GET" in middle.partition("the second half...the second half")[0][-40:]
    begin, stop = map(int, re.search(r"Bytes (\d+)-(\d+)", middle).groups())
    assert stop - begin > page
