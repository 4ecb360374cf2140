"""The MCP server that clients see. `Front` answers requests; `stdio` and `http` carry them."""
