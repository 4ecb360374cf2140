"""`--keep-names` in the real Claude Code and Codex, against a scripted model."""

import re
import shlex
from dataclasses import replace

import pytest

from tests.harness.workshop import tool
from tests.install.clients.test_real_clients import put_servers
from tests.install.inventories import replaying
from tests.install.real_clients import Session, claude_code, codex
from tests.install.scripted_model import conversation, objects, results, text_of
from toolsearch.catalog.text import compact, tokens
from toolsearch.config.edit.document import Document

pytestmark = [pytest.mark.clients, pytest.mark.timeout(600)]

LONG = "read_" + "very_" * 10 + "long"
TOOLS = {
    "notes": [tool(name) for name in ("read", "erase", "publish", "call_tool", "a.b", LONG)],
    "sky": [tool("forecast", "Rain and sunshine for the coming days in a city")],
}
WAITING = {"MCP_CONNECTION_NONBLOCKING": "0", "MCP_CONNECT_TIMEOUT_MS": "60000"}
"""Left to itself, Claude Code sends its first request without the servers that are late."""
CLAUDE = replace(
    claude_code(own_search=True),
    arguments=("-p", "go"),
    env=claude_code(own_search=True).env | WAITING,
)


def marking_servers(home):
    """Each notes its start in a file, by a name that comes through the entry's `env`."""
    entries = {}
    for name, tools in TOOLS.items():
        inventory = {"tools": tools, "instructions": f"All about the {name}."}
        server = replaying(home.write(home.root / f"{name}.json", inventory))
        line = f'echo "$WHO" >> {home.root / "starts"}; exec "$@"'
        script = home.write(home.root / "mark.sh", line)
        words = [str(script), server["command"], *server["args"]]
        entries[name] = {"command": "sh", "args": words, "env": {"WHO": name}}
    return entries


def take_lines(path):
    lines = path.read_text().split() if path.exists() else []
    path.unlink(missing_ok=True)
    return sorted(lines)


def around_an_install(home, client, run):
    """What `run` gives before, with `--keep-names`, and after `uninstall`; and who started."""
    seen, started = [], []

    def observe():
        take_lines(home.root / "starts")
        seen.append(run())
        started.append(take_lines(home.root / "starts"))

    observe()
    before = home.files()
    assert home.run("install", client, "--keep-names", "--yes").code == 0
    assert home.run("uninstall", client, "--yes").code == 0
    assert home.files() == before
    assert home.run("install", client, "--keep-names", "--yes").code == 0
    observe()
    assert home.run("uninstall", client, "--yes").code == 0
    observe()
    assert [sorted(set(names)) for names in started] == [
        ["notes", "sky"],
        ["notes"],
        ["notes", "sky"],
    ]
    assert seen[0] == seen[1] == seen[2]
    return seen[1]


def test_claude_code_s_rules_and_hooks_fire_as_before(home, model_at_hand):
    session, hooked = Session(CLAUDE, home), home.root / "hooked"
    put_servers(home, "claude-code", marking_servers(home))
    note = {"type": "command", "command": f"echo fired >> {shlex.quote(str(hooked))}"}
    rules = {"allow": ["mcp__notes"], "deny": ["mcp__notes__erase"], "ask": ["mcp__notes__publish"]}
    hooks = {
        "PreToolUse": [{"matcher": "mcp__notes__read", "hooks": [note]}],
        "PostToolUse": [{"matcher": "mcp__notes__call_tool", "hooks": [note]}],
    }
    settings = home.write(".claude/settings.json", {"permissions": rules, "hooks": hooks})
    original = settings.read_bytes()
    names = ("read", "erase", "publish", "call_tool", "a_b", LONG)
    steps = [({"name": f"mcp__notes__{name}"}, {}) for name in names]

    def run():
        requests = session.run({"steps": steps})
        told = re.findall(r"mcp__\w+|All about the \w+", text_of(requests[0]))
        answers = [re.sub(r"^\w+\n", "", text) for text in results(requests[-1])]
        return told, answers, take_lines(hooked)

    told, (read, erase, publish, *others), fired = around_an_install(home, "claude-code", run)
    assert {"mcp__sky__forecast", f"mcp__notes__{LONG}", "All about the sky"} <= set(told)
    assert '"tool": "read"' in read
    assert "No such tool" in erase
    assert "permission" in publish
    assert '"tool"' not in erase + publish
    assert [re.search(r'"tool": "(.*?)"', text)[1] for text in others] == ["call_tool", "a.b", LONG]
    assert fired == ["fired", "fired"]
    assert settings.read_bytes() == original


def test_codex_s_rules_fire_as_before(home):
    session = Session(replace(codex("gpt-5.5"), approving=()), home)
    rules = {
        "required": True,
        "default_tools_approval_mode": "approve",
        "disabled_tools": ["erase"],
        "tools": {"publish": {"approval_mode": "prompt"}},
    }
    put_servers(home, "codex", marking_servers(home), **rules)
    steps = [({"name": "tool_search"}, {"query": "forecast rain"})]
    names = ("read", "erase", "publish", "call_tool", "a_b")
    steps += [({"name": name, "namespace": "mcp__notes"}, {}) for name in names]

    def run():
        requests = session.run({"steps": steps})
        found = [item["tools"] for item in objects(conversation(requests[1])) if "tools" in item]
        answers = [
            text[text.find("{") :] if '"tool"' in text else text for text in results(requests[-1])
        ]
        return (
            requests[0]["tools"],
            found,
            [re.sub(r"Wall time.*|\S+_\S{20,}", "", a) for a in answers],
        )

    _, found, (read, erase, publish, *others) = around_an_install(home, "codex", run)
    assert "All about the sky." in text_of(found)
    assert '"tool": "read"' in read
    assert "unsupported call" in erase
    assert "approval" in publish
    assert '"tool"' not in erase + publish
    assert [re.search(r'"tool": "(.*?)"', text)[1] for text in others] == ["call_tool", "a.b"]


@pytest.mark.data
@pytest.mark.parametrize("client", [CLAUDE, codex("gpt-5.5")], ids=lambda client: client.name)
def test_sixteen_wrappers_cost_the_tokens_of_the_servers_themselves(home, data, client):
    session = Session(client, home)

    def first_request():
        return tokens(compact(session.run()[0]))

    bare = first_request()
    inventories = sorted(data.absolute().glob("inventories/*.json"))
    waiting = {"required": True} if client.name == "codex" else {}
    put_servers(home, client.name, {p.stem: replaying(p) for p in inventories}, **waiting)
    today = first_request() - bare
    shown = home.run("install", client.name, "--keep-names", "--yes", "--json").json["tokens"]
    after = first_request() - bare
    print(f"shown {shown['after']:,.0f}; sent {today:,.0f} before, {after:,.0f} after")
    assert after == pytest.approx(today, abs=20)
    assert shown["after"] == pytest.approx(after, rel=0.1, abs=300)


def test_claude_code_s_search_has_our_hits_or_else_its_own(home, model_at_hand):
    session = Session(CLAUDE, home)
    put_servers(home, "claude-code", marking_servers(home))
    queries = ["will I need an umbrella", "web fetch forecast", "select:mcp__notes__read"]
    steps = [({"name": "ToolSearch"}, {"query": query}) for query in queries]
    steps[0][1]["max_results"] = 1

    def hits():
        # The first searches give the model time to load on a busy machine.
        last = session.run({"steps": steps * 3})[-1]
        answers = [item for item in objects(last["messages"]) if item.get("type") == "tool_result"]
        return [[o["tool_name"] for o in objects(a) if "tool_name" in o] for a in answers[-3:]]

    own = hits()
    assert home.run("install", "claude-code", "--keep-names", "--yes").code == 0
    take_lines(home.root / "starts")
    by_meaning, mixed, selected = hits()
    assert "mcp__sky__forecast" not in own[0]
    assert by_meaning[0] == "mcp__sky__forecast"
    assert [name for name in by_meaning[1:] if name.startswith("mcp__")] == []
    assert (mixed[0], "WebFetch" in mixed) == ("mcp__sky__forecast", True)
    assert selected == own[2] == ["mcp__notes__read"]
    assert take_lines(home.root / "starts") == []

    table = home.table("claude-code")
    broken = Document.read(table.path).put((*table.keys, "toolsearch-ranker", "command"), "false")
    home.write(table.path, broken.text)
    assert hits() == own
