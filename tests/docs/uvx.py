"""Stands in for `uvx mcp-server-git` and `uvx mcp-server-time`, which the guides start.

It has those servers' tool names and hints, and the few behaviours that the guides show. The same
guides also run against the published servers, which keeps this file true to them.
"""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

READS = {"readOnlyHint": True, "destructiveHint": False}
WRITES = {"readOnlyHint": False, "destructiveHint": False}
DESTROYS = {"readOnlyHint": False, "destructiveHint": True}
SERVERS = {
    "mcp-server-git": [
        ("git_status", "Shows which files have changed", READS, "repo_path"),
        ("git_diff_unstaged", "Shows edits that are not staged", READS, "repo_path"),
        ("git_diff_staged", "Shows edits that are staged", READS, "repo_path"),
        ("git_diff", "Compares with another branch", READS, "repo_path target"),
        ("git_commit", "Saves the staged edits", WRITES, "repo_path message"),
        ("git_add", "Stages files", WRITES, "repo_path files"),
        ("git_reset", "Unstages everything", DESTROYS, "repo_path"),
        ("git_log", "Shows the commit logs", READS, "repo_path max_count?"),
        ("git_create_branch", "Starts a branch", WRITES, "repo_path branch_name"),
        ("git_checkout", "Goes to another branch", WRITES, "repo_path branch_name"),
        ("git_show", "Shows the contents of a commit", READS, "repo_path revision"),
        ("git_branch", "Names the branches", READS, "repo_path"),
    ],
    "mcp-server-time": [
        ("get_current_time", "Tells what time it is in a zone", READS, "timezone"),
        ("convert_time", "Converts between zones", READS, "source_timezone time target_timezone"),
    ],
}


def definition(name, description, hints, parameters):
    """A parameter that ends in `?` is an optional integer. The others are required strings."""
    words = parameters.split()
    schema = {
        "type": "object",
        "properties": {w.rstrip("?"): {"type": "integer" if "?" in w else "string"} for w in words},
        "required": [word for word in words if "?" not in word],
    }
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints}


def in_zone(moment, zone):
    return {"timezone": zone, "datetime": moment.astimezone(ZoneInfo(zone)).isoformat()}


def text_of_call(name, arguments):
    if name == "get_current_time":
        return json.dumps(in_zone(datetime.now(UTC), arguments["timezone"]), separators=(",", ":"))
    if name == "convert_time":
        zone = ZoneInfo(arguments["source_timezone"])
        moment = datetime.fromisoformat(f"2030-01-01T{arguments['time']}").replace(tzinfo=zone)
        sides = ("source", "target")
        return json.dumps({side: in_zone(moment, arguments[f"{side}_timezone"]) for side in sides})
    return "Commit history:" if name == "git_log" else f"{name} ran."


def answer(server, method, params):
    if method == "initialize":
        result = {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": server, "version": "1"},
        }
    elif method == "tools/list":
        result = {"tools": [definition(*tool) for tool in SERVERS[server]]}
    elif method == "tools/call":
        text = text_of_call(params["name"], params["arguments"])
        result = {"content": [{"type": "text", "text": text}]}
    elif method == "ping":
        result = {}
    else:
        return {"error": {"code": -32601, "message": "Method not found"}}
    return {"result": result}


def main(server, *options):
    if options and not Path(options[-1]).exists():
        sys.exit(f"ERROR:mcp_server_git.server:{options[-1]} does not exist")
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            body = answer(server, request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
