"""Real work in each published server, by search and then call, with the SDK's own client."""

import json
import os
import subprocess
from contextlib import asynccontextmanager, nullcontext
from unittest import mock

import pytest
from mcp import Client
from mcp_types import CallToolResult

from tests.published.installed import clean_environment, npm_program, python_program
from tests.published.rig import entry, text_of
from toolsearch import Proxy

pytestmark = [pytest.mark.heavy, pytest.mark.anyio]


async def search_then_call(call, query, expected, /, **arguments):
    """What a model does: find the tool in its own words, read the schema, and call it."""
    found = json.loads(await call("search_tools", {"query": query}))
    hits = {hit["name"]: hit for hit in [*found["tools"], *found["more"]][:5]}
    assert expected in hits, found
    if "inputSchema" not in hits[expected]:
        selected = json.loads(await call("search_tools", {"query": f"select:{expected}"}))
        hits[expected] = selected["tools"][0]
    assert set(arguments) <= set(hits[expected]["inputSchema"].get("properties", ()))
    route = hits[expected].get("callWith", "call_tool")
    return await call(route, {"name": expected, "arguments": arguments})


def caller_of(client):
    async def call(name, arguments):
        return text_of(await client.call_tool(name, arguments))

    return call


@asynccontextmanager
async def reach(rig, route):
    """The listed names and a way to call, over stdio in either era, HTTP or the Python API."""
    if route == "python":
        # Other people's servers must get none of this process's variables.
        with mock.patch.dict(os.environ, rig.environment, clear=True):
            async with Proxy.open(cwd=rig.home) as proxy:

                async def call(name, arguments):
                    return text_of(CallToolResult.model_validate(await proxy.call(name, arguments)))

                yield {tool["name"] for tool in await proxy.list_tools()}, call
        return
    with rig.http_proxy() if route == "http" else nullcontext() as url:
        async with Client(url) if url else rig.proxy(route) as client:
            yield {tool.name for tool in (await client.list_tools()).tools}, caller_of(client)


def git(repository, *arguments):
    environment = clean_environment(repository.parent)
    command = ["git", "-C", repository, *arguments]
    return subprocess.check_output(command, env=environment, text=True)


@pytest.mark.parametrize("route", ["legacy", "modern", "http", "python"])
async def test_five_servers_behind_one_proxy_each_do_real_work(rig, tmp_path, route):
    project = tmp_path / "project"
    project.mkdir()
    git(project, "init", "--quiet")
    git(project, "config", "user.name", "test")
    git(project, "config", "user.email", "test@example.com")
    graph = tmp_path / "memory.jsonl"
    servers = {
        "files": entry([*npm_program("server-filesystem"), str(project)]),
        "memory": entry(npm_program("server-memory"), env={"MEMORY_FILE_PATH": str(graph)}),
        "everything": entry(npm_program("server-everything")),
        "git": entry(python_program("mcp-server-git")),
        "time": entry(python_program("mcp-server-time")),
    }
    rig.configure(servers, mode="true")
    async with reach(rig, route) as (listed, call):
        assert listed == {"search_tools", "call_tool", "call_destructive_tool"}

        async def do(query, expected, /, **arguments):
            return await search_then_call(call, query, expected, **arguments)

        plan = project / "plan.txt"
        await do("write a new file", "files__write_file", path=str(plan), content="naïve ✓\n")
        assert plan.read_text(encoding="utf-8") == "naïve ✓\n"
        assert "naïve ✓" in await do("read a text file", "files__read_text_file", path=str(plan))

        where = {"repo_path": str(project)}
        await do("add files to the staging area", "git__git_add", **where, files=["plan.txt"])
        await do("commit my changes", "git__git_commit", **where, message="Add the plan")
        assert git(project, "show", "--format=%s", "--name-only").split("\n\n") == [
            "Add the plan",
            "plan.txt\n",
        ]
        assert "Add the plan" in await do("show the commit logs", "git__git_log", **where)

        entities = [{"name": "plan", "entityType": "file", "observations": ["is committed"]}]
        await do("create entities in the graph", "memory__create_entities", entities=entities)
        assert "is committed" in graph.read_text()
        assert "is committed" in await do("search for nodes", "memory__search_nodes", query="plan")

        zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
        later = await do("convert between timezones", "time__convert_time", time="12:00", **zones)
        assert "T21:00:00+09:00" in json.loads(later)["target"]["datetime"]

        assert "42" in await do("sum of two numbers", "everything__get-sum", a=19, b=23)


@pytest.mark.parametrize("era", ["legacy", "modern"])
@pytest.mark.parametrize(
    ("transport", "declared"),
    [("streamableHttp", {"type": "http"}), ("sse", {"type": "sse"}), ("sse", {})],
    ids=["http", "sse", "sse-by-fallback"],
)
async def test_everything_works_as_a_remote_server(rig, era, transport, declared):
    with rig.remote_everything(transport) as url:
        servers = {"everything": {"url": url, **declared}}
        async with rig.proxied(servers, era=era, mode="true") as client:
            query, name = "sum of two numbers", "everything__get-sum"
            assert "42" in await search_then_call(caller_of(client), query, name, a=19, b=23)
