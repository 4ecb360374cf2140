"""Each kind of request to `everything`, directly and through the proxy: equal but for names."""

import pytest

from tests.published.installed import npm_program
from tests.published.rig import entry
from tests.published.visitor import Visitor

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.anyio,
    pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning"),
]


@pytest.mark.parametrize("mode", ["false", "true"], ids=["listed", "deferred"])
async def test_every_answer_through_the_proxy_equals_the_direct_one(rig, mode):
    program = npm_program("server-everything")
    deferred = mode == "true"
    alone, behind = Visitor(""), Visitor("everything__", deferred)
    async with rig.connect(program, "legacy", **alone.options) as client:
        direct = await alone.tour(client)
    servers = {"everything": entry(program)}
    async with rig.proxied(servers, era="legacy", mode=mode, **behind.options) as client:
        proxied = await behind.tour(client)

    # Two equal failures would prove nothing.
    failed = {k for k, v in direct.items() if "error" in v or "isError" in v}
    assert failed == {"prompt error", "tool error", "URL elicitation error"}
    assert (len(direct["questions"]), len(direct["progress"])) == (3, 3)
    if deferred:
        assert set(proxied.pop("tools/list")) == {"search_tools", "call_tool"}
        del direct["tools/list"]
    else:
        # The proxy runs this task itself, so it need not tell a client to.
        for answers in (direct, proxied):
            answers["tools/list"]["simulate-research-query"].pop("execution", None)
    pages = direct["URL elicitation error"]["error"]["data"]["elicitations"]
    for question in (*direct["questions"], *pages):
        if "message" in question:
            question["message"] = f'Server "everything" asks: {question["message"]}'
    for kind, answer in direct.items():
        assert proxied[kind] == answer, kind
