"""Reads the public sets: tool catalogs, and queries labelled with the tools that serve them."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolsearch.index.documents import Document

ROOT = Path(__file__).resolve().parents[2]
TASKS = ROOT / "bench" / "tasks" / "inventories.jsonl"
INVENTORIES = "inventories"

ToolKey = tuple[str, str]


@dataclass(frozen=True)
class Labelled:
    """A query, and the server and name of each tool that serves it."""

    id: str
    query: str
    relevant: frozenset[ToolKey]
    # For a request of several steps, the equivalent tools of each step.
    groups: tuple[frozenset[ToolKey], ...] = ()
    # The steps in words, where annotators wrote them down.
    steps: tuple[str, ...] = ()


def data_folder() -> Path:
    """Return where the sets are. `python -m bench.fetch_sets` fills it."""
    return Path(os.environ.get("TOOLSEARCH_DATA") or ROOT.parent / "shared" / "data")


def has_set(name: str) -> bool:
    """Tell whether a set is in the data folder."""
    return (data_folder() / name).is_dir()


def read_rows(path: Path) -> list[dict[str, Any]]:
    """Return the objects of a JSON Lines file."""
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file if line.strip()]


def load_tools(name: str) -> dict[str, list[dict[str, Any]]]:
    """Return a set's tools by server, without those that are only for an App's interface."""
    folder = data_folder() / name
    if name == INVENTORIES:
        return {
            path.stem: list(filter(_is_for_the_model, json.loads(path.read_bytes())["tools"]))
            for path in sorted(folder.glob("*.json"))
        }
    servers: dict[str, list[dict[str, Any]]] = {}
    for row in read_rows(folder / "tools.jsonl"):
        servers.setdefault(row.pop("server"), []).append(row)
    return servers


def load_documents(name: str, *, described: bool = False) -> list[Document]:
    """Return a set's tools for a ranker; with `described`, with its servers' descriptions."""
    path = data_folder() / name / "servers.jsonl"
    rows = read_rows(path) if described and path.exists() else []
    descriptions = {row["server"]: row["description"] for row in rows}
    return [
        Document.from_tool(server, tool, descriptions.get(server, ""))
        for server, tools in load_tools(name).items()
        for tool in tools
    ]


def load_queries(name: str, file: str = "queries.jsonl") -> list[Labelled]:
    """Return a set's labelled queries. Those of the inventories are this project's own."""
    path = TASKS if name == INVENTORIES else data_folder() / name / file
    return [
        Labelled(
            row["id"],
            row["query"],
            keys_of(row["relevant"]),
            tuple(map(keys_of, row.get("groups", ()))),
            tuple(row.get("steps", ())),
        )
        for row in read_rows(path)
    ]


def keys_of(tools: list[dict[str, str]]) -> frozenset[ToolKey]:
    return frozenset((tool["server"], tool["name"]) for tool in tools)


def _is_for_the_model(tool: dict[str, Any]) -> bool:
    return "model" in tool.get("_meta", {}).get("ui", {}).get("visibility", ["model"])
