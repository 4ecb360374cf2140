"""Servers whose every size is known, for tests that count tokens."""

import json
import sys
from pathlib import Path

REPLAY = Path(__file__).parents[1] / "servers" / "replay.py"


def replaying(inventory):
    return {"command": sys.executable, "args": [str(REPLAY), str(inventory)]}


def sized_server(home, name, tools, tokens_each, instructions=None):
    """Tools `t00`, `t01`..., each of exactly `tokens_each` under its public name."""
    listed = []
    for number in range(tools):
        tool = {"name": f"t{number:02}", "description": "", "inputSchema": {"type": "object"}}
        bare = json.dumps({**tool, "name": f"{name}__{tool['name']}"}, separators=(",", ":"))
        listed.append({**tool, "description": "d" * (tokens_each * 4 - len(bare))})
    inventory = {"instructions": instructions, "tools": listed}
    return replaying(home.write(home.root / "inventories" / f"{name}.json", inventory))


def leaving_a_mark(mark):
    """A server that only shows that it was started."""
    return {"command": sys.executable, "args": ["-c", f"open({str(mark)!r}, 'w')"]}
