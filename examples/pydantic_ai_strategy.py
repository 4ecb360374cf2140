"""Pydantic AI's tool search with our ranker alone. The tools are plain Python functions.

Run: python examples/pydantic_ai_strategy.py openai:MODEL "Is 2100 a leap year?"
"""

import calendar
import html
import json
import sys
from collections.abc import Sequence
from functools import lru_cache

from pydantic_ai import Agent, RunContext
from pydantic_ai.capabilities import ToolSearch
from pydantic_ai.tools import ToolDefinition

from toolsearch import ToolIndex


def escape(text: str) -> str:
    """Make text safe to put into an HTML page."""
    return html.escape(text)


def is_leap(year: int) -> bool:
    """Say whether February has 29 days in a year."""
    return calendar.isleap(year)


@lru_cache(maxsize=8)
def index_of(definitions: str) -> ToolIndex:
    """Pydantic AI passes every tool to every search, so an index is kept by its content."""
    return ToolIndex.build({"agent": json.loads(definitions)})


def rank(context: RunContext, queries: Sequence[str], tools: Sequence[ToolDefinition]) -> list[str]:
    definitions = [
        {"name": t.name, "description": t.description, "inputSchema": t.parameters_json_schema}
        for t in tools
    ]
    index = index_of(json.dumps(definitions))
    return list(dict.fromkeys(hit.name for query in queries for hit in index.search(query, 3)))


def main(model: str, request: str) -> str:
    search = ToolSearch(strategy=rank, tools="all")
    return Agent(model, tools=[escape, is_leap], capabilities=[search]).run_sync(request).output


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
