"""The live benchmark against a scripted endpoint. This shows its plumbing, and no accuracy."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bench.data.sets import Labelled
from bench.harness.catalogs import Catalog
from bench.harness.chat import Chat
from bench.live import MAX_REQUESTS, attempts, summary
from tests.harness.workshop import tool
from toolsearch.errors import ToolsearchError

SERVERS = {
    "git": {"tools": [tool("log", "Show the history of commits."), tool("status")]},
    "sky": {"tools": [tool("forecast", "Get the weather for a city."), tool("status")]},
}
TASKS = {
    "weather in Oslo": ("sky", "forecast"),
    "pick the wrong one": ("git", "log"),
    "use a name that two servers have": ("git", "status"),
    "only talk": ("git", "log"),
    "search for ever": ("git", "log"),
    "be too large": ("git", "log"),
}


def calling(name, /, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    message = {"role": "assistant", "tool_calls": [{"id": "c1", "function": function}]}
    return 200, {"choices": [{"message": message}], "usage": {"prompt_tokens": 100}}


def model(body):
    task, last = body["messages"][1]["content"], body["messages"][-1]
    deferred = "call_tool" in [each["function"]["name"] for each in body["tools"]]

    def pick(name):
        return calling("call_tool", name=name) if deferred else calling(name)

    if task == "weather in Oslo":
        if deferred and last["role"] != "tool":
            return calling("search_tools", query=task)
        return pick(
            json.loads(last["content"])["tools"][0]["name"] if deferred else "sky__forecast"
        )
    if task == "only talk":
        message = {"role": "assistant", "content": "No."}
        return 200, {"choices": [{"message": message}], "usage": {"prompt_tokens": 100}}
    if task == "search for ever":
        return calling("search_tools", limit="many")
    if task == "be too large":
        return 400, {"error": "too many tools"}
    return pick("sky__forecast" if task == "pick the wrong one" else "status")


@pytest.fixture
def endpoint():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.seen.append((self.path, self.headers["Authorization"], body))
            status, answer = server.script(body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.script = [], model
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_each_pick_is_scored_upfront_and_deferred(endpoint, tmp_path):
    tasks = [Labelled(query, query, frozenset([key])) for query, key in TASKS.items()]
    chat = Chat(endpoint.url, "scripted", "key")
    made = list(attempts(tmp_path, "live", Catalog(SERVERS, tasks), chat))

    outcomes = ["right", "wrong", "wrong", "no pick", "no pick", "rejected"]
    assert [attempt.outcome for attempt in made] == outcomes * 2
    upfront, deferred = made[:6], made[6:]
    assert [len(a.input_tokens) for a in upfront] == [1, 1, 1, 1, MAX_REQUESTS, 0]
    assert [len(a.input_tokens) for a in deferred] == [2, 1, 1, 1, MAX_REQUESTS, 0]
    assert summary("deferred", deferred)[:-1] == ["deferred", "1 of 6", "2", "2", "1", "2.2", "220"]

    assert {seen[:2] for seen in endpoint.seen} == {("/v1/chat/completions", "Bearer key")}
    first, last = ([t["function"]["name"] for t in endpoint.seen[at][2]["tools"]] for at in (0, -1))
    assert first == ["git__log", "git__status", "sky__forecast", "sky__status"]
    assert last == ["search_tools", "call_tool"]


def test_a_busy_endpoint_is_asked_again_and_gets_no_key_unless_one_is_given(endpoint):
    answers = iter([(429, {}), calling("work")])
    endpoint.script = lambda body: next(answers)
    completion = Chat(endpoint.url, "scripted", None, pauses=[0]).complete([], [])
    assert [call.name for call in completion.calls] == ["work"]
    assert [key for _, key, _ in endpoint.seen] == [None, None]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [((401, {"error": "bad key s3cret"}), "HTTP 401"), ((200, []), "not answer with a chat")],
)
def test_a_fault_of_the_endpoint_stops_the_run_and_does_not_show_the_key(endpoint, answer, cause):
    endpoint.script = lambda body: answer
    with pytest.raises(ToolsearchError, match=cause) as raised:
        Chat(endpoint.url, "scripted", "s3cret").complete([], [])
    assert "s3cret" not in str(raised.value)
