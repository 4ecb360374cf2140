"""Every client's way to restrict a server's tools in its entry is honoured."""

import pytest

from toolsearch.config.load import load_config

TOOLS = ["get_issue", "get_repo", "delete_repo"]
CASES = {
    "tools": ({"tools": ["get_issue"]}, ["get_issue"]),
    "no_tools": ({"tools": []}, []),
    "star": ({"tools": ["*"]}, TOOLS),
    "star_and_deny": ({"tools": ["*"], "excludeTools": ["delete_repo"]}, TOOLS[:2]),
    "text": ({"tools": "get_issue, get_repo"}, TOOLS[:2]),
    "options": ({"tools": {"delete_repo": {"enabled": False}, "get_repo": False}}, TOOLS[:1]),
    "manifest": ({"tools": [{"name": "get_issue"}]}, TOOLS),
    "goose": ({"available_tools": ["get_repo"]}, ["get_repo"]),
    "goose_empty": ({"available_tools": []}, TOOLS),
    "codex": ({"enabled_tools": TOOLS[1:], "disabled_tools": ["delete_repo"]}, ["get_repo"]),
    "codex_empty": ({"enabled_tools": []}, []),
    "two_lists": ({"tools": TOOLS[:2], "includeTools": TOOLS[1:]}, ["get_repo"]),
    "list_and_pattern": ({"allowTools": ["get_*"], "tools": TOOLS[1:]}, ["get_repo"]),
    "star_and_list": ({"tools": ["*"], "allowTools": ["get_*"]}, TOOLS[:2]),
    "empty_and_star": ({"tools": [], "allowTools": ["*"], "available_tools": []}, []),
}


def test_only_the_tools_that_an_entry_lets_through_are_listed_or_run(shop):
    servers = {name: shop.server(name, TOOLS, entry=keys) for name, (keys, _) in CASES.items()}
    shop.save(mode="false")
    client = shop.connect()
    listed = client.tools()
    assert {name: [t for t in TOOLS if f"{name}__{t}" in listed] for name in CASES} == {
        name: allowed for name, (_, allowed) in CASES.items()
    }
    assert client.direct("tools__delete_repo")["isError"]
    assert servers["tools"].got("tools/call") == []


def read(**keys):
    return load_config({"mcpServers": {"s": {"command": "x", **keys}}})


def test_codex_s_approval_modes_ask():
    modes = {"a": {"approval_mode": "prompt"}, "b": {"approval_mode": "approve"}}
    assert read(tools=modes, confirmTools=["c"]).servers["s"].confirm_tools == ("c", "a")
    assert read(default_tools_approval_mode="prompt").servers["s"].confirm_tools == ("*",)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"tools": 3}, "s.tools: must be a list"),
        ({"tools": ["a", {"name": "b"}]}, "s.tools: must be a list"),
        ({"tools": ["get_*"], "allowTools": ["*_repo"]}, "allowTools and tools mean the same"),
        ({"sandboxEnabled": True}, "only VS Code has that sandbox"),
    ],
)
def test_a_restriction_that_cannot_be_applied_leaves_the_server_out(keys, cause):
    assert cause in str(read(**keys).problems["s"])
