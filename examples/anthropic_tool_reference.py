"""Anthropic's deferred loading: the API holds every definition, and our search picks among them.

Run: python examples/anthropic_tool_reference.py servers.json MODEL "Who changed README.md last?"
"""

import asyncio
import sys

from anthropic import AsyncAnthropic
from anthropic.types import ToolUseBlock

from toolsearch import Proxy

MAX_TURNS = 20
QUERY = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
SEARCH = {"name": "search_tools", "description": "Load tools for a task.", "input_schema": QUERY}


def as_deferred(tool: dict) -> dict:
    about = {"description": tool.get("description", ""), "input_schema": tool["inputSchema"]}
    return {"name": tool["name"], "defer_loading": True, **about}


async def answer(proxy: Proxy, use: ToolUseBlock) -> dict:
    reply = {"type": "tool_result", "tool_use_id": use.id}
    if use.name == SEARCH["name"]:
        found = await proxy.search(use.input["query"], limit=5)
        hits = found["tools"] + found["more"]
        names = [name for hit in hits for name in (hit["name"], *hit.get("also", ()))]
        references = [{"type": "tool_reference", "tool_name": name} for name in names]
        return reply | {"content": references or "No tool matches."}  # An empty list is refused.
    result = await proxy.call(use.name, use.input)
    text = "\n".join(block.get("text", "") for block in result["content"])
    return reply | {"content": text, "is_error": result.get("isError", False)}


async def main(config: str, model: str, request: str) -> str:
    # The API does the deferring here, so the proxy lists every tool.
    async with Proxy.open(config, mode="false") as proxy, AsyncAnthropic() as client:
        tools = [SEARCH, *map(as_deferred, await proxy.list_tools())]
        messages = [{"role": "user", "content": request}]
        for _ in range(MAX_TURNS):
            reply = await client.messages.create(
                model=model, max_tokens=4096, messages=messages, tools=tools
            )
            uses = [block for block in reply.content if block.type == "tool_use"]
            if not uses:
                return "".join(block.text for block in reply.content if block.type == "text")
            messages.append({"role": "assistant", "content": reply.content})
            messages.append({"role": "user", "content": [await answer(proxy, u) for u in uses]})
    sys.exit(f"The model gave no answer in {MAX_TURNS} turns.")


if __name__ == "__main__":
    print(asyncio.run(main(*sys.argv[1:])))
