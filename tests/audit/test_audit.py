"""`audit` against homes whose figures are known beforehand."""

from contextlib import closing

from tests.install.claude_home import EXTENSIONS, furnish
from tests.install.inventories import REPLAY, leaving_a_mark, sized_server
from toolsearch.store.opening import open_store


def rows(report, surface="MCP server"):
    return {item["name"]: item for item in report["items"] if item["surface"] == surface}


def test_every_figure_matches_the_home_that_was_worked_out_by_itself(home):
    furnish(home)
    before = home.files()
    report = home.run("audit", "--json").json
    found = [
        (i["surface"], i["name"], i["resident"] * 4, i["on_demand"] * 4) for i in report["items"]
    ]
    expected = [(e.surface, e.name, e.resident, e.on_demand) for e in EXTENSIONS]
    assert sorted(found) == sorted([*expected, ("hook", "PreToolUse Bash", 0, 0)])
    assert report["total"]["resident"] * 4 == sum(e.resident for e in EXTENSIONS)
    assert "not valid YAML" in rows(report, "skill")["broken"]["note"]
    assert home.files() == before


def test_the_table_has_all_six_surfaces_and_takes_a_name_as_text(home):
    home.write(".claude/agents/a.md", '---\nname: "[/red]\\e[2J"\ndescription: d\n---\n')
    out = home.run("audit").out
    for surface in ("skill", "command", "subagent", "hook", "CLAUDE.md", "MCP server"):
        assert f"{surface} (" in out
    assert "[/red]" in out
    assert "\x1b" not in out


def test_an_excluded_memory_file_costs_nothing_and_agents_md_stands_in(home):
    home.write(".claude/CLAUDE.md", "12345678")
    home.write(home.project / "AGENTS.md", "1234")
    home.write(".claude/settings.json", {"claudeMdExcludes": ["**/.claude/CLAUDE.md"]})
    found = rows(home.run("audit", "--json").json, "CLAUDE.md")
    assert {n: found[n]["resident"] for n in found} == {"~/.claude/CLAUDE.md": 0, "AGENTS.md": 1}


def test_servers_are_measured_live_upfront_and_deferred(home):
    furnish(home)
    [_, inventory] = sized_server(home, "plugin_on_p", 1, 50)["args"]
    home.write("on/replay.json", (home.root / inventory).read_bytes())
    plugin = {
        **sized_server(home, "x", 1, 50),
        "args": [str(REPLAY), "${CLAUDE_PLUGIN_ROOT}/replay.json"],
    }
    home.write("on/.mcp.json", {"p": plugin})
    servers = {
        "a": sized_server(home, "a", 5, 100, "i" * 40),
        "pinned": {**sized_server(home, "pinned", 2, 100), "alwaysLoad": True},
        "gone": {"command": "no-such-program"},
        "off": leaving_a_mark(home.root / "started"),
    }
    home.write(home.project / ".claude/settings.json", {"permissions": {"deny": ["mcp__a__t04"]}})
    projects = {home.project.as_posix(): {"disabledMcpServers": ["off"]}}
    home.give("claude-code", servers, projects=projects)
    found = rows(home.run("audit", "--json").json)
    names = 4 * len("mcp__a__t00\n") / 4
    keys = ("upfront", "deferred", "resident", "on_demand")
    assert [found["a"][key] for key in keys] == [410, names + 10, names + 10, 400]
    assert [found["pinned"][key] for key in keys] == [200, 200, 200, 0]
    assert found["plugin:on:p"]["on_demand"] == 50
    assert (found["gone"]["resident"], "no-such-program" in found["gone"]["note"]) == (None, True)
    assert (found["off"]["resident"], (home.root / "started").exists()) == (0, False)


def test_a_project_s_servers_start_only_with_consent(home):
    mark = home.root / "started"
    config = home.write(home.project / "c.json", {"mcpServers": {"s": leaving_a_mark(mark)}})
    proxy = {"command": "toolsearch", "args": ["serve", "--config", str(config)]}
    home.give("claude-code", {"theirs": leaving_a_mark(mark), "toolsearch": proxy}, project=True)
    found = rows(home.run("audit", "--json", answers="").json)
    assert ["consent" in row["note"] for row in found.values()] == [True, True]
    assert not mark.exists()
    home.run("audit", answers="y\n")
    assert mark.exists()


def test_it_names_servers_never_used_and_tools_worth_always_load(home):
    home.give(
        "claude-code", {name: sized_server(home, name, 15, 1000) for name in ("used", "idle")}
    )
    home.install("claude-code")
    assert "no calls yet" in home.run("audit").out
    store = open_store()
    with closing(store.database):
        store.add_usage({("used", "t01", ""): 40, ("used", "t02", ""): 9})
    report = home.run("audit", "--json").json
    assert report["usage"]["never_used"] == ["idle"]
    favourite = {"server": "used", "tool": "t01", "calls": 40, "tokens": 1000}
    assert report["usage"]["worth_always_load"] == [favourite]
    assert rows(report)["idle"]["on_demand"] == 15_000
    assert 0 < report["total"]["resident"] == rows(report)["toolsearch"]["resident"] < 1000
