import json

import pytest

from toolsearch.errors import ConfigError
from toolsearch.report.queries import Label, read_queries

ROWS = [
    {"query": "wer hat das geändert", "relevant": ["git__git_blame"]},
    {"id": 7, "query": "see https://example.com", "relevant": [{"server": "web", "name": "get"}]},
    {"query": "nothing serves this", "relevant": []},
]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]


def read(tmp_path, content):
    path = tmp_path / "queries.jsonl"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_queries(path)


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(LINES),
        "\r\n\r\n".join(LINES).encode("utf-8-sig"),
        "\n".join(LINES).encode("utf-16"),
        "// mine\n" + ",\n".join(LINES) + ",\n",
        json.dumps(ROWS, indent=2),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
    ],
    ids=["plain", "windows", "utf-16", "commas", "array", "indented"],
)
def test_the_same_queries_are_read_however_the_file_was_saved(tmp_path, content):
    assert [(query.text, query.relevant) for query in read(tmp_path, content)] == [
        ("wer hat das geändert", (Label("git__git_blame"),)),
        ("see https://example.com", (Label("get", "web"),)),
        ("nothing serves this", ()),
    ]


def test_one_label_needs_no_list(tmp_path):
    (query,) = read(tmp_path, '{"query": "log", "relevant": "git_log"}')
    assert query.relevant == (Label("git_log"),)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("show the log", "not valid JSON"),
        ('{"query": "cut', "not valid JSON"),
        ('{"query": " ", "relevant": []}', 'needs a "query"'),
        ('{"query": "log", "relevent": ["git_log"]}', 'needs "relevant"'),
        ('{"query": "log", "relevant": [{"tool": "git_log"}]}', '"relevant" holds'),
        (json.dumps({"query": "x" * 10_001, "relevant": []}), "at most 10,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_row_is_named_by_its_line(tmp_path, row, cause):
    with pytest.raises(ConfigError, match=rf"queries.jsonl, line 3: .*{cause}"):
        read(tmp_path, f"{LINES[0]}\n\n{row}\n")


@pytest.mark.parametrize("content", ["", "\n", "[]"])
def test_a_file_without_queries_is_refused(tmp_path, content):
    with pytest.raises(ConfigError, match="there is no query"):
        read(tmp_path, content)
