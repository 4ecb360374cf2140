"""Talks to the real proxy with the SDK's client, and reports what that client was sent."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolsearch.catalog.names.public import CALL_TOOL, RUN_SCRIPT, SEARCH_TOOLS
from toolsearch.catalog.text import tokens
from toolsearch.catalog.tool import definition_tokens
from toolsearch.config.environment import PROCESS
from toolsearch.demo.functions import SERVERS
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json

if TYPE_CHECKING:
    from mcp import Client

EXAMPLE_REQUEST = "make a string safe to put in an HTML page"
# What a model would write after reading the schema of the tool that it found.
_EXAMPLE_CALL = {
    "name": "html__escape",
    "arguments": {"s": "Fish & <b>chips</b>"},
}
_EXAMPLE_SCRIPT = """\
months = [{"year": year, "month": month} for year in (2030, 2031) for month in range(1, 13)]
[f"{m['year']}-{m['month']:02}-13" for m in months
 if await call_tool("calendar__weekday", {**m, "day": 13}) == 4]  # Friday"""


def default_folder() -> Path:
    """In a checkout, its own `indexes/`."""
    indexes = Path(__file__).parents[2] / "indexes"
    return (indexes if (indexes / "README.md").is_file() else PROCESS.state_dir) / "demo"


def write_config(folder: Path, *, scripts: bool = False) -> Path:
    module = ["-P", "-m", "toolsearch.demo.stdlib_server"]
    config = {
        "mcpServers": {
            name: {"command": sys.executable, "args": [*module, name]} for name in SERVERS
        },
        # A second run should show what the first did, not what it learned from it.
        "toolSearch": {"learn": False, "scripts": scripts},
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / ("demo-scripts.json" if scripts else "demo.json")
    path.write_text(json.dumps(config, indent=2), encoding="utf-8")
    return path


async def tell(config: Path, folder: Path, request: str) -> Json:
    async with _client(config, folder, "false") as client:
        story: Json = {"upfront": await _resident(client), "query": request}
    async with _client(config, folder, "true") as client:
        story["deferred"] = await _resident(client)
        found = await client.call_tool(SEARCH_TOOLS, {"query": request})
        if not found.is_error:
            story["answer"] = json.loads(_text(found))
            names = [hit["name"] for hit in story["answer"]["tools"]]
            if request == EXAMPLE_REQUEST and _EXAMPLE_CALL["name"] in names:
                story["call"] = _EXAMPLE_CALL
                story["result"] = _text(await client.call_tool(CALL_TOOL, _EXAMPLE_CALL))
    if found.is_error:
        raise ToolsearchError(_text(found))
    if "call" in story:
        # A proxy of its own, so that the costs above are those of the default, with scripts off.
        async with _client(write_config(folder, scripts=True), folder, "true") as client:
            answer = _text(await client.call_tool(RUN_SCRIPT, {"code": _EXAMPLE_SCRIPT}))
            story["script"] = {"code": _EXAMPLE_SCRIPT, "answer": answer}
    return story


def _client(config: Path, folder: Path, mode: str) -> "Client":
    from mcp import Client, StdioServerParameters

    serve = ["serve", "--config", str(config), "--index", str(folder), "--mode", mode]
    arguments = ["-P", "-m", "toolsearch", *serve]
    return Client(
        StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    )


async def _resident(client: "Client") -> Json:
    tools = (await client.list_tools()).tools
    cost = sum(
        definition_tokens(tool.model_dump(by_alias=True, exclude_none=True)) for tool in tools
    )
    return {"tools": len(tools), "tokens": round(cost + tokens(client.instructions or ""))}


def _text(result: Any) -> str:
    return str(result.content[0].text)
