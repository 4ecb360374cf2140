"""OpenAI's `tool_search`, run by the client: our search answers with whole definitions.

Run: python examples/openai_tool_search.py servers.json MODEL "Who changed README.md last?"
"""

import asyncio
import json
import sys

from openai import AsyncOpenAI

from toolsearch import Proxy

MAX_TURNS = 20
QUERY = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
SEARCH = {
    "type": "tool_search",
    "execution": "client",
    "description": "Load tools for a task.",
    "parameters": QUERY | {"additionalProperties": False},
}


def as_deferred(tool: dict) -> dict:
    about = {"description": tool.get("description", ""), "parameters": tool["inputSchema"]}
    named = {"type": "function", "name": tool["name"]}
    return {**named, "strict": False, "defer_loading": True, **about}


async def main(config: str, model: str, request: str) -> str:
    # The API does the deferring here, so the proxy lists every tool.
    async with Proxy.open(config, mode="false") as proxy, AsyncOpenAI() as client:
        tools = {tool["name"]: as_deferred(tool) for tool in await proxy.list_tools()}
        items = [{"role": "user", "content": request}]
        for _ in range(MAX_TURNS):
            reply = await client.responses.create(model=model, input=items, tools=[SEARCH])
            calls = [i for i in reply.output if i.type in ("tool_search_call", "function_call")]
            if not calls:
                return reply.output_text
            items += reply.output
            for call in calls:
                if call.type == "tool_search_call":
                    found = await proxy.search(call.arguments["query"], limit=5)
                    rows = found["tools"] + found["more"]
                    hits = [tools[n] for row in rows for n in (row["name"], *row.get("also", ()))]
                    output = {"type": "tool_search_output", "execution": "client", "tools": hits}
                else:
                    result = await proxy.call(call.name, json.loads(call.arguments))
                    text = "\n".join(block.get("text", "") for block in result["content"])
                    output = {"type": "function_call_output", "output": text}
                items.append(output | {"call_id": call.call_id, "status": "completed"})
    sys.exit(f"The model gave no answer in {MAX_TURNS} turns.")


if __name__ == "__main__":
    print(asyncio.run(main(*sys.argv[1:])))
