"""The MCP server that clients see. `Dispatcher` answers requests; `stdio` and `http` carry them."""
