from tests.harness.workshop import Workshop, tool
from tests.install.inventories import sized_server


def test_install_says_how_many_tools_apps_keep_resident(home):
    shows = [tool(name, _meta={"ui": {"resourceUri": f"ui://{name}"}}) for name in "ab"]
    polls = tool("poll", _meta={"ui": {"visibility": ["app"]}})
    app = Workshop(home.root).server(tools=[*shows, polls, "plain"])
    home.give("claude-desktop", {"app": app.entry, "big": sized_server(home, "big", 100, 1000, "")})
    assert "Apps keep 2 more tools resident" in home.run("install", "claude-desktop", "--yes").out
