import json
import subprocess
import sys

from bench.data import sets
from bench.fetch_sets import SOURCES


def fetch_sets(*arguments):
    command = [sys.executable, "-m", "bench.fetch_sets", *map(str, arguments)]
    return subprocess.run(command, cwd=sets.ROOT, capture_output=True, text=True, timeout=60)


def test_a_downloaded_set_is_read_back_with_its_labels(service, tmp_path, monkeypatch):
    label = {"server_name": "sky", "tool_name": "forecast"}
    definition = {"tool_name": "forecast", "tool_description": "Weather.", "input_schema": {}}
    server = {"server_name": "sky", "server_description": "Skies.", "tools": [definition]}
    queries = [{"query_id": 7, "query": "rain?", "ground_truth_tools": [[label]]}]
    service.answer = lambda r: (200, queries if "level" in r["path"] else {"servers": [server]})
    result = fetch_sets("etom", "--into", tmp_path, "--base-url", service.url)
    assert result.returncode == 0, result.stderr
    assert all(SOURCES["etom"].commit in request["path"] for request in service.requests)

    monkeypatch.setenv("TOOLSEARCH_DATA", str(tmp_path))
    (document,) = sets.load_documents("etom", described=True)
    assert (document.name, document.server_description) == ("forecast", "Skies.")
    assert sets.load_queries("etom")[0] == sets.Labelled("L1-7", "rain?", {("sky", "forecast")})


def test_a_checkout_is_converted_and_repeated_queries_are_merged(tmp_path):
    (tmp_path / "dataset" / "data").mkdir(parents=True)
    (tmp_path / "dataset" / "plugin_des.json").write_text(json.dumps({"a": "A.", "b": "B."}))
    (tmp_path / "dataset" / "data" / "all_clean_data.csv").write_text("Query,Tool\nhi,a\nhi ,b\n")
    result = fetch_sets("metatool", "--checkout", tmp_path, "--into", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    (row,) = sets.read_rows(tmp_path / "out" / "metatool" / "queries.jsonl")
    assert [label["name"] for label in row["relevant"]] == ["a", "b"]


def test_a_failed_download_leaves_nothing_and_says_what_to_do(service, tmp_path):
    result = fetch_sets("etom", "--into", tmp_path, "--base-url", service.url)
    assert (result.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "--checkout" in result.stderr
    assert "Traceback" not in result.stderr
