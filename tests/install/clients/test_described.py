"""What the clients that are given as data have besides entries: files, limits and the way back."""

import pytest

from tests.install.clients.test_translation import HTTP, URL
from tests.install.home import reasons
from tests.install.move.test_round_trip import edit
from toolsearch.config.edit.document import Document
from toolsearch.config.environment import Environment
from toolsearch.config.load import load_config
from toolsearch.deferral.client_limits import for_call_tools, limits_of
from toolsearch.deferral.view import ViewKey
from toolsearch.install.clients import CLIENTS


def test_every_client_that_install_knows_has_limits():
    tools = {name: limits_of(name).tools for name in CLIENTS}
    assert {name: limit for name, limit in tools.items() if limit} == {
        "vscode": 128,
        "windsurf": 100,
        "antigravity": 100,
    }


def test_cline_gets_pages_that_it_keeps_whole_also_without_the_option():
    for limits in (limits_of("cline"), ViewKey().for_client("@cline/core", {}).limits):
        limit = for_call_tools(limits, {}, {})
        assert (limit.whole, limit.page, limit.as_json) == (7500, 7500, True)


@pytest.mark.parametrize(
    ("client", "expected"),
    [
        ("copilot", {"type": "stdio", "timeout": 900_000, "deferTools": "never"}),
        ("qwen", {"timeout": 900_000, "alwaysLoadTools": True}),
        ("cline", {"type": "stdio", "timeout": 900}),
        ("zed", {"timeout": 900}),
        ("windsurf", {}),
    ],
)
def test_the_proxy_s_entry_waits_for_the_slowest_server_and_is_not_deferred(client, expected):
    entry = {"command": "toolsearch", "args": ["serve"]}
    native = CLIENTS[client].registration(entry, deferring=True, longest_ms=900_000)
    assert native == entry | expected


def test_copilot_s_reads_stay_unasked_and_its_own_token_stays_hidden(home):
    home.give(
        "copilot", {"a": {"command": "a"}, "b": {"command": "b", "args": ["${GITHUB_TOKEN}"]}}
    )
    home.install("copilot")
    variables = {"GITHUB_TOKEN": "t", "OPENAI_API_KEY": "k", "OTHER": "o"}
    environment = Environment(variables=variables)
    a, b = load_config([home.config], client="copilot", environment=environment).servers.values()
    assert (a.trust_read_only, [*filter(a.inherits, variables)]) == (("*",), ["OTHER"])
    assert b.args == ("t",)
    assert home.servers("copilot")["toolsearch"]["env"]["GITHUB_TOKEN"] == "${GITHUB_TOKEN}"


@pytest.mark.parametrize(
    ("client", "native", "change", "expected"),
    [
        ("zed", {"command": "c"}, {"disabled": True}, {"command": "c", "enabled": False}),
        ("zed", {"command": {"path": "c"}}, {"command": "d"}, {"command": {"path": "d"}}),
        ("qwen", {"url": URL}, {"type": "http"}, {"httpUrl": URL}),
        ("cline", {"url": URL, "timeout": 5}, {"timeout": 9000}, {"url": URL, "timeout": 9}),
        (
            "cline",
            {"transport": {"type": "sse", "url": URL}},
            {"type": "http"},
            {"transport": {"type": "streamableHttp", "url": URL}},
        ),
        ("copilot", {**HTTP, "tools": ["*"]}, {"allowTools": ["a"]}, {**HTTP, "tools": ["a"]}),
        ("windsurf", {"url": URL}, {"denyTools": ["a"]}, {"url": URL, "disabledTools": ["a"]}),
    ],
)
def test_an_edit_goes_back_in_the_form_that_the_entry_had(home, client, native, change, expected):
    home.give(client, {"s": native})
    home.install(client)
    for key, value in change.items():
        edit(home.config, ("mcpServers", "s", key), value)
    assert home.uninstall(client).notes == ()
    assert home.servers(client) == {"s": expected}


def test_no_tools_does_not_go_back_as_a_list_that_means_all(home):
    home.give("antigravity", {"s": {"command": "c", "enabledTools": ["a"]}})
    home.install("antigravity")
    edit(home.config, ("mcpServers", "s", "allowTools"), [])
    assert "cannot take its allowTools" in home.uninstall("antigravity").notes[0]
    assert home.servers("antigravity")["s"]["enabledTools"] == ["a"]


def test_copilot_s_project_file_may_have_no_key_around_its_servers(home):
    path = home.write(home.project / ".github/mcp.json", {"s": {"command": "c"}})
    before = home.files()
    assert reasons(home.install("copilot")) == {}
    assert list(Document.read(path).data) == ["toolsearch"]
    home.uninstall("copilot")
    assert home.files() == before


def test_of_cline_s_two_files_install_takes_the_one_that_has_servers(home):
    name = "settings/cline_mcp_settings.json"
    home.write(f".cline/data/{name}", {"mcpServers": {}})
    folder = home.places.app_data / "Code/User/globalStorage/saoudrizwan.claude-dev"
    path = home.write(folder / name, {"mcpServers": {"s": {"command": "c"}}})
    home.install("cline")
    assert list(Document.read(path).data["mcpServers"]) == ["toolsearch"]


def test_windsurf_s_two_files_get_one_proxy_where_both_editions_read_it(home):
    same = {"same": {"command": "c"}}
    old = home.write(".codeium/windsurf/mcp_config.json", {"mcpServers": {"a": HTTP, **same}})
    new = home.write(".config/devin/mcp_config.json", {"mcpServers": {"b": HTTP, **same}})
    before = home.files()
    assert "two entries" in reasons(home.install("windsurf"))["same"]
    left = [list(Document.read(path).data["mcpServers"]) for path in (old, new)]
    assert left == [["same", "toolsearch"], ["same"]]
    home.uninstall("windsurf")
    assert home.files() == before
