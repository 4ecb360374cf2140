"""Edits to the config while serving."""

import pytest

from tests.harness.clients import StdioClient, refusal_of, value_of
from tests.harness.waiting import is_running, until


def seen_by(client, server):
    return value_of(client.call(f"{server}__work", do="introspect"))


def test_only_a_changed_server_restarts_and_only_after_its_calls(shop):
    changed, kept = shop.server("changed"), shop.server("kept", ["work", "drop"])
    removed = shop.server("removed")
    client, gate = shop.connect(), shop.folder / "gate"
    calls = [
        client.start_call(f"{n}__work", do="hold", until=str(gate)) for n in ("changed", "removed")
    ]
    changed.wait_for("tools/call")
    removed.wait_for("tools/call")

    shop.entries["changed"]["env"] = {"LEVEL": "2"}
    shop.entries["kept"]["denyTools"] = ["drop"]
    del shop.entries["removed"]
    shop.server("added")
    until(lambda: list(client.tools()) == ["added__work", "changed__work", "kept__work"])
    assert client.heard("tools/list_changed")
    later = client.start_call("changed__work", do="introspect")
    seen_by(client, "added")
    assert len(changed.pids()) == 1

    gate.touch()
    old = [changed.pids()[0], removed.pids()[0]]
    assert [value_of(client.finish(call)) for call in calls] == old
    assert value_of(client.finish(later))["env"]["LEVEL"] == "2"
    until(lambda: not any(map(is_running, old)), "the old processes to end")
    assert [seen_by(client, "kept")["pid"]] == kept.pids()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"mcpServers": {', "line 1"),
        ("", "empty"),
        ('{"mcpServers": {"one": {"command": "x", "denyTool": []}}}', "denyTools"),
        (None, "cannot be read"),
    ],
)
@pytest.mark.slow
def test_a_broken_edit_changes_nothing_and_the_next_good_one_applies(shop, text, cause):
    server = shop.server()
    client = shop.connect()
    shop.config.unlink() if text is None else shop.config.write_text(text)
    until(lambda: "was not applied" in client.process.log())
    assert cause in client.process.log()
    assert [seen_by(client, "one")["pid"]] == server.pids()
    assert not client.notifications
    shop.save(mode=True)
    client.wait_to_hear("tools/list_changed")
    assert "search_tools" in client.tools()


def test_a_token_changed_in_an_env_file_restarts_only_that_server(shop):
    secrets = shop.folder / "secrets.env"
    secrets.write_text("TOKEN=first-token\n")
    shop.server("one", entry={"envFile": "secrets.env"})
    other = shop.server("other")
    client = shop.connect()
    assert seen_by(client, "one")["env"]["TOKEN"] == "first-token"
    secrets.write_text("export TOKEN='second-token'\n")
    until(lambda: seen_by(client, "one")["env"]["TOKEN"] == "second-token")
    assert len(other.pids()) == 1
    assert not client.notifications


def test_a_profile_that_is_removed_leaves_its_client_with_nothing(shop):
    shop.server()
    shop.save(profiles={"narrow": {}})
    client = shop.connect("--profile", "narrow")
    shop.save(profiles={})
    until(lambda: not client.tools())
    assert "no tool" in refusal_of(client.call("one__work"))


def test_an_edit_made_before_the_client_speaks_is_in_its_opening(shop):
    shop.server(tools=["work", "drop"])
    client = StdioClient(shop.start_proxy())
    client.request("ping")
    shop.entries["one"]["denyTools"] = ["drop"]
    shop.save()
    assert list(client.open().tools()) == ["one__work"]
