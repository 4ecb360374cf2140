"""A stdio server that records what it gets, and answers as it is told: `server.py NAME`.

What it offers depends on its folder and its variables: it is in `NAME-$FLAVOUR.json` there.
`$RUN/plan.json` says how to answer the next request, and the record is `$RUN/journal`.
"""

import os
import sys
import time

import exact

MODERN, META = "2026-07-28", "io.modelcontextprotocol/"
LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
NEEDS = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling"}
NAME, RUN = sys.argv[1], os.environ["RUN"]
OFFER = f"{NAME}-{os.environ['FLAVOUR']}.json"


class Failure(Exception):
    """Its argument is a JSON-RPC error."""


def read(path):
    with open(path, "rb") as file:
        return exact.loads(file.read())


def record(event, **details):
    with open(f"{RUN}/journal", "ab") as journal:
        journal.write(exact.line({"server": NAME, "event": event, **details}))


def send(**message):
    sys.stdout.buffer.write(exact.line({"jsonrpc": "2.0", **message}))
    sys.stdout.buffer.flush()


class Server:
    def __init__(self):
        self.offer = read(OFFER)
        self.hello = self.stream = self.memory = None

    def serve(self, until=lambda message: False):
        """Answers requests, until a message comes that `until` accepts."""
        for line in sys.stdin.buffer:
            message = exact.loads(line)
            if until(message):
                return message
            if "id" in message and "method" in message:
                self.respond(message["id"], message["method"], message.get("params", {}))
        os._exit(0)

    def respond(self, key, method, params):
        self.plan = {}
        try:
            if (result := self.answer(key, method, params)) is not None:
                send(id=key, result=result if self.hello else {"resultType": "complete", **result})
        except Failure as failure:
            send(id=key, error=failure.args[0])
        if self.plan.get("die") == "after":
            os._exit(3)

    def answer(self, key, method, params):
        offer, fresh = self.offer, {} if self.hello else {"ttlMs": 0, "cacheScope": "private"}
        changes = {"listChanged": True} if offer["promises"] else {}
        kinds = {kind: changes for kind in ("tools", "prompts", "resources") if kind in offer}
        about = {
            "capabilities": {**kinds, "logging": {}, "completions": {}},
            "instructions": offer["instructions"],
        }
        if method == "initialize" and "legacy" in offer["eras"]:
            self.hello, info = params, {"name": NAME, "version": "1"}
            return {"protocolVersion": params["protocolVersion"], "serverInfo": info, **about}
        if method == "server/discover" and "modern" in offer["eras"]:
            return {"supportedVersions": [MODERN], **about, **fresh}
        if method in ("ping", "logging/setLevel"):
            return {}
        if method == "subscriptions/listen":
            self.stream = {"_meta": {f"{META}subscriptionId": key}}
            acknowledged = {"notifications": params["notifications"], **self.stream}
            return send(method="notifications/subscriptions/acknowledged", params=acknowledged)
        if (kind := LISTS.get(method)) in offer:
            start = int(params.get("cursor", 0))
            end = start + offer["page"]
            more = {"nextCursor": str(end)} if end < len(offer[kind]) else {}
            return {kind: offer[kind][start:end], **more, **fresh}
        if method in ("tools/call", "prompts/get", "resources/read", "completion/complete"):
            return self.work(key, method, params)
        raise Failure({"code": -32601, "message": "Method not found"})

    def work(self, key, method, params):
        plan, meta = read(f"{RUN}/plan.json"), params.get("_meta", {})
        able = self.hello["capabilities"] if self.hello else meta[f"{META}clientCapabilities"]
        questions = [q for q in plan.get("ask", []) if NEEDS.get(q["method"], "roots") in able]
        if questions and not self.hello and params.get("requestState") != "asked":
            asked = {str(number): question for number, question in enumerate(questions)}
            return {"resultType": "input_required", "inputRequests": asked, "requestState": "asked"}
        client = self.hello["clientInfo"] if self.hello else meta[f"{META}clientInfo"]
        place = {"folder": os.getcwd(), "variables": dict(sorted(os.environ.items()))}
        details = {"client": client["name"], "memory": self.memory, **place}
        record("request", method=method, params=params, **details)
        self.plan, self.memory = plan, plan.get("remember", self.memory)
        for number, question in enumerate(questions):
            answers = params.get("inputResponses")
            record("answer", answer=answers[str(number)] if answers else self.ask(question))
        self.report(plan, meta)
        time.sleep(plan.get("seconds", 0))
        if plan.get("die") == "during":
            os._exit(3)
        if plan.get("hang"):
            notice = self.serve(lambda m: m.get("method") == "notifications/cancelled")
            return record("cancelled", this_call=notice["params"]["requestId"] == key)
        if "become" in plan:
            self.change(plan["become"], plan["announce"])
        if "error" in plan:
            raise Failure(plan["error"])
        return plan["result"]

    def ask(self, question):
        key = f"question-{time.monotonic_ns()}"
        send(id=key, **question)
        plan, reply = self.plan, self.serve(lambda message: message.get("id") == key)
        self.plan = plan
        return reply.get("result", reply)

    def report(self, plan, meta):
        for progress in plan.get("progress", []) if "progressToken" in meta else []:
            token = {"progressToken": meta["progressToken"]}
            send(method="notifications/progress", params={**progress, **token})
        for log in plan.get("logs", []) if self.hello or f"{META}logLevel" in meta else []:
            send(method="notifications/message", params=log)

    def change(self, offer, announced):
        self.offer = offer
        with open(f"{OFFER}.draft", "wb") as draft:
            draft.write(exact.line(offer))
        os.replace(f"{OFFER}.draft", OFFER)
        for kind in announced if self.hello or self.stream else []:
            send(method=f"notifications/{kind}/list_changed", params=self.stream or {})


server = Server()
record("started", pid=os.getpid())
time.sleep(server.offer["startSeconds"])
server.serve()
