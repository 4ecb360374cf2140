"""Converts each public set from its authors' format to the rows that `bench.data.sets` reads."""

import csv
import io
import json
import random
import re
from collections.abc import Callable, Iterable
from typing import Any

Row = dict[str, Any]
# The rows of each file of a set.
Files = dict[str, list[Row]]
# Returns the text of a file in the set's repository.
Read = Callable[[str], str]
# The JSON files of one folder of a repository, by name and in that order.
Documents = dict[str, Row]

METATOOL_SAMPLE = 3000
_OPTIONAL_FIELDS = ("title", "annotations", "outputSchema")
_AGENT_RUN = "baseline/output/claude-sonnet-4-20250514_Qwen3-Embedding-0.6B.json"


def convert_etom(read: Read) -> Files:
    """Levels 1 and 2 ask for one tool, 3 and 4 for several, and 5 for none that exists."""
    servers = json.loads(read("data/mcp_registry.json"))["servers"]

    def level(number: int) -> list[Row]:
        queries = json.loads(read(f"data/queries/level_{number}.json"))
        return [_etom_query(number, query) for query in queries]

    descriptions = {s["server_name"]: s["server_description"] for s in servers}
    return {
        "servers.jsonl": [{"server": s, "description": d} for s, d in descriptions.items() if d],
        "tools.jsonl": [
            _tool(server["server_name"], t["tool_name"], t["tool_description"], t["input_schema"])
            for server in servers
            for t in server["tools"]
        ],
        "queries.jsonl": level(1) + level(2),
        "queries-multi.jsonl": level(3) + level(4),
        "unanswerable.jsonl": level(5),
    }


def _etom_query(level: int, query: Row) -> Row:
    groups = [
        [(t["server_name"], t["tool_name"]) for t in (step if isinstance(step, list) else [step])]
        for step in query["ground_truth_tools"]
    ]
    relevant = (tool for group in groups for tool in group)
    row = _query(f"L{level}-{query['query_id']}", query["query"], relevant)
    return {**row, "groups": list(map(_labels, groups))} if level > 2 else row


def convert_metatool(read: Read) -> Files:
    """Rows with one query are merged, and a fixed sample of the queries is kept."""
    plugins = json.loads(read("dataset/plugin_des.json"))
    rows = csv.DictReader(io.StringIO(read("dataset/data/all_clean_data.csv")))
    merged: dict[str, tuple[int, list[tuple[str, str]]]] = {}
    for number, row in enumerate(rows):
        _, labels = merged.setdefault(row["Query"].strip(), (number, []))
        labels.append(("metatool", row["Tool"]))
    queries = [_query(f"single-{n}", text, labels) for text, (n, labels) in merged.items()]
    sample = random.Random(0).sample(range(len(queries)), min(METATOOL_SAMPLE, len(queries)))
    return {
        "tools.jsonl": [_tool("metatool", name, text, None) for name, text in plugins.items()],
        "queries.jsonl": [queries[i] for i in sorted(sample)],
    }


def convert_livemcpbench(read: Read) -> Files:
    """Its labels name no server, so a name that several servers have is labelled on all."""
    servers, tools = [], []
    for entry in json.loads(read("tools/LiveMCPTool/tools.json")):
        for server, listing in entry["tools"].items():
            servers.append({"server": server, "description": entry["description"]})
            tools += [
                _tool(server, tool["name"], tool["description"], tool["inputSchema"])
                for tool in listing["tools"]
            ]
    queries = []
    for task in json.loads(read("annotated_data/all_annotations.json")):
        names = _numbered(task["Annotator Metadata"]["Tools"])
        relevant = [(t["server"], name) for name in names for t in tools if t["name"] == name]
        if relevant:
            steps = list(filter(None, _numbered(task["Annotator Metadata"]["Steps"])))
            queries.append({**_query(task["task_id"], task["Question"], relevant), "steps": steps})
    known = {(tool["server"], tool["name"]) for tool in tools}
    searches = [row for run in json.loads(read(_AGENT_RUN)) for row in _agent_searches(run, known)]
    return {
        "servers.jsonl": servers,
        "tools.jsonl": tools,
        "queries.jsonl": queries,
        "queries-agent.jsonl": searches,
    }


def _agent_searches(run: Row, known: set[tuple[str, str]]) -> list[Row]:
    """Return the searches whose answer held a tool that was then run and is listed for the task."""
    listed = _numbered(run["Annotator Metadata"]["Tools"])
    answers = {m["tool_call_id"]: m["content"] for m in run["messages"] if m["role"] == "tool"}
    searches: list[tuple[str, str, list[tuple[str, str]]]] = []
    for call in (call for message in run["messages"] for call in message.get("tool_calls") or ()):
        arguments = json.loads(call["function"]["arguments"] or "{}")
        if call["function"]["name"] == "route":
            wanted = re.search(r"tool:(.*)", arguments.get("query", ""))
            searches.append((wanted[1].strip() if wanted else "", answers.get(call["id"], ""), []))
        elif searches and (name := arguments.get("tool_name")) in listed:
            _, answer, used = searches[-1]
            server = arguments.get("server_name")
            if (server, name) in known and f"tool_name: {name}\\n" in answer:
                used.append((server, name))
    return [
        _query(f"{run['task_id']}-{number}", query, used)
        for number, (query, _, used) in enumerate(searches)
        if query and used
    ]


def convert_smithery(toolgym: Documents, toucan: Documents) -> Files:
    """Join two crawls of Smithery. A server is kept once, and its forks are left out.

    A fork has the same tool names as an earlier server. One or two names can agree by chance, so
    then the descriptions must agree too.
    """
    crawled = [(s["qualifiedName"], s["description"], s["tools"]) for s in toolgym.values()]
    for server in (document["metadata"] for document in toucan.values()):
        about, answer = server["server_info_crawled"], server["remote_server_response"]
        crawled.append((about["author"], about["overview"], answer.get("tools")))
    servers: dict[str, Row] = {}
    tools: dict[tuple[str, str], Row] = {}
    seen = set()
    for server, description, listed in crawled:
        described = {(tool["name"], tool.get("description") or "") for tool in listed or ()}
        names = {name for name, _ in described}
        signature = frozenset(names if len(names) > 2 else described)
        if names and server not in servers and signature not in seen:
            seen.add(signature)
            servers[server] = {"server": server, "description": description}
            for tool in listed:
                tools.setdefault((server, tool["name"]), _listed_tool(server, tool))
    return {"servers.jsonl": list(servers.values()), "tools.jsonl": list(tools.values())}


def convert_github(snapshots: Documents) -> Files:
    """Each file is one tool. Seeded samples depend on the order, which is shortest file first."""
    files = sorted(snapshots, key=lambda name: (len(name), name))
    return {"tools.jsonl": [_listed_tool("github", snapshots[file]) for file in files]}


def _listed_tool(server: str, tool: Row) -> Row:
    schema = tool.get("inputSchema") or tool.get("input_schema")
    # Toucan stored the SDK's objects, with null for each hint that a server left out.
    hints = {key: hint for key, hint in (tool.get("annotations") or {}).items() if hint is not None}
    tool = tool | {"annotations": hints}
    optional = {key: tool[key] for key in _OPTIONAL_FIELDS if tool.get(key)}
    return _tool(server, tool["name"], tool.get("description"), schema) | optional


def _numbered(text: str) -> list[str]:
    return [re.sub(r"^\s*\d+\.", "", line).strip() for line in text.splitlines()]


def _tool(server: str, name: str, description: str | None, schema: Row | None) -> Row:
    return {
        "server": server,
        "name": name,
        "description": description or "",
        "inputSchema": schema or {"type": "object", "properties": {}},
    }


def _query(identifier: str, text: str, relevant: Iterable[tuple[str, str]]) -> Row:
    return {"id": identifier, "query": text, "relevant": _labels(relevant)}


def _labels(tools: Iterable[tuple[str, str]]) -> list[Row]:
    return [{"server": server, "name": name} for server, name in dict.fromkeys(tools)]
