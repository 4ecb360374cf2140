"""What only Claude Code has: scopes, private settings and an allowlist. `run.sh` runs these."""

import json
import re
import shlex
import subprocess

import pytest

from tests.install.inventories import leaving_a_mark, sized_server
from tests.install.real_clients import ISOLATE, Session, can_isolate, claude_code, installed
from tests.install.scripted_model import find_tool, objects, results

pytestmark = [pytest.mark.clients, pytest.mark.timeout(600)]

ALLOWLIST = {"CLAUDE_CODE_MCP_ALLOWLIST_ENV": "1"}


@pytest.fixture
def session(home):
    return Session(claude_code(own_search=False), home)


def mcp_list(session, **variables):
    env = {"HOME": str(session.home.path), "PATH": "/usr/bin:/bin", **session.env, **variables}
    command = [*ISOLATE * can_isolate(), installed(session.client.program), "mcp", "list"]
    run = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL, "timeout": 120}
    return subprocess.run(command, env=env, check=True, **run).stdout


def offered(session):
    tools = objects(session.run(MCP_CONNECTION_NONBLOCKING="0")[0]["tools"])
    return sorted(item["name"] for item in tools if re.search(r"t0\d$", str(item.get("name"))))


def give(home, user, private, **settings):
    project = {"hasTrustDialogAccepted": True, "mcpServers": private}
    home.give("claude-code", user, projects={str(home.project): project})
    home.write(home.project / ".claude/settings.local.json", settings)


@pytest.mark.parametrize("where", ["shared", "private", "both"])
def test_the_two_scopes_do_not_conflict(home, session, where):
    user, shared, private = (
        {n: sized_server(home, n, 1, 50)} for n in ("user", "shared", "private")
    )
    give(home, user, {} if where == "shared" else private, enableAllProjectMcpServers=True)
    if where != "private":
        home.give("claude-code", shared, project=True)
    direct = offered(session)
    assert home.run("install", "claude-code", "--yes").code == 0
    said = mcp_list(session)
    assert ("Connected" in said, "diagnostics" in said) == (True, False), said
    assert offered(session) == [name.replace("mcp__", "mcp__toolsearch__") for name in direct]


def test_with_the_allowlist_a_server_gets_its_variable_and_no_other_does(
    home, session, monkeypatch
):
    def noting(name, **more):
        server = sized_server(home, name, 1, 50)
        start = shlex.join([server["command"], *server["args"]])
        script = f'echo "$KEY,$TOKEN" > {home.root / name}; exec {start}'
        return {
            "command": "sh",
            "args": [str(home.write(home.root / f"{name}.sh", script))],
            **more,
        }

    give(home, {"a": noting("a", env={"KEY": "${TOKEN}"}), "b": noting("b")}, {})
    monkeypatch.setenv("TOKEN", "for the trial")
    assert home.run("install", "claude-code", "--yes").code == 0
    assert "diagnostics" not in mcp_list(session, TOKEN="s3cret", **ALLOWLIST)
    request = session.run(TOKEN="s3cret", MCP_CONNECTION_NONBLOCKING="0", **ALLOWLIST)[0]
    steps = [(find_tool(request, f"{name}__t00"), {}) for name in "ab"]
    done = session.run(
        {"steps": steps}, TOKEN="s3cret", MCP_CONNECTION_NONBLOCKING="0", **ALLOWLIST
    )
    assert ['"tool": "t00"' in text for text in results(done[-1])] == [True, True]
    assert [(home.root / name).read_text() for name in "ab"] == ["s3cret,s3cret\n", ",\n"]


def test_the_servers_of_a_tracked_file_come_only_through_the_proxy(home, session):
    mark = home.root / "started"
    servers = {name: sized_server(home, name, 2, 50) for name in ("kept", "dropped")}
    file = home.give("claude-code", servers | {"rejected": leaving_a_mark(mark)}, project=True)
    home.track(file)
    give(
        home,
        {},
        {},
        enabledMcpjsonServers=["kept", "dropped"],
        disabledMcpjsonServers=["rejected"],
        permissions={"deny": ["mcp__kept__t00"]},
    )
    before, direct = file.read_bytes(), offered(session)
    assert direct == ["mcp__dropped__t00", "mcp__dropped__t01", "mcp__kept__t01"]
    assert home.run("install", "claude-code", "--yes").code == 0
    assert file.read_bytes() == before
    assert offered(session) == [name.replace("mcp__", "mcp__toolsearch__") for name in direct]
    assert "diagnostics" not in mcp_list(session)

    edited = {"kept": sized_server(home, "newer", 3, 50), "late": leaving_a_mark(mark)}
    file.write_text(json.dumps({"mcpServers": edited}))
    assert re.search(r"late: .* Pending approval", mcp_list(session))
    assert not mark.exists()
    del edited["late"]  # With no one to ask, Claude Code itself would start it.
    file.write_text(json.dumps({"mcpServers": edited}))
    assert offered(session) == ["mcp__toolsearch__kept__t01", "mcp__toolsearch__kept__t02"]

    assert home.run("uninstall", "claude-code", "--yes").code == 0
    assert offered(session) == ["mcp__kept__t01", "mcp__kept__t02"]
