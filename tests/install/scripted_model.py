"""A model endpoint that searches, calls the best hit, and stops, in four APIs' own dialects.

Run as a program, it serves while one client runs, then writes down the requests that it got:

    python scripted_model.py JOB.json
"""

import json
import re
import socket
import struct
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

RESULT_KINDS = ("tool_result", "function_call_output", "custom_tool_call_output")
_FIRST_HIT = re.compile(r'"tools":\[\{"name":"([\w-]+)"')


def walk(value):
    yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from walk(item)


def objects(value):
    return [item for item in walk(value) if isinstance(item, dict)]


def text_of(value):
    return "\n".join(item for item in walk(value) if isinstance(item, str))


def conversation(request):
    return [request.get(key) for key in ("messages", "input", "contents")]


def results(request):
    """The text of each tool result so far."""
    return [
        text_of(item)
        for item in objects(conversation(request))
        if item.get("type") in RESULT_KINDS
        or item.get("role") == "tool"
        or "functionResponse" in item
    ]


def find_tool(request, suffix):
    """Its name and its namespace, among the tools offered and those that the client has loaded."""
    loaded = [item.get("tools") for item in objects(conversation(request))]
    offered = objects([request.get("tools"), loaded])
    for item in offered:
        if isinstance(item.get("name"), str) and item["name"].endswith(suffix):
            holders = [o["name"] for o in offered if "name" in o and item in o.get("tools", ())]
            return {"name": item["name"], **({"namespace": holders[0]} if holders else {})}
    return None


def next_step(request, script):
    """A tool and its arguments, or None to stop."""
    if script is None:
        return None
    if "steps" in script:  # Each is a tool and its arguments, whatever came of the last.
        kinds = [item.get("type") for item in objects(conversation(request))]
        done = len(results(request)) + kinds.count("tool_search_output")
        return next(iter(script["steps"][done:]), None)
    seen = results(request)
    if not seen and (tool := find_tool(request, "search_tools")):
        return tool, {"query": script["query"]}
    if len(seen) == 1 and (hit := _FIRST_HIT.search(seen[0].replace("\\", ""))):
        return find_tool(request, "call_tool"), {"name": hit[1], "arguments": script["arguments"]}
    has_own_search = any(tool.get("type") == "tool_search" for tool in request.get("tools", ()))
    if has_own_search and "tool_search_output" not in text_of(conversation(request)):
        return {"name": "tool_search"}, {"query": "toolsearch search_tools call_tool"}
    return None


def wait_at_gate(script, done):
    """With `gate`, a folder, the model notes its first result there, and waits to be let on."""
    if script and "gate" in script and done == 1:
        Path(script["gate"], "reached").touch()
        while not Path(script["gate"], "open").exists():
            time.sleep(0.05)


def last_step(request):
    """Cline asks again until the model ends the task with a tool."""
    tool = find_tool(request, "submit_and_exit")
    return tool and (tool, {"summary": "The task is done.", "verified": True})


def anthropic(step, call_id):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": call_id, "type": "message", "role": "assistant", "content": [], "usage": usage}
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."})]
    if step:  # A tool, then the arguments of each call to it in this turn.
        blocks = [
            (
                {"type": "tool_use", "id": f"{call_id}_{at}", "name": step[0]["name"], "input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
            )
            for at, arguments in enumerate(step[1:])
        ]
    content = [
        event
        for at, (block, delta) in enumerate(blocks)
        for event in (
            {"type": "content_block_start", "index": at, "content_block": block},
            {"type": "content_block_delta", "index": at, "delta": delta},
            {"type": "content_block_stop", "index": at},
        )
    ]
    stop = {"stop_reason": "tool_use" if step else "end_turn"}
    return [
        {"type": "message_start", "message": {**message, "model": "scripted"}},
        *content,
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(step, call_id):
    said = [{"type": "output_text", "text": "Done."}]
    item = {"type": "message", "role": "assistant", "id": call_id, "content": said}
    if step and step[0]["name"] == "tool_search":
        item = {"type": "tool_search_call", "call_id": call_id, "execution": "client"}
        item["arguments"] = step[1]
    elif step:
        item = {"type": "function_call", "call_id": call_id, "arguments": json.dumps(step[1])}
        item |= step[0]
    return [
        {"type": "response.created", "response": {"id": call_id}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": call_id}},
    ]


def chat(step, call_id):
    delta = {"role": "assistant", "content": "Done."}
    if step:
        function = {"name": step[0]["name"], "arguments": json.dumps(step[1])}
        call = {"index": 0, "id": call_id, "type": "function", "function": function}
        delta = {"role": "assistant", "tool_calls": [call]}
    finish = {"delta": {}, "finish_reason": "tool_calls" if step else "stop"}
    return [{"id": call_id, "choices": [{"index": 0, **c}]} for c in ({"delta": delta}, finish)]


def gemini(step, call_id):
    part = {"functionCall": {**step[0], "args": step[1]}} if step else {"text": "Done."}
    content = {"role": "model", "parts": [part]}
    return [{"candidates": [{"content": content, "finishReason": "STOP", "index": 0}]}]


DIALECTS = {
    "/messages": anthropic,
    "/responses": responses,
    "/chat/completions": chat,
    ":streamGenerateContent": gemini,
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        dialect = next((DIALECTS[end] for end in DIALECTS if path.endswith(end)), None)
        if dialect is None:
            self.send_error(404)
            return
        request = json.loads(body)
        self.server.requests.append(request)
        wait_at_gate(self.server.script, len(results(request)))
        step = next_step(request, self.server.script) or last_step(request)
        events = dialect(step, f"c{len(self.server.requests)}")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            kind = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{kind}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


def raise_loopback():
    """A new network namespace has one interface, and it is down."""
    import fcntl

    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def main(job_file):
    job = json.loads(Path(job_file).read_text())
    if job["isolated"]:
        raise_loopback()
    with ThreadingHTTPServer(("127.0.0.1", job["port"]), Handler) as server:
        server.requests, server.script = [], job["script"]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            done = subprocess.run(
                job["command"], env=job["env"], stdin=subprocess.DEVNULL, timeout=job["seconds"]
            )
        finally:
            Path(job["record"]).write_text(json.dumps(server.requests))
    return done.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
