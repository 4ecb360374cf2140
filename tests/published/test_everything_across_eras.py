"""`everything` speaks only the legacy era. Through the proxy a modern client loses none of it."""

from contextlib import ExitStack

import anyio
import pytest

from tests.published.installed import npm_program
from tests.published.rig import entry, text_of
from tests.published.visitor import DOCUMENT, Visitor

pytestmark = [pytest.mark.heavy, pytest.mark.anyio]


@pytest.fixture
def visitor():
    return Visitor("")


@pytest.fixture
async def client(rig, visitor, request):
    transport = getattr(request, "param", "stdio")
    with ExitStack() as running:
        if transport == "stdio":
            server = entry(npm_program("server-everything"))
        else:
            server = {"url": running.enter_context(rig.remote_everything(transport))}
        servers = {"everything": {**server, "prefix": ""}}
        async with rig.proxied(servers, era="modern", **visitor.options) as connected:
            yield connected


@pytest.mark.parametrize("client", ["stdio", "streamableHttp", "sse"], indirect=True)
async def test_questions_progress_and_updates_reach_a_modern_client(client, visitor):
    async def call(name, **arguments):
        return text_of(await client.call_tool(name, arguments))

    assert "Hello." in await call("trigger-sampling-request", prompt="Say hello.")
    assert "a name" in await call("trigger-elicitation-request")
    assert "file:///project" in await call("get-roots-list")
    assert "completed" in await call("trigger-url-elicitation", url="https://example.com/consent")
    assert visitor.questions[-1]["url"] == "https://example.com/consent"
    assert "elicitationId" not in visitor.questions[-1]

    steps = []

    async def on_progress(done, total, message):
        steps.append((done, total))

    long = {"duration": 0.2, "steps": 2}
    await client.call_tool("trigger-long-running-operation", long, progress_callback=on_progress)
    assert steps == [(1, 2), (2, 2)]

    async with client.listen(resource_subscriptions=[DOCUMENT]) as updates:
        await call("toggle-subscriber-updates")
        with anyio.fail_after(60):
            assert (await anext(updates)).uri == DOCUMENT


async def test_a_question_survives_other_calls_in_parallel(client, visitor):
    async def call(name, arguments):
        text_of(await client.call_tool(name, arguments))

    # On stdio the question names no call, so it may be given to the one that is about to end.
    for _ in range(20):
        async with anyio.create_task_group() as calls:
            calls.start_soon(call, "trigger-elicitation-request", {})
            calls.start_soon(call, "echo", {"message": "quick"})
    assert len(visitor.questions) == 20


async def test_a_tool_that_runs_only_as_a_task_answers_a_plain_call(client):
    report = await client.call_tool("simulate-research-query", {"topic": "tides"})
    assert "Research Report: tides" in text_of(report)
