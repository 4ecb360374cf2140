"""`pin`, `unpin`, `enable`, `disable` and `status SERVER`."""

import json

import pytest

from tests.harness.waiting import until
from tests.harness.workshop import tool, write_json
from toolsearch.catalog.blocks import Definitions
from toolsearch.catalog.catalog import build_catalog
from toolsearch.catalog.listing import Listing
from toolsearch.config.load import load_config
from toolsearch.config.setup import Setup
from toolsearch.errors import ToolsearchError
from toolsearch.proxy.switches import set_denied, set_enabled, set_pinned, set_server_pinned

ASKING = tool("put", _meta={"anthropic/alwaysLoad": True})
TOOLS = (tool("get_a"), tool("get_b"), ASKING, tool("*"))


@pytest.fixture
def edit(tmp_path):
    """Switches one tool of the server `s`, and returns the text of the entry's other keys."""
    path = tmp_path / "config.json"
    head, tail = '{"mcpServers": {"s": {"command": "c"', "}}}"

    def run(keys, switch, name, on):
        path.write_bytes(f"{head}{keys}{tail}".encode())
        server = build_catalog(
            load_config([path]).servers, {"s": Listing(Definitions.pack(TOOLS))}, ()
        )["s"]
        run.said = switch(
            Setup.of_files([path]), server, next(t for t in server.tools if t.name == name), on
        )
        return path.read_bytes().decode().removeprefix(head).removesuffix(tail)

    return run


@pytest.mark.slow
def test_a_running_proxy_follows_each_command_and_the_file_ends_as_it_began(shop):
    one, two = shop.server("one", ["read", "write"]), shop.server("two", ["send"])
    text = f"""{{
  // Mine.
  "mcpServers": {{
    "one": {json.dumps(one.entry)}, // The first.
    "two": {{
      "command": {json.dumps(two.entry["command"])},
      "args": {json.dumps(two.entry["args"])} // The second.
    }}
  }},
  "toolSearch": {{"mode": true, "openingWaitSeconds": 60}}
}}""".replace("\n", "\r\n").encode()
    shop.config.write_bytes(text)
    client = shop.connect()

    def after(command, name, *listed):
        assert str(shop.config) in shop.run(command, name).stdout
        until(lambda: list(client.tools())[2:] == list(listed), f"{listed} after {command}")

    after("pin", "one__write", "one__write")
    after("pin", "two", "one__write", "two__send")
    after("disable", "two", "one__write")
    after("enable", "two", "one__write", "two__send")
    after("unpin", "two", "one__write")
    after("unpin", "write")
    assert shop.config.read_bytes() == text
    assert client.heard("tools/list_changed")


@pytest.mark.slow
def test_one_server_is_checked_or_pinned_without_starting_the_others(shop):
    shop.server("one", ["read", "write", "drop"], {"denyTools": ["drop"]})
    other = shop.server("two")
    assert 'Did you mean "one__read"?' in shop.run("pin", "one__raed", status=1).stderr
    shop.run("pin", "one__read")
    rows = [
        line.split() for line in shop.run("status", "one", "--mode", "true").stdout.splitlines()
    ]
    assert rows[1][:3] == ["one", "ok", "2"]
    states = [("one__read", "pinned"), ("one__write", "deferred"), ("one__drop", "denied")]
    assert [(row[0], row[2]) for row in rows[2:]] == states
    assert [server["name"] for server in shop.report("status", "one")["servers"]] == ["one"]
    assert 'Did you mean "one"?' in shop.run("status", "One", status=2).stderr
    assert not other.pids()


def test_the_entry_in_force_is_edited_wherever_it_is(tmp_path):
    first, second, third = paths = [tmp_path / f"{number}.json" for number in range(3)]
    write_json(first, {"mcpServers": {"s": {"command": "old"}}})
    write_json(second, {"servers": {"s": {"command": "new", "enabled": False}}})
    write_json(third, {"mcpServers": {}})
    untouched = first.read_bytes(), third.read_bytes()
    setup = Setup.of_files(paths)
    assert set_enabled(setup, "s", False) == ["s is disabled already."]
    set_enabled(setup, "s", True)
    set_server_pinned(setup, "s", True)
    server = load_config(paths).servers["s"]
    assert (server.command, server.always_load) == ("new", ("*",))
    assert (first.read_bytes(), third.read_bytes()) == untouched


@pytest.mark.parametrize(
    ("before", "name", "on", "after"),
    [
        ('["put"]', "get_a", True, '["put", "get_a"]'),
        ('["put"]', "*", True, '["put", "[*]"]'),
        ('["get_*"]', "get_a", True, '["get_*"]'),
        ('["s__put", "get_a"]', "put", False, '["get_a"]'),
        ('["get_*", "put"]', "get_a", False, '["put", "get_b"]'),
        ("true", "put", False, '["get_a", "get_b", "[*]"]'),
        ('"requested"', "get_a", True, '["put", "get_a"]'),
        ('"requested"', "put", True, '"requested"'),
        ('[\n  "put" // a\n]', "get_a", True, '[\n  "put", // a\n  "get_a"\n]'),
        ('[\n  "put", // a\n  "get_a", // b\n]', "put", False, '[\n   // a\n  "get_a", // b\n]'),
        ('[/* "x", */ "put"]', "put", False, '[/* "x", */ ]'),
    ],
)
def test_a_pin_changes_one_tool_and_keeps_every_comment(edit, before, name, on, after):
    key = ', "alwaysLoad": '
    assert edit(f'{key}{before}, "cwd": "."', set_pinned, name, on) == f'{key}{after}, "cwd": "."'


def test_the_user_hears_when_a_pattern_gives_way_to_names(edit):
    edit(', "alwaysLoad": ["get_*"]', set_pinned, "get_a", False)
    assert 'in place of "get_*"' in edit.said[1]


@pytest.mark.parametrize("on", [True, False])
def test_comments_in_a_list_outlive_it(tmp_path, on):
    path = tmp_path / "config.json"
    path.write_text('{"mcpServers": {"s": {"command": "c", "alwaysLoad": ["a", // Why.\n"b"]}}}')
    set_server_pinned(Setup.of_files([path]), "s", on)
    assert "// Why." in path.read_text()
    assert load_config([path]).servers["s"].always_load == (("*",) if on else ())


def test_a_denial_uses_the_key_that_is_there_and_never_opens_a_wider_rule(edit):
    assert edit("", set_denied, "put", True) == ', "denyTools": ["put"]'
    assert edit(', "excludeTools": ["a"]', set_denied, "put", True).endswith('["a", "put"]')
    assert (
        edit(', "denyTools": ["put"], "disabledTools": ["s__put"]', set_denied, "put", False) == ""
    )
    for rule, cause in (('"denyTools": ["get_*"]', "get_"), ('"allowTools": []', "allowTools")):
        with pytest.raises(ToolsearchError, match=cause):
            edit(f", {rule}", set_denied, "get_a", False)
