"""A client that reads another's file does not lose its own restrictions in silence."""

import pytest

from tests.install.home import reasons
from toolsearch.install.rules.shared_files import lost_rules, other_readers

DB = {"db": {"command": "db-server"}}
DENY = {"deny": ["mcp__db__drop"]}


def readers(home, path):
    return [client.name for client in other_readers(path, home.places)]


def test_only_the_clients_on_this_machine_count_as_readers(home):
    project, users = home.project / ".mcp.json", home.table("claude-code").path
    assert readers(home, project) == []
    for client in ("qwen", "copilot", "kiro", "windsurf"):
        home.give(client, {})
    assert (readers(home, project), readers(home, users)) == (["copilot", "qwen"], [])
    home.write(".config/devin/config.json", {"read_config_from": {"cursor": False}})
    assert readers(home, users) == ["windsurf"]
    assert readers(home, home.table("cursor").path) == []


def test_a_reader_s_rule_holds_the_server_and_is_named_once_it_is_forced(home):
    home.give("claude-code", DB | {"git": {"command": "git-server"}}, project=True)
    home.give("qwen", {}, permissions=DENY)
    stays = reasons(home.install("claude-code"))
    assert list(stays) == ["db"]
    assert "Qwen Code reads this file too, and its deny rule mcp__db__drop" in stays["db"]
    assert lost_rules(home.places) == []
    home.install("claude-code", forced=frozenset(["db"]))
    [line] = lost_rules(home.places)
    assert "Qwen Code gets db through the proxy" in line
    assert line in home.install("qwen").notes


def test_a_switch_that_only_the_reader_honours_holds_the_server(home):
    home.give("claude-code", {"db": {**DB["db"], "disabled": True}}, project=True)
    home.give("copilot", {})
    assert 'honours its "disabled"' in reasons(home.install("claude-code"))["db"]


@pytest.mark.parametrize("own", [{"servers": {}, "permissions": DENY}, {"excludeTools": ["drop"]}])
def test_a_project_s_proxy_does_not_bring_a_reader_a_server_that_it_restricts(home, own):
    home.give("claude-code", DB)
    home.give("claude-code", {"git": {"command": "git-server"}}, project=True)
    home.give("qwen", **(own if "servers" in own else {"servers": {"db": DB["db"] | own}}))
    stays = reasons(home.install("claude-code"))
    assert list(stays) == ["git"]
    assert "Claude Code's db without its own limits" in stays["git"]


@pytest.mark.parametrize("order", [("copilot", "claude-code"), ("claude-code", "copilot")])
def test_one_client_s_proxy_never_hides_the_other_s_in_silence(home, order):
    home.give("copilot", DB)
    home.give("claude-code", {"git": {"command": "git-server"}}, project=True)
    assert reasons(home.install(order[0])) == {}
    [(name, reason)] = reasons(home.install(order[1])).items()
    assert "would hide" in reason
    home.install(order[1], forced=frozenset([name]))
    assert "in place of its own servers" in lost_rules(home.places)[0]


def test_the_user_s_server_stays_where_a_shared_file_hides_it_with_a_stricter_one(home):
    home.give("qwen", DB | {"git": {"command": "git-server"}})
    stricter = {"db": DB["db"] | {"excludeTools": ["drop"]}, "git": {"command": "other"}}
    home.give("claude-code", stricter, project=True)
    [(name, reason)] = reasons(home.install("qwen")).items()
    assert (name, ".mcp.json restricts it" in reason) == ("db", True)


def test_a_reader_of_the_user_s_file_keeps_its_rule_too(home):
    home.give("cursor", DB)
    home.write(".config/devin/config.json", {"permissions": DENY})
    assert "Windsurf reads this file too" in reasons(home.install("cursor"))["db"]
