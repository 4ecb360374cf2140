"""Compares Claude Code's own tool search with ours behind it.

The real client runs against the tests' scripted model, which searches for every query. The 16
inventories are replayed as servers. `TOOLSEARCH_CLIENTS` names where `tests/install/run.sh`
installed the client.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from huggingface_hub.constants import HF_HOME

from bench.data.sets import INVENTORIES, TASKS, data_folder, read_rows
from bench.harness.tables import hardware, print_table
from tests.install.home import Home
from tests.install.inventories import replaying
from tests.install.real_clients import Session, claude_code
from tests.install.scripted_model import objects
from toolsearch.catalog.names.public import name_in_client

Row = dict[str, Any]
_FORMS = {"sentences": "query", "keywords": "search"}
_WARM_UP = [{"query": "warm up"}] * 10
"""Each waits for the ranker's model, as the first searches of a window may not get it."""


def search(session: Session, queries: Sequence[str]) -> list[list[str]]:
    """Return the tools that the client loads for each query."""
    step = [{"name": "ToolSearch"}, *_WARM_UP, *({"query": query} for query in queries)]
    patient = {"MCP_CONNECTION_NONBLOCKING": "0", "MCP_CONNECT_TIMEOUT_MS": "60000"}
    last = session.run({"steps": [step]}, CLAUDE_CODE_MAX_TOOL_USE_CONCURRENCY="1", **patient)[-1]
    answers = {
        int(item["tool_use_id"].rpartition("_")[2]): item
        for item in objects(last["messages"])
        if item.get("type") == "tool_result"
    }
    return [
        [found["tool_name"] for found in objects(answers[at]) if "tool_name" in found]
        for at in range(len(_WARM_UP), len(step) - 1)
    ]


def scores(session: Session, rows: Sequence[Row], field: str) -> list[str]:
    """Return how often a right tool is first, how often in the first five, and the mean hits."""
    found = search(session, [row[field] for row in rows])
    right = [{name_in_client(t["server"], t["name"]) for t in row["relevant"]} for row in rows]
    rates = [
        sum(not names.isdisjoint(hits[:k]) for names, hits in zip(right, found, strict=True))
        for k in (1, 5)
    ]
    return [*(f"{n / len(rows):.1%}" for n in rates), f"{sum(map(len, found)) / len(rows):.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=Path, default=TASKS.with_name("requests.jsonl"))
    rows = read_rows(parser.parse_args().requests)
    inventories = sorted((data_folder() / INVENTORIES).absolute().glob("*.json"))
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder), refusing_port=None)
        home.write(".claude.json", {"mcpServers": {p.stem: replaying(p) for p in inventories}})
        session = Session(replace(claude_code(own_search=True), arguments=("-p", "go")), home)
        own = {form: scores(session, rows, field) for form, field in _FORMS.items()}
        install = ["install", "claude-code", "--keep-names", "--yes"]
        said = subprocess.run(
            [sys.executable, "-m", "toolsearch", *install],
            env=home.environ | {"HF_HOME": HF_HOME},
            cwd=home.project,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout
        if "keyword only" in said:
            raise SystemExit("The embedding model is not cached. `toolsearch demo` fetches it.")
        ours = {form: scores(session, rows, field) for form, field in _FORMS.items()}
    print(f"{len(rows)} requests, {len(inventories)} servers; {hardware()}\n")
    columns = [f"{who}: {what}" for who in ("own", "ours") for what in ("first", "in five", "hits")]
    print_table(["queries", *columns], ([form, *own[form], *ours[form]] for form in _FORMS))


if __name__ == "__main__":
    main()
