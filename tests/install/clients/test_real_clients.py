"""Real clients, registered by `install`, against a scripted model. `run.sh` runs these."""

import json
import os
import re
import shlex
import shutil

import pytest
from huggingface_hub.constants import HF_HOME

from tests.install.claude_home import EXTENSIONS, furnish
from tests.install.inventories import replaying, sized_server
from tests.install.real_clients import GEMINI, OPENCODE, Session, claude_code, codex, installed
from tests.install.scripted_model import find_tool, objects, results, text_of
from toolsearch.catalog.text import compact, tokens
from toolsearch.config.edit.document import Document
from toolsearch.install.clients import CLIENTS

pytestmark = [pytest.mark.clients, pytest.mark.timeout(600)]

NETWORK = {k: v for k, v in os.environ.items() if re.match(r"HF_(HUB|ENDPOINT)|SSL_CERT", k)}
SETUPS = {
    "claude-code": claude_code(own_search=False),
    "claude-code with its own search": claude_code(own_search=True),
    "codex": codex("scripted"),
    "codex with its own search": codex("gpt-5.5"),
    "gemini": GEMINI,
    "opencode": OPENCODE,
}
ENTITY = {"name": "Lighthouse", "entityType": "building", "observations": ["stands on a rock"]}
SCRIPT = {"query": "create entities in the knowledge graph", "arguments": {"entities": [ENTITY]}}


def put_servers(home, client, entries, project=False, **native):
    """In the client's own syntax, beside the settings that are there."""
    table = home.table(client, project)
    document = Document.read(table.path)
    for name, entry in entries.items():
        document = document.put((*table.keys, name), CLIENTS[client].render(entry, {}) | native)
    home.write(table.path, document.text)


def offered(request):
    """The definitions of our tools, as the model got them."""
    loaded = [item.get("tools") for item in objects(request.get("input"))]
    named = [item for item in objects([request["tools"], loaded]) if "description" in item]
    by_name = {str(item.get("name")): item for item in named}
    return [by_name[name] for name in by_name if name.endswith(("search_tools", "call_tool"))]


@pytest.mark.data
@pytest.mark.parametrize("setup", SETUPS)
def test_a_client_searches_then_calls_a_real_server_behind_sixteen(home, monkeypatch, data, setup):
    inventories = sorted(data.absolute().glob("inventories/*.json"))
    client = SETUPS[setup]
    session, graph = Session(client, home), home.root / "graph.jsonl"
    # Codex passes on no such variable unasked, and Gemini CLI none with SECRET in its name.
    variable = "MEMORY_FILE_PATH" if client.name == "codex" else "SECRET_GRAPH"
    monkeypatch.delenv("HF_HUB_OFFLINE")
    for name, value in {**NETWORK, "HF_HOME": HF_HOME, variable: str(graph)}.items():
        monkeypatch.setenv(name, value)
    memory = {
        "command": shutil.which("node"),
        "args": [installed("@modelcontextprotocol/server-memory/dist/index.js")],
        "env": {"MEMORY_FILE_PATH": f"${{{variable}}}"},
    }
    put_servers(home, client.name, {p.stem: replaying(p) for p in inventories} | {"memory": memory})
    done = home.run("install", client.name, "--yes")
    assert "Indexed 623 tools" in done.out, done
    assert list(home.servers(client.name)) == ["toolsearch"]

    requests = session.run(SCRIPT, **{variable: str(graph)})

    assert json.loads(graph.read_text())["name"] == "Lighthouse"
    found, called = results(requests[-1])
    assert '"name":"memory__create_entities"' in found
    assert "stands on a rock" in called
    tools = [t for p in inventories for t in json.loads(p.read_text("utf-8"))["tools"]]
    tools = [tool for tool in tools if tool["name"] != "poll-system-stats"]  # For an App alone.
    first = text_of(requests[0])
    assert [
        t["name"] for t in tools if len(t["description"]) > 40 and t["description"] in first
    ] == []
    assert [item for item in objects(requests[0]) if "entityType" in item] == []
    if setup == "codex with its own search":
        # It defers our tools too, and shows the opening of our instructions in their place.
        assert "623 tools" in first
        assert find_tool(requests[0], "search_tools") is None
        requests = requests[1:]
    else:
        assert not any(tool.get("defer_loading") for tool in offered(requests[0]))
    by_name = offered(requests[0])
    assert len(by_name) == 2
    words = set(re.findall(r"[\w.-]+", text_of(by_name)))
    assert (len(tools), [tool["name"] for tool in tools if tool["name"] not in words]) == (623, [])


@pytest.mark.data
@pytest.mark.parametrize("servers", ["*", "[mn]*"], ids=["sixteen", "two"])
@pytest.mark.parametrize("setup", [*SETUPS, "claude-code by default"])
def test_the_tokens_that_install_shows_are_those_that_the_client_sends(
    home, monkeypatch, data, setup, servers
):
    client = SETUPS.get(setup) or claude_code(own_search="")
    session = Session(client, home)
    session.env = {name: value for name, value in session.env.items() if value}
    for name, value in session.env.items():
        monkeypatch.setenv(name, value)

    def first_request():
        # Left to themselves, Claude Code and Codex do not wait for sixteen servers.
        return tokens(compact(session.run(MCP_CONNECTION_NONBLOCKING="0")[0]))

    bare = first_request()
    inventories = sorted(data.absolute().glob(f"inventories/{servers}.json"))
    waiting = {"required": True} if client.name == "codex" else {}
    put_servers(home, client.name, {p.stem: replaying(p) for p in inventories}, **waiting)
    sent = {"today": first_request() - bare}
    shown = home.run("install", client.name, "--yes", "--json").json["tokens"]
    sent["after"] = first_request() - bare
    sent["saved"] = sent["today"] - sent["after"]
    print(*(f"{when}: shown {shown[when]:,.0f}, sent {sent[when]:,.0f}" for when in sent), sep="; ")
    assert {when: shown[when] for when in sent} == pytest.approx(sent, rel=0.1, abs=300)


@pytest.mark.parametrize("setup", ["claude-code", "codex", "gemini", "opencode"])
def test_a_client_starts_one_proxy_with_the_user_s_servers_and_the_project_s(home, setup):
    session = Session(SETUPS[setup], home)
    if setup == "codex":
        path = home.table(setup).path
        trusted = ("projects", str(home.project)), {"trust_level": "trusted"}
        home.write(path, Document.read(path).put(*trusted).text)
    put_servers(home, setup, {"mine": sized_server(home, "mine", 1, 50)})
    put_servers(home, setup, {"theirs": sized_server(home, "theirs", 1, 50)}, project=True)
    assert home.run("install", setup, "--yes").code == 0
    names = [str(item.get("name")) for item in objects(session.run()[0]["tools"])]
    behind = [re.sub(".*toolsearch_+", "", name) for name in names if name.endswith("t00")]
    assert sorted(behind) == ["mine__t00", "theirs__t00"]


DENIALS = {
    "claude-code": (".claude/settings.json", ("permissions", "deny"), ["mcp__s__t00"]),
    "codex": (".codex/config.toml", ("mcp_servers", "s", "disabled_tools"), ["t00"]),
    "gemini": (".gemini/settings.json", ("tools", "exclude"), ["mcp_s_t00"]),
    "opencode": (".config/opencode/opencode.json", ("permission", "s_t00"), "deny"),
}


@pytest.mark.parametrize("setup", DENIALS)
def test_a_deny_rule_holds_before_behind_the_proxy_and_after_uninstall(home, setup):
    session = Session(SETUPS[setup], home)
    waiting = {"required": True} if setup == "codex" else {}
    put_servers(home, setup, {"s": sized_server(home, "s", 2, 50)}, **waiting)
    file, keys, rule = DENIALS[setup]
    document = Document.read(home.path / file)
    if setup == "codex":
        home.write(
            file, document.amend(keys[:-1], document.table(keys[:-1]) | {keys[-1]: rule}).text
        )
    else:
        home.write(file, document.put(keys, rule).text)

    def tools():
        offered = objects(session.run(MCP_CONNECTION_NONBLOCKING="0")[0]["tools"])
        return [item["name"] for item in offered if re.search(r"t0\d$", str(item.get("name")))]

    direct = tools()
    assert [name[-3:] for name in direct] == ["t01"]
    before = home.files()
    assert home.run("install", setup, "--yes").code == 0
    assert home.run("uninstall", setup, "--yes").code == 0
    assert home.files() == before

    assert home.run("install", setup, "--yes").code == 0
    assert list(home.servers(setup)) == ["toolsearch"]
    assert [name[-6:] for name in tools()] == ["s__t01"]
    home.write(home.config, Document.read(home.config).put(("toolSearch", "mode"), "true").text)
    call = find_tool(session.run()[0], "call_tool")
    steps = [(call, {"name": name}) for name in ("s__t00", "s__t01")]
    denied, allowed = results(session.run({"steps": steps})[-1])
    assert "There is no tool" in denied
    assert '"tool": "t01"' in allowed

    assert home.run("uninstall", setup, "--yes").code == 0
    assert tools() == direct


def test_gemini_gives_a_server_the_same_unset_variable_before_and_after(home):
    session, seen = Session(GEMINI, home), home.root / "seen"
    server = sized_server(home, "s", 1, 50)
    script = f'echo "$A" > {seen}; exec {shlex.join([server["command"], *server["args"]])}'
    wrapped = {"command": "sh", "args": [str(home.write(home.root / "s.sh", script))]}
    put_servers(home, "gemini", {"s": wrapped}, env={"A": "A*,$UNSET"})
    session.run()
    before = seen.read_text()
    assert home.run("install", "gemini", "--yes").code == 0
    seen.unlink()
    shutil.rmtree(home.environ["TOOLSEARCH_INDEX"])  # With a saved listing, it would not start.
    session.run()
    assert before == seen.read_text() == "A*,\n"


def test_claude_code_sends_the_texts_that_the_audit_counts(home):
    furnish(home)
    sent = text_of(Session(claude_code(own_search=True), home).run()[0]) + "\n"
    for extension in EXTENSIONS:
        if extension.listed is None:
            continue
        assert len(extension.listed.encode()) == extension.resident
        if extension.surface == "CLAUDE.md":
            assert sent.count(f"):\n\n{extension.listed}\n") == 1
        else:
            assert f"\n- {extension.name}: {extension.listed}" in sent
    for unsent in ("UNSENT", "Deploys", "For src", "Overridden", "Shadowed", "Sometimes\n"):
        assert unsent not in sent
