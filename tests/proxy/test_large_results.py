import json
import re

import pytest

from bench import paging
from tests.harness.clients import refusal_of, text_of, value_of
from tests.harness.workshop import program_after, tool
from toolsearch.deferral import pages
from toolsearch.protocol.unparsed import decode_answer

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


@pytest.mark.slow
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


LOG = "".join(f'{n} "GET /é"\n' for n in range(20_000))
CODEX = "codex-mcp-client"


@pytest.fixture
def plain(shop):
    """No limit is set."""
    roomy = tool("roomy", _meta={"anthropic/maxResultSizeChars": 200_000})
    shop.server(tools=[tool("work", outputSchema={"type": "object"}), roomy])
    shop.save(mode=True)
    return shop


def giving(text):
    return {"do": "return", "result": {"content": [{"type": "text", "text": text}]}}


def test_by_default_a_result_past_25000_tokens_is_paged_through_a_call_tool_alone(plain):
    client = plain.connect()
    assert text_of(returned(client, "x" * 100_000)) == "x" * 100_000
    assert next_page(returned(client, "x" * 100_001))
    first = returned(client, LOG)
    assert re.search(f"of {len(LOG.encode())}.*It has 20,000 lines", first["content"][-1]["text"])
    assert read_whole(client, first, 10_000) == LOG
    assert text_of(client.direct("one__work", **giving(LOG))) == LOG
    assert "read_result" not in json.dumps(client.tools())
    listed = plain.connect("--mode", "false").tools()
    assert (list(listed), "outputSchema" in listed["one__work"]) == (
        ["one__work", "one__roomy"],
        True,
    )


@pytest.mark.parametrize(
    ("route", "hints"),
    [
        ("call_read_only_tool", {"readOnlyHint": True}),
        ("call_destructive_tool", {"destructiveHint": True}),
    ],
)
@pytest.mark.slow(but="call_destructive_tool-hints1")
def test_the_other_call_tools_page_too_and_reading_on_needs_no_wider_approval(shop, route, hints):
    shop.server(tools=[tool("work", annotations=hints)], entry={"trustReadOnly": True})
    shop.save(mode=True)
    client = shop.connect()
    first = client.direct(route, name="one__work", arguments=giving(LOG))
    assert "(through call_read_only_tool)" in first["content"][-1]["text"]
    second = client.direct("call_read_only_tool", name="read_result", arguments=next_page(first))
    assert LOG.startswith(text_of(first) + text_of(second))


def test_a_tool_may_ask_for_more_characters(plain):
    client = plain.connect()
    assert text_of(client.call("one__roomy", **giving("é" * 200_000))) == "é" * 200_000
    assert next_page(client.call("one__roomy", **giving("x" * 200_001)))


def test_the_first_page_of_json_gives_its_shape(plain):
    rows = {"rows": [{"id": n, "tags": ["a"]} for n in range(9000)], "next": None}
    note = returned(plain.connect(), json.dumps(rows))["content"][-1]["text"]
    assert '{"rows": [{"id": number, "tags": [str]}, 9,000 items], "next": null}' in note


@pytest.mark.parametrize("http", [False, True], ids=["stdio", "http"])
@pytest.mark.slow(but="legacy-client-http")
def test_a_client_that_spills_to_a_file_gets_it_whole(plain, modern, http):
    connect = plain.serve_http().connect if http else plain.connect
    for name, is_whole in {"gemini-cli-mcp-client": True, "claude-code": True, "x": False}.items():
        assert (text_of(returned(connect(name=name, modern=modern), LOG)) == LOG) == is_whole


def test_the_client_can_be_named_and_a_setting_overrides_it(plain):
    assert text_of(returned(plain.connect("--client", "cursor"), LOG)) == LOG
    plain.save(maxResultTokens=1000)
    assert next_page(returned(plain.connect("--client", "cursor"), LOG))
    plain.entries["one"]["maxResultTokens"] = 0
    plain.save()
    assert text_of(returned(plain.connect("--client", "codex"), LOG)) == LOG


@pytest.mark.parametrize(("model", "kept"), [("gpt-5.5", 48_000), ("another", 12_000)])
def test_every_page_and_search_fits_what_codex_keeps(plain, model, kept):
    client, meta = plain.connect(name=CODEX), {"x-codex-turn-metadata": {"model": model}}

    def shown(name, **arguments):
        result = client.call(name, meta, **arguments)
        seen = result.get("structuredContent") or result["content"]
        assert len(json.dumps(seen, ensure_ascii=False).encode()) < kept - 100
        return result

    assert text_of(shown("one__roomy", **giving("x" * (kept - 1000)))) == "x" * (kept - 1000)
    assert next_page(shown("one__roomy", **giving('"' * (kept - 1000))))
    both = {**giving(LOG)["result"], "structuredContent": {"text": LOG}}
    result = shown("one__work", do="return", result=both)
    assert value_of(shown("read_result", **next_page(result), query="GET"))["nextOffset"]
    parts = [result["structuredContent"]["text"]]
    while arguments := next_page(result):
        parts.append(text_of(result := shown("read_result", **arguments)))
    assert "".join(parts) == LOG


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"structuredContent": {"text": LOG}},
        {"structuredContent": {"rows": [1.5, None]}, "_meta": {"a": 1}},
    ],
    ids=["text", "mirrored", "structured"],
)
def test_a_stored_result_is_restored_as_it_came(fields):
    file = {"type": "resource", "resource": {"uri": "file:///a", "text": "é\n"}}
    result = {"content": [*giving(LOG)["result"]["content"], IMAGE, file], **fields}
    assert pages.restored(*pages.ResultText(result).whole()) == result


def test_a_script_gets_all_of_a_paged_result(plain):
    plain.save(scripts=True)
    client, rows = plain.connect(), [{"id": n} for n in range(20_000)]
    first = returned(client, json.dumps(rows))
    (call,) = re.findall(r"await call_tool\(.*?\)", first["content"][-1]["text"])
    assert value_of(client.script(f"sum(row['id'] for row in {call})"))["result"] == 199_990_000
    handle = next_page(first)["handle"]
    assert "only in run_script" in refusal_of(client.call("read_result", handle=handle, whole=True))


def test_a_result_for_which_the_store_has_no_room_comes_whole_and_displaces_none(plain):
    plain.program = program_after(
        "import toolsearch.store.store as s; s.MAX_RESULT_BYTES = 400_000"
    )
    client = plain.connect()
    first = returned(client, LOG)
    assert text_of(returned(client, LOG)) == LOG
    assert read_whole(client, first, 10_000) == LOG


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["text", "field", "json", "structured"])
def test_a_result_too_large_to_be_parsed_arrives_on_every_route(plain, kind):
    plain.save(scripts=True)
    value = {"log": LOG * 12}
    text = {"text": value["log"], "field": value["log"], "json": json.dumps(value, indent=1)}
    result = giving(text.get(kind, "A summary."))["result"]
    result |= {} if kind == "text" else {"structuredContent": value}
    client = plain.connect()
    assert client.direct("one__work", do="return", result=result) == result
    first = client.call("one__work", do="return", result=result)
    handle, body = next_page(first)["handle"], text.get(kind) or f"A summary.\n{json.dumps(value)}"
    assert body.startswith(text_of(first))
    assert f"of {len(body.encode())}." in first["content"][-1]["text"]
    whole = f"r = await call_tool('read_result', {{'handle': {handle!r}, 'whole': True}})\n"
    count = "len(r if isinstance(r, str) else r['log'])"
    assert value_of(client.script(whole + count))["result"] == len(value["log"])


@pytest.mark.slow
@pytest.mark.linux
@pytest.mark.parametrize("kind", ["log with emoji", "structured rows"])
@pytest.mark.parametrize("transport", ["stdio", "event stream"])
def test_paging_50_mb_takes_under_three_times_that_in_memory(tmp_path, kind, transport):
    with paging.server_entry(transport) as server:
        assert paging.growth(kind, 50_000_000, tmp_path, server) < 150_000_000


@pytest.mark.slow
def test_a_remote_server_s_very_large_result_is_paged_or_comes_whole(shop):
    shop.server(http=True)
    shop.save(mode=False)
    client, text = shop.connect(), LOG * 15
    assert text_of(client.direct("one__work", **giving(text))) == text
    first = returned(client, text)
    assert text.startswith(text_of(first))
    assert f"of {len(text.encode())}." in first["content"][-1]["text"]


def test_a_script_gets_all_of_a_paged_error(plain):
    plain.save(scripts=True)
    client = plain.connect()
    first = returned(client, LOG, isError=True)
    assert first["isError"]
    (call,) = re.findall(r"await call_tool\(.*?\)", first["content"][-1]["text"])
    assert value_of(client.script(f"len({call})"))["result"] == len(LOG)


def test_the_shell_gets_it_whole_when_the_index_would_not_outlast_the_command(plain):
    plain.save(mode=False, maxResultTokens=100)
    call = ("call", "one__work", json.dumps(giving("x" * 5000)))
    assert "Result cut" in plain.run(*call).stdout
    plain.index = plain.config / "no folder can be made here"
    assert plain.run(*call).stdout.strip() == "x" * 5000


def test_only_text_that_is_paged_is_left_unparsed():
    file = {"uri": "file:///a", "text": LOG}
    blocks = [{"type": "note", "text": LOG * 15}, {"type": "text", "text": "", "resource": file}]
    answer = {"id": 1, "result": {"content": blocks}}
    assert decode_answer(json.dumps(answer).encode()) == (answer, True)
