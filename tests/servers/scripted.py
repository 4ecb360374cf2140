"""A server that does what a spec file says: `scripted.py SPEC [--http]`.

It shares no code with the proxy, and speaks both eras. The spec is read again for every request,
and all that arrives is appended to `SPEC.journal`. A call's `do` argument picks what happens; see
the `do_` methods. Spec keys:

    tools, prompts, resources, templates, instructions   what it lists
    app_tools  what it lists in place of `tools` once it is told that its client draws Apps
    prompt_content   the block that every prompt answers with
    serial     on stdio: it reads nothing while it answers
    eras       ["legacy"], ["modern"] or both
    page_size, page_fault ("loop" or "error"), raw_tools (JSON text in place of the list)
    empty_cursor   "next" or "end": what it means by a `nextCursor` of ""
    ttl_ms, announces   how long its list of tools may be cached, and whether it says `listChanged`
    at_start   "hang", "exit", "banner", "flood", "stubborn" or "grandchild"
    on_probe   "ignore" or "exit", for a legacy server that is sent `server/discover`
    stamped    its tools' descriptions hold the time, so no two lists are the same
    echoes     on stdio: a call with no `do` gets its own line back, as `structuredContent`
    announces_early   it says that its tools have changed before it answers a ping
    quotes_ids   it answers with each id as a string
    ignores_pings   it answers none
    tools_seconds   its list of tools takes this long
    resources_fault, resources_seconds   its list of resources fails, or takes this long
    needs_roots   it asks for roots before it lists its tools
    token, lost_status, probe_status, get_status   over HTTP: the bearer token that it insists on,
               and its status for a session that it has lost, for `server/discover` and for GET
    away       over HTTP: the status that a gateway gives every request meanwhile
    tls        over HTTP: the file that has its certificate and key
    sse        over HTTP: it speaks only the older HTTP+SSE transport
"""

import itertools
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

SPEC = Path(sys.argv[1])
VERSION = "io.modelcontextprotocol/protocolVersion"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
lock, recording = threading.Lock(), threading.Lock()
ids = itertools.count(1)
counter = itertools.count(1)
answers = {}
cancelled = {}
listeners = {}
subscribed = set()
broadcasts = []
own_resources = []
declared = {}


class Failure(Exception):
    pass


class Raw(str):
    """JSON text to send as it is."""


def spec():
    return json.loads(SPEC.read_text(encoding="utf-8"))


def record(event):
    # Windows appends in two steps.
    with recording, open(f"{SPEC}.journal", "a", encoding="utf-8") as journal:
        journal.write(json.dumps({"pid": os.getpid(), **event}) + "\n")


def text(value):
    return {"content": [{"type": "text", "text": json.dumps(value)}]}


def announce(method, params, wanted):
    for request_id, (send, filters) in list(listeners.items()):
        if wanted(filters):
            tagged = {**params, "_meta": {SUBSCRIPTION: request_id}}
            send({"jsonrpc": "2.0", "method": method, "params": tagged})
    if "uri" not in params or params["uri"] in subscribed:
        for send in broadcasts:
            send({"jsonrpc": "2.0", "method": method, "params": params})


class Request:
    def __init__(self, message, send, headers=None):
        self.id, self.method, self.send = message["id"], message["method"], send
        self.params = message.get("params") or {}
        self.meta = self.params.get("_meta") or {}
        self.modern = VERSION in self.meta
        self.headers = headers
        self.spec = spec()
        self.cancelled = cancelled[self.id] = threading.Event()

    def answer(self):
        try:
            eras = self.spec.get("eras", ["legacy"])
            handler = getattr(self, self.method.replace("/", "_"), None)
            if self.modern and "modern" not in eras and self.spec.get("on_probe"):
                return os._exit(1) if self.spec["on_probe"] == "exit" else None
            if handler is None or ("modern" if self.modern else "legacy") not in eras:
                raise Failure({"code": -32601, "message": "Method not found"})
            result = handler()
            if isinstance(result, Raw):
                return self.send(Raw(f'{{"result":{result},"jsonrpc":"2.0","id":{self.id}}}'))
            body = {"result": {"resultType": "complete", **result} if self.modern else result}
        except Failure as failure:
            body = {"error": failure.args[0]}
        finally:
            cancelled.pop(self.id, None)
        if not self.cancelled.is_set():
            key = str(self.id) if self.spec.get("quotes_ids") else self.id
            self.send({"jsonrpc": "2.0", "id": key, **body})
        return None

    def notify(self, method, **params):
        self.send({"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params})

    def opening(self):
        announces = {"listChanged": self.spec.get("announces", True)}
        capabilities = {"tools": announces, "logging": {}, **self.spec.get("capabilities", {})}
        if "prompts" in self.spec:
            capabilities |= {"prompts": announces, "completions": {}}
        if "resources" in self.spec or "templates" in self.spec:
            capabilities["resources"] = {**announces, "subscribe": True}
        return {"capabilities": capabilities, "instructions": self.spec.get("instructions", "")}

    def initialize(self):
        declared.update(self.params.get("capabilities", {}))
        info = {"name": "scripted", "version": "1"}
        return {"protocolVersion": "2025-11-25", "serverInfo": info, **self.opening()}

    def server_discover(self):
        return {"supportedVersions": ["2026-07-28"], **self.opening()}

    def ping(self):
        if self.spec.get("announces_early"):
            self.do_announce()
        if self.spec.get("ignores_pings"):
            self.cancelled.set()
        return {}

    def logging_setLevel(self):
        return {}

    def tools_list(self):
        time.sleep(self.spec.get("tools_seconds", 0))
        if self.spec.get("needs_roots"):
            self.do_ask("roots/list", {})
        if "raw_tools" in self.spec:
            return Raw(f'{{"tools":{self.spec["raw_tools"]}}}')
        tools = self.spec["tools"]
        told = self.meta.get("io.modelcontextprotocol/clientCapabilities", declared)
        if "io.modelcontextprotocol/ui" in told.get("extensions", {}):
            tools = self.spec.get("app_tools", tools)
        if self.spec.get("stamped"):
            tools = [{**tool, "description": f"It is {time.time()}."} for tool in tools]
        if meaning := self.spec.get("empty_cursor"):
            if meaning == "end":
                return {"tools": tools, "nextCursor": ""}
            first = "cursor" not in self.params
            return {"tools": tools[:1], "nextCursor": ""} if first else {"tools": tools[1:]}
        start, size = int(self.params.get("cursor", 0)), self.spec.get("page_size", len(tools))
        if start and self.spec.get("page_fault") == "error":
            raise Failure({"code": -32603, "message": "the page is lost"})
        page = {"tools": tools[start : start + size]}
        if "ttl_ms" in self.spec:
            page["ttlMs"] = self.spec["ttl_ms"]
        if start + size < len(tools):
            page["nextCursor"] = str(size if self.spec.get("page_fault") else start + size)
        return page

    def prompts_list(self):
        return {"prompts": self.spec["prompts"]}

    def resources_list(self):
        time.sleep(self.spec.get("resources_seconds", 0))
        if self.spec.get("resources_fault"):
            raise Failure({"code": -32603, "message": "the list is lost"})
        return {"resources": self.spec.get("resources", []) + own_resources}

    def resources_templates_list(self):
        return {"resourceTemplates": self.spec.get("templates", [])}

    def prompts_get(self):
        said = text([SPEC.stem, self.params["name"], self.params.get("arguments")])
        said["content"][0] = self.spec.get("prompt_content", said["content"][0])
        return {"messages": [{"role": "user", "content": said["content"][0]}]}

    def resources_read(self):
        uri = self.params["uri"]
        if "missing" in uri:
            code = -32602 if self.modern else -32002
            raise Failure({"code": code, "message": "Resource not found", "data": {"uri": uri}})
        return {"contents": [{"uri": uri, "text": f"{SPEC.stem} has {uri}"}]}

    def resources_subscribe(self):
        self.resources_read()
        subscribed.add(self.params["uri"])
        return {}

    def resources_unsubscribe(self):
        subscribed.discard(self.params["uri"])
        return {}

    def completion_complete(self):
        reference = self.params["ref"]
        return {"completion": {"values": [SPEC.stem, reference.get("name") or reference["uri"]]}}

    def subscriptions_listen(self):
        wanted = self.params["notifications"]
        listeners[self.id] = (self.send, wanted)
        self.notify(
            "subscriptions/acknowledged", notifications=wanted, _meta={SUBSCRIPTION: self.id}
        )
        self.cancelled.wait()
        del listeners[self.id]
        return {}

    def tools_call(self):
        arguments = dict(self.params.get("arguments") or {})
        if "do" in arguments:
            return getattr(self, f"do_{arguments.pop('do')}")(**arguments)
        return text({"server": SPEC.stem, "tool": self.params["name"], "arguments": arguments})

    def do_return(self, result):
        return result

    def do_fail(self, error):
        raise Failure(error)

    def do_raw(self, start, middle, times, end, closing=""):
        return Raw(start + middle * times + closing * times + end)

    def do_introspect(self):
        seen = {"meta": self.meta, "headers": self.headers, "modern": self.modern}
        return text({"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ), **seen})

    def do_chatter(self, before="", after=""):
        """Prints text with no line end around an answer that has its id last."""
        answer = {"result": text("heard"), "jsonrpc": "2.0", "id": self.id}
        self.send(Raw(before + json.dumps(answer) + after))
        self.cancelled.set()
        return {}

    def do_count(self):
        return text(next(counter))

    def do_die(self):
        print("out of cheese", file=sys.stderr, flush=True)
        os._exit(7)

    def do_print(self, line, times=1):
        sys.stderr.write(f"{line}\n" * times)
        sys.stderr.flush()
        return text("printed")

    def do_hold(self, until=None, every=None):
        """Until the call is cancelled, or the file `until` exists. `every` spaces its progress."""
        while not self.cancelled.wait(0.02 if until else None) and not os.path.exists(until):
            if every:
                self.do_progress(1)
                time.sleep(every)
        return text(os.getpid())

    def do_write(self, until):
        """Heeds no cancellation, as a write that is under way would not."""
        while not os.path.exists(until):
            time.sleep(0.02)
        record({"method": "written"})
        return text("written")

    def do_later(self, until, method, params):
        """Answers now, and logs and asks once the file `until` exists."""

        def speak():
            self.do_write(until)
            self.do_log()
            record({"method": "was told", "params": self.do_ask(method, params)})

        threading.Thread(target=speak, daemon=True).start()
        return text("soon")

    def do_progress(self, steps, pause=0):
        for step in range(1, steps + 1):
            time.sleep(pause)
            token = self.meta["progressToken"]
            self.notify("progress", progressToken=token, progress=step, total=steps)
        return text("done")

    def do_log(self):
        for level in ("debug", "error"):
            self.notify("message", level=level, data=f"a line at {level}")
        return text("logged")

    def do_announce(self, kind="tools"):
        announce(f"notifications/{kind}/list_changed", {}, lambda f: f.get(f"{kind}ListChanged"))
        return text("announced")

    def do_note(self, uri):
        """A resource that only this process has."""
        own_resources.append({"uri": uri, "name": "note"})
        return self.do_announce("resources")

    def do_update(self, uri, times=1, padding=0):
        method = "notifications/resources/updated"
        params = {"uri": uri, **({"title": "x" * padding} if padding else {})}
        for _ in range(times):
            announce(method, params, lambda f: uri in f.get("resourceSubscriptions", ()))
        return text("updated")

    def do_ask(self, method, params, chatter="", after=None, n=None):
        if after:
            self.do_hold(after)
        print(chatter, end="", flush=True)
        if self.modern:
            if self.params.get("requestState") == "asked":
                return text({"result": self.params["inputResponses"]["the-question"]})
            asked = {"the-question": {"method": method, "params": params}}
            return {"resultType": "input_required", "inputRequests": asked, "requestState": "asked"}
        key = f"ask-{next(ids)}"
        answers[key] = queue.SimpleQueue()
        self.send({"jsonrpc": "2.0", "id": key, "method": method, "params": params})
        answer = answers[key].get()
        if "elicitationId" in params:
            self.notify("elicitation/complete", elicitationId=params["elicitationId"])
        return text({field: answer[field] for field in ("result", "error") if field in answer})

    def do_withdraw(self):
        self.notify("cancelled", requestId=[*answers][-1])
        return text("withdrawn")

    def do_need_url(self, question):
        if next(counter) == 1:
            data = {"elicitations": [question]}
            raise Failure({"code": -32042, "message": "Sign in first.", "data": data})
        return text("signed in")


def take(message, send, headers=None):
    """The request to answer, if the message is one."""
    record({**message, "headers": headers})
    if "method" not in message:
        answers.get(message["id"], queue.SimpleQueue()).put(message)
    elif message["method"] == "notifications/cancelled":
        cancelled.get(message["params"]["requestId"], threading.Event()).set()
    elif "id" in message:
        return Request(message, send, headers)
    return None


def encoded(message):
    return (message if isinstance(message, Raw) else json.dumps(message)).encode()


def serve_stdio():
    def send(message):
        with lock:
            sys.stdout.buffer.write(encoded(message) + b"\n")
            sys.stdout.buffer.flush()

    for line in sys.stdin.buffer:
        message = json.loads(line)
        if message.get("method") == "initialize":
            broadcasts[:] = [send]
        request = take(message, send)
        if request and request.spec.get("echoes") and b"tools/call" in line and b'"do"' not in line:
            said = json.dumps(request.tools_call()["content"])
            result = f'{{"content":{said},"structuredContent":{line.decode().strip()}}}'
            send(Raw(f'{{"jsonrpc":"2.0","id":{request.id},"result":{result}}}'))
        elif request and request.spec.get("serial"):
            request.answer()
        elif request:
            threading.Thread(target=request.answer, daemon=True).start()


def misbehave(how):
    if how == "hang":
        print("waiting for the database", file=sys.stderr, flush=True)
        time.sleep(600)
    elif how == "exit":
        sys.exit("no licence key")
    elif how == "banner":
        print('Welcome!\n{"level": "info"}\nReady: ', end="", flush=True)
    elif how == "flood":
        sys.stderr.write("noise on stderr\n" * 1_000_000)
    elif how in ("stubborn", "grandchild"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        sleeper = [sys.executable, "-S", "-c", "import time; time.sleep(600)"]
        record({"started": True, "pid": subprocess.Popen(sleeper).pid})


if __name__ == "__main__":
    record({"started": True})
    at_start = spec().get("at_start")
    misbehave(at_start)
    if "--http" in sys.argv:
        from scripted_http import serve_http

        serve_http(sys.modules[__name__])
    serve_stdio()
    if at_start == "stubborn":
        time.sleep(600)
    os._exit(0)
