"""The proxy's three call tools in real clients, against a scripted model and the memory server."""

import json
import shutil
from dataclasses import replace

import pytest

from tests.install.clients.test_real_clients import put_servers
from tests.install.real_clients import GEMINI, OPENCODE, Session, claude_code, codex, installed
from tests.install.scripted_model import results
from toolsearch.config.edit.document import Document
from toolsearch.install.clients import CLIENTS

pytestmark = [pytest.mark.clients, pytest.mark.timeout(600)]

SETUPS = {
    "claude-code": replace(claude_code(own_search=False), arguments=("-p", "go")),
    "codex": replace(codex("scripted"), approving=()),
    "gemini": replace(GEMINI, arguments=("-m", "gemini-2.5-pro", "-p", "go")),
    "opencode": OPENCODE,
}
CLAUDE, CODEX = ".claude/settings.json", ".codex/config.toml"
ENTRY = ("mcp_servers", "toolsearch")
ENTITY = {"name": "Lighthouse", "entityType": "building", "observations": ["stands on a rock"]}
SEARCH = ("search_tools", {"query": "delete entities from the knowledge graph"})
READ = {"name": "memory__read_graph"}
CREATE = {"name": "memory__create_entities", "arguments": {"entities": [ENTITY | {"name": "Pier"}]}}
DELETE = {"name": "memory__delete_entities", "arguments": {"entityNames": ["Lighthouse"]}}
DESTROY = ("call_destructive_tool", DELETE)


class Memory:
    """A client whose one server is behind a proxy that defers."""

    def __init__(self, home, client):
        self.home, self.client = home, client
        self.session, self.graph = Session(SETUPS[client], home), home.root / "graph.jsonl"
        entry = {
            "command": shutil.which("node"),
            "args": [installed("@modelcontextprotocol/server-memory/dist/index.js")],
            "env": {"MEMORY_FILE_PATH": str(self.graph)},
        }
        put_servers(home, client, {"memory": entry})
        home.write(home.config, {"toolSearch": {"mode": "true"}})
        self.install()

    def install(self):
        done = self.home.run("install", self.client, "--yes")
        assert done.code == 0, done

    def put(self, file, keys, value):
        self.home.write(file, Document.read(self.home.path / file).put(keys, value).text)

    def run(self, *steps):
        """Each step's result, and the entities that are left."""
        self.graph.write_text(json.dumps({"type": "entity", **ENTITY}))
        named = [(self._tool(name), arguments) for name, arguments in steps]
        answers = results(self.session.run({"steps": named})[-1])
        return answers, [json.loads(line)["name"] for line in self.graph.read_text().splitlines()]

    def _tool(self, name):
        if self.client == "codex":
            return {"name": name, "namespace": "mcp__toolsearch"}
        return {"name": CLIENTS[self.client].tool_name("toolsearch", name)}


@pytest.mark.parametrize("client", ["claude-code", "codex"])
def test_a_client_searches_reads_and_deletes(home, client):
    memory = Memory(home, client)
    if client == "codex":
        memory.put(CODEX, (*ENTRY, "default_tools_approval_mode"), "approve")
    else:
        memory.put(CLAUDE, ("permissions", "allow"), ["mcp__toolsearch"])
    (found, read, _), left = memory.run(SEARCH, ("call_tool", READ), DESTROY)
    assert "memory__delete_entities" in found
    assert '"callWith":"call_destructive_tool"' in found
    assert ("stands on a rock" in read, left) == (True, [])


@pytest.mark.parametrize("client", ["claude-code", "codex"])
def test_with_call_tool_allowed_a_delete_is_still_asked_about(home, client):
    memory = Memory(home, client)
    if client == "codex":
        memory.put(CODEX, (*ENTRY, "tools"), {"call_tool": {"approval_mode": "approve"}})
    else:
        memory.put(CLAUDE, ("permissions", "allow"), ["mcp__toolsearch__call_tool"])
    memory.install()
    (_, refused, asked), left = memory.run(("call_tool", CREATE), ("call_tool", DELETE), DESTROY)
    assert left == ["Lighthouse", "Pier"]
    assert "call_destructive_tool" in refused
    assert ("approval" if client == "codex" else "permission") in asked


def test_codex_reads_unasked_and_asks_before_a_write(home):
    steps = ("call_read_only_tool", READ), ("call_read_only_tool", CREATE), ("call_tool", CREATE)
    (read, _, asked), left = Memory(home, "codex").run(*steps)
    assert ("stands on a rock" in read, "approval" in asked, left) == (True, True, ["Lighthouse"])


ON_NAME = "mcp__toolsearch__call_tool(name:memory__delete_entities)"
REFUSING = {
    "matcher": "mcp__toolsearch__call_tool",
    "hooks": [{"type": "command", "command": "exit 2"}],
}
ALLOWED = {"allow": ["mcp__toolsearch"]}
APPROVED = (CODEX, (*ENTRY, "default_tools_approval_mode"), "approve")
POLICIES = [
    {"mcpName": "toolsearch", "toolName": "*", "decision": "allow", "priority": 1},
    {
        "toolName": "mcp_toolsearch_call_tool",
        "argsPattern": "memory__delete_entities",
        "decision": "deny",
        "priority": 2,
    },
]
WRITTEN_FOR_CALL_TOOL = {
    "claude-code deny": [(CLAUDE, ("permissions",), ALLOWED | {"deny": [ON_NAME]})],
    "claude-code ask": [(CLAUDE, ("permissions",), ALLOWED | {"ask": [ON_NAME]})],
    "claude-code hook": [
        (CLAUDE, ("permissions",), ALLOWED),
        (CLAUDE, ("hooks", "PreToolUse"), [REFUSING]),
    ],
    "codex disabled": [APPROVED, (CODEX, (*ENTRY, "disabled_tools"), ["call_tool"])],
    "codex prompt": [
        APPROVED,
        (CODEX, (*ENTRY, "tools"), {"call_tool": {"approval_mode": "prompt"}}),
    ],
    "gemini policy": [(".gemini/policies/mine.toml", ("rule",), POLICIES)],
    "opencode deny": [
        (".config/opencode/opencode.json", ("permission", "toolsearch_call_tool"), "deny")
    ],
}


@pytest.mark.parametrize("case", WRITTEN_FOR_CALL_TOOL)
def test_a_rule_on_call_tool_stops_the_delete_once_install_has_run_again(home, case):
    memory = Memory(home, case.split()[0])
    for rule in WRITTEN_FOR_CALL_TOOL[case]:
        memory.put(*rule)
    assert memory.run(DESTROY)[1] == []
    memory.install()
    bare = ("call_destructive_tool", DELETE | {"name": "delete_entities"})
    answers, left = memory.run(DESTROY, bare, ("call_tool", DELETE))
    assert (len(answers), left) == (3, ["Lighthouse"])
