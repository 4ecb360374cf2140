"""The real Copilot CLI, Qwen Code and Cline, registered by `install`. `run.sh` runs these."""

import json
import re
import shlex
import shutil

import pytest
from huggingface_hub.constants import HF_HOME

from tests.harness.workshop import Workshop, program_after
from tests.install.clients.test_large_results_real_clients import FIXED_HANDLE, LINE
from tests.install.clients.test_real_clients import NETWORK, SCRIPT, put_servers
from tests.install.inventories import replaying
from tests.install.real_clients import CLINE, QWEN, Session, copilot, installed
from tests.install.scripted_model import find_tool, results, text_of
from toolsearch.catalog.text import compact, tokens
from toolsearch.config.edit.document import Document
from toolsearch.install.clients import CLIENTS

pytestmark = [pytest.mark.clients, pytest.mark.timeout(600)]

SETUPS = {"copilot": copilot("scripted", "--allow-all-tools"), "qwen": QWEN, "cline": CLINE}
each_client = pytest.mark.parametrize("client", SETUPS)


def put(home, file, keys, value):
    home.write(file, Document.read(home.path / file).put(keys, value).text)


def server(home, *names, **annotations):
    tool = {"description": "Does a thing.", "inputSchema": {"type": "object"}}
    tools = [
        {**tool, "name": name, "annotations": annotations.get(name, {})}
        for name in (*names, *annotations)
    ]
    return replaying(home.write(home.root / f"{tools[0]['name']}.json", {"tools": tools}))


def calls(client, *steps, server="toolsearch"):
    return {"steps": [({"name": CLIENTS[client].tool_name(server, t)}, a) for t, a in steps]}


def defer_all(home):
    home.write(home.config, {"toolSearch": {"mode": "true"}, "mcpServers": {}})


@pytest.mark.data
@each_client
def test_a_client_searches_then_calls_a_real_server_behind_sixteen(home, monkeypatch, data, client):
    session, graph = Session(SETUPS[client], home), home.root / "graph.jsonl"
    monkeypatch.delenv("HF_HUB_OFFLINE")
    for name, value in {**NETWORK, "HF_HOME": HF_HOME, "SECRET_GRAPH": str(graph)}.items():
        monkeypatch.setenv(name, value)
    memory = {
        "command": shutil.which("node"),
        "args": [installed("@modelcontextprotocol/server-memory/dist/index.js")],
        "env": {"MEMORY_FILE_PATH": str(graph) if client == "cline" else "${SECRET_GRAPH}"},
    }
    inventories = sorted(data.absolute().glob("inventories/*.json"))
    put_servers(home, client, {p.stem: replaying(p) for p in inventories} | {"memory": memory})
    assert home.run("install", client, "--yes").code == 0
    assert list(home.servers(client)) == ["toolsearch"]

    requests = session.run(SCRIPT, SECRET_GRAPH=str(graph))

    assert json.loads(graph.read_text())["name"] == "Lighthouse"
    found, called = results(requests[-1])
    assert "memory__create_entities" in found
    assert "stands on a rock" in called
    tools = [t for p in inventories for t in json.loads(p.read_text("utf-8"))["tools"]]
    # One is for an App alone. The other has an interface, so Qwen Code gets it upfront.
    tools = [t for t in tools if t["name"] not in ("poll-system-stats", "get-system-info")]
    first = text_of(requests[0])
    assert not [
        t["name"] for t in tools if len(t["description"]) > 40 and t["description"] in first
    ]
    words = set(re.findall(r"[\w.-]+", first))
    assert [t["name"] for t in tools if t["name"] not in words] == []


@pytest.mark.data
def test_the_tokens_that_install_shows_are_those_that_qwen_sends(home, data):
    session = Session(QWEN, home)
    bare = tokens(compact(session.run()[0]))
    inventories = sorted(data.absolute().glob("inventories/*.json"))
    put_servers(home, "qwen", {p.stem: replaying(p) for p in inventories})
    sent = {"today": tokens(compact(session.run()[0])) - bare}
    shown = home.run("install", "qwen", "--yes", "--json").json["tokens"]
    sent["after"] = tokens(compact(session.run()[0])) - bare
    print(*(f"{when}: shown {shown[when]:,.0f}, sent {sent[when]:,.0f}" for when in sent), sep="; ")
    assert {when: shown[when] for when in sent} == pytest.approx(sent, rel=0.1, abs=300)


def restrict(home, client):
    """Each of the client's own ways to keep `drop` and `table.drop` from the model."""
    entry, file = server(home, "query", "drop", "table.drop"), home.table(client).path
    if client == "copilot":
        put_servers(home, client, {"s": entry}, tools=["query", "drop"], excludeTools=["drop"])
    elif client == "qwen":
        put_servers(home, client, {"s": entry}, excludeTools=["drop"], alwaysLoadTools=True)
        put(home, file, ("permissions", "deny"), [CLIENTS[client].tool_name("s", "table.drop")])
    else:
        put_servers(home, client, {"s": entry})
        names = [CLIENTS[client].tool_name("s", tool) for tool in ("drop", "table.drop")]
        put(home, file.with_name("global-settings.json"), ("disabledTools",), names)


@each_client
def test_a_tool_that_was_restricted_before_still_is(home, client):
    session, tools = Session(SETUPS[client], home), ("drop", "query", "table.drop")
    restrict(home, client)

    def ran(script):
        answers = results(session.run(script)[-1])
        assert len(answers) == len(script["steps"])
        return re.findall(r'tool\\*": ?\\*"([\w.]+)\\*", ?\\*"arguments', "".join(answers))

    assert ran(calls(client, *((tool, {}) for tool in tools), server="s")) == ["query"]
    before = home.table(client).path.read_bytes()
    defer_all(home)
    assert home.run("install", client, "--yes").code == 0
    assert list(home.servers(client)) == ["toolsearch"]
    assert home.entries()["s"].get("alwaysLoad", False) == (client == "qwen")
    put(home, home.config, ("mcpServers", "s", "alwaysLoad"), False)
    put(home, home.config, ("mcpServers", "other"), server(home, "delete_all"))
    names = ("s__drop", "s__query", "s__table_drop")
    steps = [
        (route, {"name": n}) for route in ("call_tool", "call_destructive_tool") for n in names
    ]
    assert set(ran(calls(client, *steps))) == {"query"}

    if client == "qwen":
        put(home, home.config, ("mcpServers", "s", "alwaysLoad"), True)
    assert home.run("uninstall", client, "--yes").code == 0
    assert home.table(client).path.read_bytes() == before


def test_copilot_runs_a_read_unasked_and_nothing_else_as_it_did_before(home):
    session = Session(copilot("scripted"), home)
    put_servers(home, "copilot", {"s": server(home, "write", read={"readOnlyHint": True})})
    before = results(session.run(calls("copilot", ("read", {}), ("write", {}), server="s"))[-1])
    defer_all(home)
    assert home.run("install", "copilot", "--yes").code == 0
    steps = ("call_read_only_tool", {"name": "s__read"}), ("call_tool", {"name": "s__write"})
    for read, write in (before, results(session.run(calls("copilot", *steps))[-1])):
        assert '"arguments"' in read
        assert "Permission denied" in write


@each_client
def test_a_server_gets_the_same_arguments_and_secrets_before_and_after(home, monkeypatch, client):
    session, seen = Session(SETUPS[client], home), home.root / "seen"
    variables = {"SET": "set", "GITHUB_TOKEN": "placeholder"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    entry = server(home, "query")
    start = shlex.join([entry["command"], *entry["args"]])
    script = home.write(home.root / "s.sh", f'echo "$@ $A $GITHUB_TOKEN" > {seen}; exec {start}')
    arguments = [str(script), "$SET", "${SET}", "pa$word", "${UNSET:-default}"]
    put_servers(home, client, {"s": {"command": "sh"}}, args=arguments, env={"A": "SET"})
    session.run(**variables)
    before = seen.read_text()
    assert home.run("install", client, "--yes").code == 0
    assert list(home.servers(client)) == ["toolsearch"]
    seen.unlink()
    shutil.rmtree(home.environ["TOOLSEARCH_INDEX"])  # With a saved listing, it would not start.
    session.run(**variables)
    assert seen.read_text() == before


def test_cline_reads_the_middle_of_a_large_result(home):
    session, shop = Session(CLINE, home), Workshop(home.root)
    shop.server()
    shop.save(mode=True)
    command, *arguments = program_after(FIXED_HANDLE)
    arguments += ["serve", "--config", str(shop.config), "--index", str(shop.index)]
    put_servers(home, "cline", {"toolsearch": {"command": command, "args": arguments}})
    log = {"start": '{"content":[{"type":"text","text":"', "middle": json.dumps(LINE)[1:-1]}
    log |= {"closing": "the second half...", "end": '"}]}', "do": "raw", "times": 1000}
    steps = [
        ("call_tool", {"name": "one__work", "arguments": log}),
        ("call_tool", {"name": "read_result", "arguments": {"handle": "handle", "offset": 16_000}}),
    ]
    requests = session.run(calls("cline", *steps))
    assert find_tool(requests[0], "call_tool")
    first, middle = results(requests[-1])
    assert "truncated" not in first + middle
    assert ("the second half" in first, "the second half" in middle) == (False, True)
