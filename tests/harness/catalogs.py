"""Puts the public sets behind the proxy."""

import json
from collections import defaultdict

from tests.harness.workshop import replayed, write_json


def size(value):
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())


def tokens_of(tools):
    """The contract's measure, worked out apart from the product."""
    shown = ("name", "description", "inputSchema")
    return sum(size({key: tool[key] for key in shown if key in tool}) for tool in tools) / 4


def resident_tokens(client):
    return tokens_of(client.tools().values()) + len(client.opening["instructions"].encode()) / 4


def add_inventories(shop, data, names=None):
    """Returns what each server had answered, by name."""
    files = sorted((data / "inventories").glob("*.json"))
    chosen = {file.stem: file for file in files if names is None or file.stem in names}
    shop.entries |= {name: replayed(file) for name, file in chosen.items()}
    shop.save()
    return {name: json.loads(file.read_text(encoding="utf-8")) for name, file in chosen.items()}


def add_smithery(shop, data, servers):
    """All of its tools, dealt out to that many servers, each named for where it came from."""
    dealt = defaultdict(list)
    origins = {}
    for line in (data / "catalog-smithery" / "tools.jsonl").read_text(encoding="utf-8").split("\n"):
        if line:
            tool = json.loads(line)
            origin = origins.setdefault(tool.pop("server"), len(origins))
            dealt[f"group{origin % servers}"].append({**tool, "name": f"{tool['name']}_{origin}"})
    for name, tools in dealt.items():
        write_json(shop.folder / f"{name}.json", {"tools": tools})
        shop.entries[name] = replayed(shop.folder / f"{name}.json")
    shop.save()
