"""Reads the arguments of `search_tools`, in all the ways in which models write them."""

import json
from typing import Any

from toolsearch.errors import ToolsearchError
from toolsearch.index.query import MAX_GLOBS, MAX_NAMES, Query, is_glob, parse_query
from toolsearch.protocol.messages import Json

MAX_QUERIES = 8
MAX_QUERY_CHARACTERS = 10_000
MAX_HITS = 50


def read_arguments(arguments: Json) -> tuple[list[str], int | None, str | None]:
    """The text of each query, the limit and the server."""
    query, queries, limit, server = map(arguments.get, ("query", "queries", "limit", "server"))
    if query is None and not queries and not server:
        raise ToolsearchError(
            'search_tools needs "query" (what you want to do, or a tool name) or "queries".'
        )
    for key, value in (("query", query), ("server", server)):
        if not isinstance(value, str | None):
            raise ToolsearchError(f'"{key}" must be a string.')
    texts = [query or "", *_read_list(queries)]
    # Some clients fill in every argument, so an empty one beside others is none.
    texts = list(dict.fromkeys(text for text in texts if text.strip())) or [""]
    if len(texts) > MAX_QUERIES:
        raise ToolsearchError(f'"queries" takes at most {MAX_QUERIES}. Search again for the rest.')
    return texts, None if limit is None else _read_limit(limit), server or None


def _read_list(queries: Any) -> list[str]:
    if isinstance(queries, str):  # Models also write the list as JSON, or one query alone.
        try:
            queries = json.loads(queries) if queries.lstrip().startswith("[") else [queries]
        except (ValueError, RecursionError):
            queries = [queries]
    if not isinstance(queries, list | None) or not all(isinstance(q, str) for q in queries or ()):
        raise ToolsearchError('"queries" must be a list of strings, one for each step.')
    return queries or []


def read_query(text: str) -> Query:
    if len(text) > MAX_QUERY_CHARACTERS:
        raise ToolsearchError(
            f"The query is longer than the limit of {MAX_QUERY_CHARACTERS:,} characters. "
            "Say in one sentence what you want to do."
        )
    query = parse_query(text)
    if query.selected is not None and not 0 < len(query.selected) <= MAX_NAMES:
        raise ToolsearchError(f"select: takes 1 to {MAX_NAMES} names, as in select:a,b.")
    if sum(map(is_glob, query.selected or ())) > MAX_GLOBS:
        raise ToolsearchError(f"select: takes at most {MAX_GLOBS} globs.")
    return query


def _read_limit(limit: Any) -> int:
    # Models write 5, 5.0 and "5".
    text = str(limit).strip().removesuffix(".0")
    if not (text.isascii() and text.isdigit() and text.strip("0")):
        raise ToolsearchError('"limit" must be a whole number of at least 1.')
    return min(int(text.lstrip("0")[:9]), MAX_HITS)
