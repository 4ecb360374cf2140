"""An agent loop for any OpenAI-compatible chat endpoint. The model searches, then calls.

Run: python examples/tool_loop.py servers.json MODEL "Who changed README.md last?"
"""

import asyncio
import json
import sys

from openai import AsyncOpenAI

from toolsearch import Proxy

MAX_TURNS = 20


def as_function(tool: dict) -> dict:
    about = {"description": tool.get("description", ""), "parameters": tool["inputSchema"]}
    return {"type": "function", "function": {"name": tool["name"], **about}}


async def main(config: str, model: str, request: str) -> str:
    async with Proxy.open(config, mode="true") as proxy, AsyncOpenAI() as client:
        # `search_tools` and the call tools. The list stays the same, so the prompt cache holds.
        tools = [as_function(tool) for tool in await proxy.list_tools()]
        messages = [
            {"role": "system", "content": proxy.instructions},
            {"role": "user", "content": request},
        ]
        for _ in range(MAX_TURNS):
            reply = await client.chat.completions.create(
                model=model, messages=messages, tools=tools
            )
            message = reply.choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message)
            for call in message.tool_calls:
                # A refusal is a result too, which tells the model what to do next.
                result = await proxy.call(call.function.name, json.loads(call.function.arguments))
                text = "\n".join(block.get("text", "") for block in result["content"])
                messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
    sys.exit(f"The model gave no answer in {MAX_TURNS} turns.")


if __name__ == "__main__":
    print(asyncio.run(main(*sys.argv[1:])))
