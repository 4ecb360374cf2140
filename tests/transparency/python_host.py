"""A program that uses `Proxy`, and takes its orders as JSON-RPC so that any client can drive it.

Its argument is the options of `Proxy.open`, as JSON.
"""

import asyncio
import json
import sys
from decimal import Decimal

from tests.transparency import exact
from toolsearch import Proxy


def send(**message):
    sys.stdout.buffer.write(exact.line(message))
    sys.stdout.buffer.flush()


def integer(text):
    return Decimal(text) if text == "-0" else int(text)


async def receive():
    line = await asyncio.to_thread(sys.stdin.buffer.readline)
    return json.loads(line, parse_float=Decimal, parse_int=integer) if line else None


async def elicit(params):
    send(id="question", method="elicitation/create", params=params)
    return (await receive())["result"]


async def main(options):
    async with Proxy.open(**options, elicit=elicit) as proxy:
        while message := await receive():
            match message["method"], message["params"]:
                case "initialize", _:
                    result = {"instructions": proxy.instructions, "capabilities": {"tools": {}}}
                case "tools/list", _:
                    result = {"tools": await proxy.list_tools()}
                case "tools/call", params:
                    result = await proxy.call(params["name"], params.get("arguments"))
                case _:
                    continue
            send(id=message["id"], result=result)


if __name__ == "__main__":
    asyncio.run(main(json.loads(sys.argv[1])))
