import json
import re

import pytest

from tests.harness.clients import refusal_of, text_of, value_of
from tests.harness.workshop import tool

IMAGE = {"type": "image", "data": "A" * 100_000, "mimeType": "image/png"}


def returned(client, *blocks, **fields):
    content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    return client.call("one__work", do="return", result={"content": content, **fields})


def next_page(result):
    found = re.search(r'\{"handle".*?\}', result["content"][-1]["text"])
    return found and json.loads(found[0])


def read_whole(client, result, limit):
    parts = [text_of(result)]
    while arguments := next_page(result):
        result = client.call("read_result", **arguments)
        assert sum(len(block["text"].encode()) for block in result["content"]) <= limit * 4
        parts.append(text_of(result))
    return "".join(parts)


@pytest.fixture
def client(shop):
    shop.server(tools=[tool("work", outputSchema={"type": "object", "required": ["rows"]})])
    shop.save(mode=True, maxResultTokens=10_000)
    return shop.connect()


def test_a_5_mb_result_is_read_back_whole_page_by_page(client):
    text = "".join(f"line {n}: é€😀\n" for n in range(240_000))
    assert len(text.encode()) > 5_000_000
    result = returned(client, text, IMAGE)
    assert result["content"][1] == IMAGE
    assert len(text_of(result).encode()) < 40_000
    assert read_whole(client, result, 10_000) == text

    found = value_of(
        client.call("read_result", handle=next_page(result)["handle"], query="LINE 200000: É")
    )
    (match,) = found["matches"]
    assert "line 200000: é€😀" in match["text"]
    assert text.encode()[match["offset"] :].startswith(match["text"].encode())


@pytest.mark.parametrize("mirrored", [True, False])
def test_structured_content_is_cut_too_and_nothing_of_it_is_lost(client, mirrored):
    rows = {"rows": list(range(30_000))}
    result = returned(
        client, json.dumps(rows) if mirrored else "A summary.", structuredContent=rows
    )
    assert result["structuredContent"]["handle"] == next_page(result)["handle"]
    assert len(json.dumps(result)) <= 41_000
    assert json.loads(read_whole(client, result, 10_000).removeprefix("A summary.\n")) == rows


def test_a_result_at_the_limit_is_unchanged_whatever_its_images_weigh(client):
    assert returned(client, "x" * 40_000, IMAGE)["content"] == [
        {"type": "text", "text": "x" * 40_000},
        IMAGE,
    ]
    assert next_page(returned(client, "x" * 40_001))


def test_the_reader_is_deferred_and_under_the_threshold_it_is_listed(shop, client):
    assert list(client.tools()) == ["search_tools", "call_tool"]
    assert client.found("read the rest of a result that was cut")[0] == "read_result"
    upfront = shop.connect("--mode", "auto").tools()
    assert list(upfront) == ["one__work", "read_result"]
    assert "outputSchema" not in upfront["one__work"]


def test_a_handle_is_of_no_use_to_a_profile_that_may_not_run_its_tool(shop, client):
    arguments = next_page(returned(client, "x" * 50_000))
    shop.save(profiles={"none": {"denyTools": ["work"]}})
    assert "no result" in refusal_of(
        shop.connect("--profile", "none").call("read_result", **arguments)
    )
    assert "no result" in refusal_of(client.call("read_result", handle="unknown"))
    assert '"offset"' in refusal_of(client.call("read_result", handle="unknown", offset=-1))
