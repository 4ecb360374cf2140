"""Each example, run as a program against a scripted model on loopback.

The model searches, calls whichever tool came first, and answers with that call's result. So the
right answer needs the example's search, its ranking and its call to work.
"""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from tests.downstream.oauth.loopback import Loopback
from tests.harness.workshop import tool
from tests.published.rig import Rig

EXAMPLES = Path(__file__).parents[2] / "examples"
QUERY, ARGUMENTS = "will it rain tomorrow", {"city": "Oslo"}
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


class Model(Loopback):
    def __init__(self, search=None, arguments=ARGUMENTS):
        super().__init__()
        self.search, self.arguments, self.requests = search or {"query": QUERY}, arguments, []

    def app(self):
        def route(path, script):
            async def reply(request):
                self.requests.append(body := await request.json())
                turn = len(self.requests)
                about = {"id": f"r{turn}", "model": body["model"], "created_at": 1}
                return JSONResponse(about | script(turn, body))

            return Route(f"/v1/{path}", reply, methods=["POST"])

        apis = {
            "chat/completions": self.chat,
            "messages": self.messages,
            "responses": self.responses,
        }
        return Starlette(routes=[route(path, script) for path, script in apis.items()])

    def chat(self, turn, body):
        last = body["messages"][-1]["content"]
        if turn == 3:
            return {"choices": [{"message": {"role": "assistant", "content": last}}]}
        name, arguments = "search_tools", self.search
        if turn == 2:
            best = json.loads(last)["tools"][0]["name"]
            name, arguments = "call_tool", {"name": best, "arguments": self.arguments}
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"type": "function", "id": f"c{turn}", "function": function}
        return {"choices": [{"message": {"role": "assistant", "tool_calls": [call]}}]}

    def messages(self, turn, body):
        block = {"type": "tool_use", "id": f"c{turn}", "name": "search_tools", "input": self.search}
        if turn > 1:
            (result,) = body["messages"][-1]["content"]
            assert result["tool_use_id"] == f"c{turn - 1}"
            content = result["content"]
            if turn == 2:
                assert {each["type"] for each in content} == {"tool_reference"}
                block |= {"name": content[0]["tool_name"], "input": self.arguments}
            else:
                text = content if isinstance(content, str) else content[0]["text"]
                block = {"type": "text", "text": text}
        reason = "end_turn" if turn == 3 else "tool_use"
        usage = {"input_tokens": 1, "output_tokens": 1}
        return {"role": "assistant", "content": [block], "stop_reason": reason, "usage": usage}

    def responses(self, turn, body):
        last, call = (
            body["input"][-1],
            {"id": f"i{turn}", "call_id": f"c{turn}", "status": "completed"},
        )
        if turn == 1:
            search = {"type": "tool_search_call", "execution": "client", "arguments": self.search}
            return {"output": [call | search]}
        assert last["call_id"] == f"c{turn - 1}"
        if turn == 2:
            function = {"name": last["tools"][0]["name"], "arguments": json.dumps(self.arguments)}
            return {"output": [call | function | {"type": "function_call"}]}
        content = [{"type": "output_text", "text": last["output"], "annotations": []}]
        return {"output": [{"type": "message", "id": "m", "role": "assistant", "content": content}]}


@pytest.fixture
def run(shop):
    if not all(map(find_spec, ("anthropic", "openai", "pydantic_ai"))):
        pytest.skip("The examples' libraries are absent. Install toolsearch[examples].")
    shop.server("git", [tool("blame", "Show who last changed each line of a file.")])
    shop.server("sky", [tool("forecast", "Get the weather forecast for a city.", CITY)])

    def run(name, model, *arguments):
        env = Rig(shop.folder).environment | {"OPENAI_API_KEY": "-", "ANTHROPIC_API_KEY": "-"}
        env |= {"OPENAI_BASE_URL": f"{model.origin}/v1", "ANTHROPIC_BASE_URL": model.origin}
        command = [sys.executable, EXAMPLES / name, *arguments, "Help me."]
        with model:
            done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=200)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def is_forecast(answer):
    return (answer["tool"], answer["arguments"]) == ("forecast", ARGUMENTS)


@pytest.mark.heavy
def test_the_plain_loop_sends_two_tools_and_calls_a_third(run, shop):
    model = Model()
    assert is_forecast(run("tool_loop.py", model, shop.config, "scripted"))
    for request in model.requests:
        assert [t["function"]["name"] for t in request["tools"]] == ["search_tools", "call_tool"]


@pytest.mark.heavy
def test_anthropic_gets_every_tool_deferred_and_references_to_them(run, shop):
    model = Model()
    assert is_forecast(run("anthropic_tool_reference.py", model, shop.config, "scripted"))
    deferred = {t["name"]: t.get("defer_loading") for t in model.requests[0]["tools"]}
    assert deferred == {"search_tools": None, "git__blame": True, "sky__forecast": True}


@pytest.mark.heavy
def test_openai_gets_only_the_search_and_then_whole_definitions(run, shop):
    model = Model()
    assert is_forecast(run("openai_tool_search.py", model, shop.config, "scripted"))
    assert [t["type"] for t in model.requests[0]["tools"]] == ["tool_search"]
    loaded = model.requests[1]["input"][-1]
    assert (loaded["type"], loaded["tools"][0]["parameters"]) == ("tool_search_output", CITY)


@pytest.mark.heavy
def test_pydantic_ai_ranks_by_meaning(run):
    model = Model({"queries": ["calendar question"]}, {"year": 2028})  # No word of a tool's.
    assert run("pydantic_ai_strategy.py", model, "openai:gpt-5.4") is True
    assert model.requests[1]["input"][-1]["type"] == "tool_search_output"


def test_each_example_is_under_60_lines():
    lengths = {f.name: len(f.read_bytes().splitlines()) for f in EXAMPLES.glob("*.py")}
    assert max(lengths.values()) < 60, lengths
