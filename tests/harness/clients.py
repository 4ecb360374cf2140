"""Raw JSON-RPC clients of either era, so that tests see exactly what is on the wire."""

import contextlib
import itertools
import json
import threading
from concurrent.futures import Future

import httpx

from tests.harness.waiting import PATIENCE, until

MODERN, LEGACY = "2026-07-28", "2025-11-25"
META = "io.modelcontextprotocol/"
ALL_CAPABILITIES = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}


class RemoteError(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code, self.data = error["code"], error.get("data")


def text_of(result):
    return result["content"][0]["text"]


def value_of(result):
    assert not result.get("isError"), result
    return json.loads(text_of(result))


def refusal_of(result):
    assert result.get("isError") is True, result
    return text_of(result)


class Client:
    """`answer(method, params)` answers the proxy's questions, however they come."""

    def __init__(self, modern=False, capabilities=None, answer=None, name="test", version=LEGACY):
        self.modern, self.answer, self.version = modern, answer, version
        default = ALL_CAPABILITIES if answer else {}
        self.capabilities = default if capabilities is None else capabilities
        self.info = {"name": name, "version": "1"}
        self.notifications, self.questions, self.strays = [], [], []
        self._ids, self._waiting = itertools.count(1), {}

    def open(self):
        if self.modern:
            self.opening = self.request("server/discover")
        else:
            hello = {"capabilities": self.capabilities, "clientInfo": self.info}
            self.opening = self.request("initialize", protocolVersion=self.version, **hello)
            self.notify("notifications/initialized")
        return self

    def start(self, method, **params):
        """Sends one request, and returns the future of its whole answer, with `id` on it."""
        if self.modern:
            params["_meta"] = {
                f"{META}protocolVersion": MODERN,
                f"{META}clientCapabilities": self.capabilities,
                f"{META}clientInfo": self.info,
                **params.get("_meta", {}),
            }
        future = Future()
        future.id = next(self._ids)
        self._waiting[future.id] = future
        self.send({"jsonrpc": "2.0", "id": future.id, "method": method, "params": params})
        return future

    def finish(self, future):
        answer = future.result(PATIENCE)
        if "error" in answer:
            raise RemoteError(answer["error"])
        return answer["result"]

    def request(self, method, **params):
        result = self.finish(self.start(method, **params))
        while result.get("resultType") == "input_required" and self.answer:
            asked = result["inputRequests"]
            self.questions += asked.values()
            answers = {key: self.answer(q["method"], q.get("params")) for key, q in asked.items()}
            retry = {"inputResponses": answers, "requestState": result["requestState"]}
            result = self.finish(self.start(method, **params, **retry))
        return result

    def notify(self, method, **params):
        self.send({"jsonrpc": "2.0", "method": method, "params": params})

    def cancel(self, future):
        self.notify("notifications/cancelled", requestId=future.id)

    def tools(self):
        return {tool["name"]: tool for tool in self.request("tools/list")["tools"]}

    def direct(self, tool, /, _meta=None, **arguments):
        meta = {"_meta": _meta} if _meta else {}
        return self.request("tools/call", name=tool, arguments=arguments, **meta)

    def call(self, tool, /, _meta=None, **arguments):
        return self.direct("call_tool", _meta, name=tool, arguments=arguments)

    def destroy(self, tool, /, **arguments):
        return self.direct("call_destructive_tool", name=tool, arguments=arguments)

    def start_call(self, tool, /, **arguments):
        return self.start(
            "tools/call", name="call_tool", arguments={"name": tool, "arguments": arguments}
        )

    def script(self, code, _meta=None):
        return self.direct("run_script", _meta, code=code)

    def search(self, query, **options):
        return value_of(self.direct("search_tools", query=query, **options))

    def found(self, query, **options):
        answer = self.search(query, **options)
        hits = answer["tools"] + answer["more"]
        return [name for hit in hits for name in (hit["name"], *hit.get("also", ()))]

    def listen(self, **wanted):
        """Opens a modern client's stream of changes. A legacy client needs none."""
        if not self.modern:
            return None
        before = len(self.heard("subscriptions/acknowledged"))
        stream = self.start("subscriptions/listen", notifications=wanted)
        until(lambda: len(self.heard("subscriptions/acknowledged")) > before, "the acknowledgement")
        return stream

    def heard(self, method):
        wanted = f"notifications/{method}"
        return [told.get("params") for told in self.notifications if told["method"] == wanted]

    def wait_to_hear(self, method):
        return until(lambda: self.heard(method), method)

    def receive(self, message):
        if "method" not in message:
            future = self._waiting.pop(message.get("id"), None)
            future.set_result(message) if future else self.strays.append(message)
        elif "id" in message:
            self.questions.append(message)
            threading.Thread(target=self._reply, args=[message], daemon=True).start()
        else:
            self.notifications.append(message)

    def _reply(self, question):
        result = self.answer(question["method"], question.get("params"))
        self.send({"jsonrpc": "2.0", "id": question["id"], "result": result})


class StdioClient(Client):
    def __init__(self, process, **options):
        super().__init__(**options)
        self.process = process
        self._writing = threading.Lock()
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, message):
        self.write(json.dumps(message).encode() + b"\n")

    def write(self, data):
        with self._writing:
            self.process.stdin.write(data)
            self.process.stdin.flush()

    def close(self):
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        return self.process.wait(PATIENCE)

    def _read(self):
        for line in self.process.stdout:
            self.receive(json.loads(line))
        for future in list(self._waiting.values()):
            future.set_exception(EOFError("the proxy closed its output"))


class HttpClient(Client):
    def __init__(self, url, headers=None, **options):
        super().__init__(**options)
        self.url = url
        accept = {"accept": "application/json, text/event-stream"}
        self.http = httpx.Client(
            headers={**accept, **(headers or {})}, timeout=None, trust_env=False
        )

    def open(self):
        super().open()
        if not self.modern:
            connected = threading.Event()
            threading.Thread(target=self._exchange, args=[None, connected], daemon=True).start()
            assert connected.wait(PATIENCE)
        return self

    def send(self, message):
        if "id" in message and "method" in message:
            threading.Thread(target=self._exchange, args=[message], daemon=True).start()
        else:
            self._exchange(message)

    def _exchange(self, message, connected=None):
        headers = {}
        if self.modern:
            headers = {"mcp-protocol-version": MODERN, "mcp-method": message["method"]}
            if name := message["params"].get("name") or message["params"].get("uri"):
                headers["mcp-name"] = name
        try:
            with self.http.stream(
                "POST" if message else "GET", self.url, json=message, headers=headers
            ) as response:
                if connected:
                    connected.set()
                self._take(response, message or {})
        except (httpx.HTTPError, RuntimeError) as error:
            if message and (future := self._waiting.pop(message.get("id"), None)):
                future.set_exception(error)

    def _take(self, response, sent):
        if session := response.headers.get("mcp-session-id"):
            self.http.headers["mcp-session-id"] = session
        if "event-stream" in response.headers.get("content-type", ""):
            for line in response.iter_lines():
                if line.startswith("data: "):
                    self.receive(json.loads(line[6:]))
        elif body := response.read():
            self.receive({**json.loads(body), "id": sent.get("id")})
