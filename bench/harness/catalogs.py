"""Catalogs of any size for the same labelled tasks, so that sizes can be compared."""

import json
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from bench.data.sets import INVENTORIES, Labelled, ToolKey, data_folder, load_queries, load_tools
from bench.harness.stage import SMITHERY
from toolsearch.deferral.view import View
from toolsearch.protocol.messages import Json


@dataclass(frozen=True)
class Catalog:
    """Recorded servers, and tasks that each have a right tool among them."""

    servers: Mapping[str, Json]
    tasks: Sequence[Labelled]


def right_names(task: Labelled, view: View) -> set[str]:
    """Return the public names of the tools that serve a task."""
    named = (tool for _, name in task.relevant for tool in view.candidates(name))
    return {tool.public for tool in named if (tool.server, tool.name) in task.relevant}


def catalogs_of(size: int) -> Iterator[Catalog]:
    """Yield catalogs of `size` tools that between them hold every task once.

    One right tool of each task comes first, then the inventories' other tools at random, then
    Smithery's servers at random. Where the tasks outnumber the tools, they are dealt out to
    several catalogs.
    """
    tasks, tools = load_queries(INVENTORIES), load_tools(INVENTORIES)
    definitions = {(server, tool["name"]): tool for server in tools for tool in tools[server]}
    others = random.Random(0).sample(list(definitions), len(definitions))
    distractors = _distractors(size - len(definitions), set(tools))
    count = math.ceil(len(tasks) / size)
    for number in range(count):
        share = tasks[number::count]
        start = number * size % len(others)
        order = [*(min(task.relevant) for task in share), *others[start:], *others[:start]]
        chosen = set(list(dict.fromkeys(order))[:size])
        yield Catalog(_recordings(definitions, chosen) | distractors, share)


def _recordings(definitions: Mapping[ToolKey, Json], chosen: set[ToolKey]) -> dict[str, Json]:
    servers: dict[str, Json] = {}
    for (server, name), tool in definitions.items():
        if (server, name) in chosen:
            if server not in servers:
                recorded = json.loads((data_folder() / INVENTORIES / f"{server}.json").read_bytes())
                servers[server] = {"tools": [], "instructions": recorded.get("instructions")}
            servers[server]["tools"].append(tool)
    return servers


def _distractors(count: int, taken: set[str]) -> dict[str, Json]:
    if count <= 0:
        return {}
    smithery = load_tools(SMITHERY)
    servers: dict[str, Json] = {}
    for server in random.Random(0).sample(list(smithery), len(smithery)):
        if count > 0 and server not in taken:
            servers[server] = {"tools": smithery[server][:count]}
            count -= len(smithery[server])
    return servers
