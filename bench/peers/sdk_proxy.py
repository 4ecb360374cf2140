"""The least that a proxy on the official SDK can be: `sdk_proxy.py COMMAND...`, one call tool."""

import sys
from typing import Any

import anyio
from mcp import Client, StdioServerParameters, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server


async def main() -> None:
    async with Client(StdioServerParameters(command=sys.argv[1], args=sys.argv[2:])) as client:

        async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
            tool = types.Tool(name="call_tool", input_schema={"type": "object"})
            return types.ListToolsResult(tools=[tool])

        async def call_tool(context: Any, params: Any) -> types.CallToolResult:
            return await client.call_tool(params.arguments["name"], params.arguments["arguments"])

        server = Server("minimal", on_list_tools=list_tools, on_call_tool=call_tool)
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(main)
