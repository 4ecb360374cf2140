import pytest

from tests.harness.workshop import Workshop, tool

SEND = {"type": "object", "properties": {"dryRun": {}, "to": {}}, "required": ["to"]}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    """One proxy with scripts on, and its server, for the tests that change neither."""
    shop = Workshop(tmp_path_factory.mktemp("scripts"))
    widget = tool("widget", _meta={"ui": {"visibility": ["app"]}})
    tools = ["work", "wipe", widget, tool("send", schema=SEND)]
    server = shop.server(tools=tools, entry={"denyTools": ["wipe"], "maxResultTokens": 100})
    shop.save(scripts=True, mode=False)
    yield shop.connect(), server
    shop.close()


@pytest.fixture
def client(rig):
    return rig[0]


@pytest.fixture
def sent(rig):
    """The calls that the shared server has got since this test began."""
    before = len(rig[1].got("tools/call"))
    return lambda: rig[1].got("tools/call")[before:]
