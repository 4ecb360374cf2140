"""The pipeline's two points of extension: built-in tools and recorders."""

import pytest

from tests.harness.clients import refusal_of, text_of, value_of
from toolsearch.config.load import load_config
from toolsearch.deferral.view import ViewKey
from toolsearch.proxy.calls.call import Builtin, text_result
from toolsearch.proxy.core import ProxyCore
from toolsearch.proxy.local_caller import LocalCaller
from toolsearch.proxy.session import Session

pytestmark = pytest.mark.anyio


async def test_one_entry_in_the_core_lists_routes_and_reserves_a_tool(shop):
    async def run(call):
        return text_result(f"Hello, {call.arguments['who']}.")

    definition = {"name": "greet", "inputSchema": {"type": "object"}}
    shop.server(tools=["greet"], entry={"prefix": ""})
    async with ProxyCore(load_config([shop.config]), shop.index) as core:
        core.builtins["greet"] = Builtin(name="greet", describe=lambda view: definition, run=run)
        await core.start({}, ViewKey())
        session = Session()
        ours, theirs = (tool["name"] for tool in session.list_tools(core.registry.view_of(session)))
        call, wrapped = (
            LocalCaller(core, session).call,
            {"name": "greet", "arguments": {"who": "you"}},
        )
        assert text_of(await call(ours, {"who": "you"})) == "Hello, you."
        assert text_of(await call("call_tool", wrapped)) == "Hello, you."
        assert "read-only" in refusal_of(await call("call_read_only_tool", wrapped))
        assert value_of(await call(theirs, {}))["tool"] == "greet"


async def test_a_recorder_that_fails_costs_neither_the_result_nor_other_recorders(shop):
    shop.server()
    async with ProxyCore(load_config([shop.config]), shop.index) as core:
        await core.start({}, ViewKey())
        records = []
        core.pipeline.recorders += [lambda record: 1 / 0, records.append]
        call = LocalCaller(core, Session()).call
        assert value_of(await call("one__work", {}))["tool"] == "work"
        await call("nothing", {})
    assert [(r.tool, r.outcome) for r in records] == [("one__work", "ok"), ("", "refused")]
