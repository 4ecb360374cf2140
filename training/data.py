"""The labelled queries, split into those to train on and those to choose settings with."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from bench.data.sets import INVENTORIES, Labelled, ToolKey, load_documents, load_queries, read_rows
from toolsearch.index.documents import Document

QUERIES = Path(__file__).with_name("queries.jsonl")
# Of the public sets' even rows, half are trained on and half are for choosing settings.
TRAINING_ROWS = slice(0, None, 4)
VALIDATION_ROWS = slice(2, None, 4)

# Never trained on. Each has the name that a user would give it in a config.
VALIDATION_SERVERS = {
    "@emmett-deen/linear-mcp-server": "linear",
    "@Hint-Services/mcp-trello": "trello",
    "@jessebautista/mcp-openproject-smithery": "openproject",
    "@greirson/mcp-todoist": "todoist",
    "@aashari/mcp-server-atlassian-bitbucket": "bitbucket",
    "@kopfrechner/gitlab-mr-mcp": "gitlab",
    "@saidsef/mcp-github-pr-issue-analyser": "github",
    "@CircleCI-Public/mcp-server-circleci": "circleci",
    "@bytedance/mcp-server-browser": "browser",
    "@mobile-next/mobile-mcp": "mobile",
    "@GongRzhe/terminal-controller-mcp": "terminal",
    "@bsmi021/mcp-file-context-server": "files",
    "@mongodb-js/mongodb-mcp-server": "mongodb",
    "@devlimelabs/firestore-mcp": "firestore",
    "@BlekZz/metabase-mcp": "metabase",
    "@Kruglyak/railway-mcp": "railway",
    "@fortunto2/prefect-mcp-server": "prefect",
    "@barryyip0625/mcp-discord": "discord",
    "@goldk3y/google-calendar-mcp": "calendar",
    "@muammar-yacoob/gmail-manager-mcp": "gmail",
    "@M1Vision/twenty-mcp": "twenty",
    "@Qwinty/anytype-mcp": "anytype",
    "@aiuluna/knowledge-graph-mcp": "knowledge-graph",
    "@ai-zerolab/mcp-figma": "figma",
    "@coyaSONG/youtube-mcp-server": "youtube",
    "@hithereiamaliff/mcp-grabmaps": "grabmaps",
}


@dataclass(frozen=True)
class Lesson:
    """A tool, and the queries that should find it."""

    tool: Document
    queries: tuple[str, ...]


@dataclass(frozen=True)
class Validation:
    """A catalog of servers that the model has not seen, with both kinds of query."""

    documents: list[Document]
    requests: list[Labelled]
    searches: list[Labelled]


def load_own_lessons() -> list[Lesson]:
    """Return the tools of `queries.jsonl` that are trained on."""
    catalog = _catalog()
    held_out = {(d.name, d.description) for d in load_validation().documents}
    return [
        Lesson(replace(tool, server=_short_name(tool.server)), (*row["requests"], *row["searches"]))
        for row in read_rows(QUERIES)
        if ((tool := catalog[row["server"], row["name"]]).name, tool.description) not in held_out
    ]


def load_public_lessons() -> list[Lesson]:
    """Return the tools of the public sets' training rows."""
    return [*_public_lessons("metatool"), *_public_lessons("etom")]


def load_validation() -> Validation:
    """Return the servers that are kept aside."""
    rows = [row for row in read_rows(QUERIES) if row["server"] in VALIDATION_SERVERS]

    def labelled(kind: str) -> list[Labelled]:
        return [
            Labelled(kind, query, frozenset({(VALIDATION_SERVERS[row["server"]], row["name"])}))
            for row in rows
            for query in row[kind]
        ]

    documents = [
        replace(tool, server=VALIDATION_SERVERS[tool.server])
        for tool in _catalog().values()
        if tool.server in VALIDATION_SERVERS
    ]
    return Validation(documents, labelled("requests"), labelled("searches"))


@cache
def _catalog() -> dict[ToolKey, Document]:
    tools = [*load_documents("catalog-smithery"), *load_documents("catalog-github")]
    return {(tool.server, tool.name): tool for tool in tools}


def _public_lessons(name: str) -> list[Lesson]:
    tools = {(tool.server, tool.name): tool for tool in load_documents(name)}
    reported = {d.name for other in (INVENTORIES, "livemcpbench") for d in load_documents(other)}
    queries = defaultdict(list)
    for row in load_queries(name)[TRAINING_ROWS]:
        queries[min(row.relevant)].append(row.query)
    return [
        Lesson(tools[key], tuple(texts)) for key, texts in queries.items() if key[1] not in reported
    ]


def _short_name(server: str) -> str:
    """Turn `@someone/gmail-mcp-server` into `gmail`, as a user would."""
    words = re.split("[-_]", server.rpartition("/")[2])
    return "-".join(word for word in words if word.lower() not in ("mcp", "server")) or server
