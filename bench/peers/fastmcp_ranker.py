"""Runs FastMCP's own search. `bench.quality` starts this file with FastMCP's interpreter.

Standard input holds `tools`, `queries` and `limit`; standard output gets each query's positions.
"""

import json
import logging
import sys

from fastmcp.server.transforms.search.base import _extract_searchable_text
from fastmcp.server.transforms.search.bm25 import _BM25Index
from fastmcp.tools.base import Tool


def main() -> None:
    logging.disable(logging.WARNING)  # One for each server with a space in its name.
    request = json.load(sys.stdin)
    # These are the steps of BM25SearchTransform, less its hashing of the catalog at each search.
    index = _BM25Index()
    index.build([_extract_searchable_text(Tool(**tool)) for tool in request["tools"]])
    json.dump([index.query(query, request["limit"]) for query in request["queries"]], sys.stdout)


if __name__ == "__main__":
    main()
