"""The sets that are made from whole folders of a repository, or from running servers."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from bench.data import inventories, sets
from bench.fetch_sets import Folder, documents
from tests.harness.workshop import SERVERS, tool
from toolsearch.errors import ToolsearchError


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value), encoding="utf-8")


def fetch_smithery(into, *checkouts):
    command = [sys.executable, "-m", "bench.fetch_sets", "catalog-smithery", "--into", into]
    command += [f"--checkout={checkout}" for checkout in checkouts]
    return subprocess.run(command, cwd=sets.ROOT, capture_output=True, text=True, timeout=60)


@pytest.fixture
def crawls(tmp_path):
    listings = {
        "a-large": [tool("x"), tool("y"), tool("z"), tool("x", "Listed twice.")],
        "b-fork": [tool(name, "Reworded.") for name in "zyx"],
        "c-small": [tool("search", "Mail.")],
        "d-small-fork": [tool("search", "Mail.")],
        "e-namesake": [tool("search", "Maps.")],
        "f-empty": None,
    }
    gym, toucan = tmp_path / "gym", tmp_path / "toucan"
    for name, tools in listings.items():
        server = {"qualifiedName": name, "description": "", "tools": tools}
        write(gym / "MCP_INFO_MGR" / "smithery_metadata" / f"{name}.json", server)
    hints = {"readOnlyHint": True, "title": None}
    listed = {"name": "get", "description": None, "input_schema": {"a": 1}, "annotations": hints}
    for name in ("a-large", "g-live"):
        metadata = {
            "server_info_crawled": {"author": name, "overview": ""},
            "remote_server_response": {"url": "secret", "tools": [listed]},
        }
        write(toucan / "mcp_servers" / f"{name}.json", {"metadata": metadata})
    return gym, toucan


def test_two_crawls_are_joined_without_forks_or_repeats(crawls, tmp_path):
    done = fetch_smithery(tmp_path / "out", *crawls)
    assert done.returncode == 0, done.stderr
    *rows, last = sets.read_rows(tmp_path / "out" / "catalog-smithery" / "tools.jsonl")
    assert [row["server"] for row in rows] == [*["a-large"] * 3, "c-small", "e-namesake"]
    assert last == {
        "server": "g-live",
        "name": "get",
        "description": "",
        "inputSchema": {"a": 1},
        "annotations": {"readOnlyHint": True},
    }


def test_a_missing_or_wrong_checkout_is_named_and_nothing_is_written(crawls, tmp_path):
    gym, toucan = crawls
    assert "ToolGym, then TheAgentArk/Toucan" in fetch_smithery(tmp_path / "out", gym).stderr
    assert "is not Ziqiao-git/ToolGym" in fetch_smithery(tmp_path / "out", toucan, gym).stderr
    assert not (tmp_path / "out").exists()


def test_a_folder_is_fetched_at_its_pinned_commit(tmp_path):
    def git(*words):
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(
            ["git", "-C", tmp_path / "tools", *author, *words], text=True
        )

    for version in (1, 2):
        write(tmp_path / "tools" / "listed" / "a.json", {"version": version})
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Change"]):
            git(*words)
    folder = Folder("tools", git("rev-parse", "HEAD~").strip(), "MIT", "listed/*.json")
    assert documents(folder, None, tmp_path.as_uri()) == {"a.json": {"version": 1}}
    with pytest.raises(ToolsearchError, match="git fetch"):
        documents(replace(folder, repository="absent"), None, tmp_path.as_uri())


def test_a_server_is_recorded_only_with_the_expected_number_of_tools(tmp_path):
    listing = {"tools": [tool("work")], "instructions": "Be tidy."}
    write(tmp_path / "server.json", listing)
    python = Path(sys.executable)
    command = f"{python.name} {SERVERS / 'replay.py'} {tmp_path / 'server.json'}"
    server = inventories.Published("pypi", "own", "1", 1, command)
    assert inventories.record(server, python.parent).items() >= listing.items()
    with pytest.raises(ToolsearchError, match="listed 1 tools, and the benchmarks expect 2"):
        inventories.record(replace(server, tools=2), python.parent)
