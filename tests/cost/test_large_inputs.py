"""A large call or result must not hold up the other requests."""

import json
import random
import string
import threading

import msgspec
import pytest

from tests.harness.clients import refusal_of, value_of
from tests.harness.steps import counted_calls
from tests.harness.workshop import tool
from toolsearch.catalog.schema.arguments import check
from toolsearch.config.load import load_config
from toolsearch.deferral import pages
from toolsearch.deferral.view import ViewKey
from toolsearch.protocol import messages
from toolsearch.proxy.calls.call import CallState, ToolCall
from toolsearch.proxy.calls.paging import page_result
from toolsearch.proxy.core import ProxyCore
from toolsearch.proxy.local_caller import LocalCaller
from toolsearch.proxy.session import Session

pytestmark = pytest.mark.anyio

ROWS = {"rows": [{"id": n, "city": f"Town number {n}"} for n in range(20_000)]}
ROWS_AS_TEXT = {"type": "text", "text": json.dumps(ROWS, indent=1)}
ONE_STEP = 100_000
"""Characters of JSON, which take a millisecond or two to parse."""


def words(count, seed):
    letters = random.Random(seed)
    return ["".join(letters.choices(string.ascii_lowercase, k=14)) for _ in range(count)]


def table_of(properties):
    row = {"type": "object", "properties": {name: {"type": "string"} for name in properties}}
    return {"type": "object", "properties": {"rows": {"items": row}, "dryRun": {}}}


@pytest.fixture
def json_steps(monkeypatch):
    """The length of each text that is parsed, or written by Python's own encoder, in one step.

    These hold the interpreter's lock throughout, so a thread does not help.
    """
    lengths = []

    def parsing(parse):
        return lambda text, **options: (lengths.append(len(text)), parse(text, **options))[1]

    def write(encoder, value, encode=json.JSONEncoder.encode):
        lengths.append(len(text := encode(encoder, value)))
        return text

    monkeypatch.setattr(json, "loads", parsing(json.loads))
    monkeypatch.setattr(msgspec.json, "decode", parsing(msgspec.json.decode))
    monkeypatch.setattr(messages, "_decode", parsing(messages._decode))
    monkeypatch.setattr(json.JSONEncoder, "encode", write)
    return lengths


@pytest.fixture
async def core(shop):
    shop.server(tools=[tool("work"), tool("ask")], entry={"confirmTools": ["ask"]}, resources=[])
    shop.save(maxResultTokens=1000, scripts=True)
    async with ProxyCore(load_config([shop.config]), shop.index) as core:
        await core.start({}, ViewKey())
        yield core


def answered(core, result):
    """A call whose result has just been read from its server."""
    session = Session()
    request = ToolCall("one__work", {}, LocalCaller(core, session))
    call = CallState(session, request, core.snapshot.view(ViewKey()), request.name)
    call.tool, call.result = core.snapshot.view(ViewKey()).tools[request.name], result
    return call


def test_20_rows_of_100_undeclared_keys_are_not_each_compared_with_every_declared_one(monkeypatch):
    rows = [dict.fromkeys(words(100, seed), "x") for seed in range(1, 21)]
    schema = table_of(words(300, seed=0))
    compared = []
    monkeypatch.setitem(check.__globals__, "closest", lambda key, *_: compared.append(key) or [])
    assert check("insert", schema, {"rows": rows}) is None
    assert 0 < len(compared) < len(rows[0])


def test_slips_are_still_caught_beside_rows_that_use_up_the_bounds():
    rows = [dict.fromkeys(words(100, seed), "x") for seed in range(1, 4)]
    schema = table_of([*words(300, seed=0), "firstName"])
    said = str(check("insert", schema, {"rows": [*rows, {"first_name": "x"}], "dryRum": True}))
    assert '"dryRum" is not an argument; it is "dryRun"' in said
    assert '"rows.3.first_name" is not an argument; it is "rows.3.firstName"' in said


@pytest.mark.parametrize(
    "result",
    [
        {"content": [ROWS_AS_TEXT], "structuredContent": ROWS},
        {"content": [], "structuredContent": ROWS},
        {"content": [ROWS_AS_TEXT]},
    ],
    ids=["both", "structured", "text"],
)
async def test_a_large_result_is_described_and_cut_in_small_steps(
    core, json_steps, result, monkeypatch
):
    call = answered(core, result)
    threads, whole = [], pages.ResultText.whole
    monkeypatch.setattr(
        pages.ResultText,
        "whole",
        lambda text: threads.append(threading.current_thread()) or whole(text),
    )
    await core.pipeline.shapes.note(call)
    await page_result(core.storage, call)
    assert max(json_steps, default=0) < ONE_STEP
    assert threads and threading.current_thread() not in threads

    hits = {call.tool: {}}
    await core.pipeline.shapes.add_to(hits, "")
    assert hits[call.tool]["returns"] == "{rows: [{id: int, city: str}]}"
    handle = call.result["content"][-1]["text"].split('"')[3]
    assert json.loads(core.storage.store.result(handle, "").body) == ROWS


async def test_a_confirmation_of_large_arguments_is_written_in_small_steps(core, json_steps):
    questions = []

    async def decline(question):
        questions.append(question["message"])
        return {"action": "decline"}

    assert "declined" in refusal_of(
        await LocalCaller(core, Session(), decline).call("one__ask", ROWS)
    )
    assert max(json_steps, default=0) < ONE_STEP
    assert '{"rows":[{"id":0,"city":"Town number 0"},' in questions[0]
    assert questions[0].endswith("\u2026")


async def test_other_requests_are_served_between_the_links_of_one_result(core):
    uris = [f"file:///{n}" for n in range(10_000)]
    result = {"content": [{"type": "resource_link", "uri": uri, "name": "x"} for uri in uris]}
    with counted_calls() as calls:
        if waiting := core.pipeline.links.rewrite_result(answered(core, result)):
            await waiting
    assert calls.longest < calls.total / 10
    assert core.pipeline.links.owners(core.snapshot.view(ViewKey()), "", uris[-1]) == [
        ("one", uris[-1])
    ]


async def test_a_stored_result_is_searched_in_steps_on_the_threads_for_searches(core, monkeypatch):
    call = answered(core, {"content": [ROWS_AS_TEXT]})
    await page_result(core.storage, call)
    seen = []

    def matches(*arguments, search=pages.matches):
        with counted_calls() as calls:
            found = search(*arguments)
        seen.append((threading.current_thread().name, calls.total))
        return found

    monkeypatch.setattr(pages, "matches", matches)
    arguments = {"handle": call.result["content"][-1]["text"].split('"')[3], "query": "R 19999"}
    found = value_of(await LocalCaller(core, Session()).call("read_result", arguments))
    assert "Town number 19999" in found["matches"][0]["text"]
    ((thread, steps),) = seen
    assert thread.startswith("search")
    assert steps > 10 * len(ROWS_AS_TEXT["text"]) / ONE_STEP
