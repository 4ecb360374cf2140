"""Generates a session from a seed: servers, the client's starts in its folders, and their steps."""

import random
from dataclasses import dataclass, field

from tests.transparency.values import URIS, Values

TOOLS = ("read_note", "write_note", "delete_rows", "list-items", "Run", "search_tools", "call_tool")
PROMPTS = ("review", "plan", "summarize")
TEMPLATES = ("memo://notes/{id}", "db://{table}/rows")
HINTS = (
    {},
    {"annotations": {"readOnlyHint": True}},
    {"annotations": {"title": "Näme", "readOnlyHint": True, "openWorldHint": False}},
    {"annotations": {"readOnlyHint": False, "destructiveHint": False}},
    {"annotations": {"destructiveHint": True, "readOnlyHint": False}},
)
KINDS = ("tools", "prompts", "resources", "resourceTemplates")


def expanded(template):
    return template.format(id=7, table="t")


@dataclass
class Step:
    """A request to one server. `method` may also be "instructions", or the kind of a list."""

    server: str
    method: str
    params: dict = field(default_factory=dict)
    plan: dict = field(default_factory=dict)
    """How the server is to answer."""
    answers: list = field(default_factory=list)
    """What the user answers to the plan's questions."""
    offer: dict = field(default_factory=dict, repr=False)
    """What the server offers at this step."""
    saved: list = field(default_factory=list, repr=False)
    """The offers that a saved listing may show."""
    changed: str = ""
    """Whether the server has changed since the client started: "announced" or "silently"."""


@dataclass
class Start:
    folder: str
    variables: dict
    offers: dict
    steps: list


class Session:
    def __init__(self, seed):
        self.seed, self._random = seed, random.Random(seed)
        self._values = values = Values(self._random)
        self._chance, self._choice = values.chance, self._random.choice
        self.modern, self.defers = self._chance(0.5), self._chance(0.5)
        self.servers = ["alpha", "beta"] if self._chance(0.4) else ["alpha"]
        self.eras = {
            server: self._choice([["legacy"], ["modern"], ["legacy", "modern"]])
            for server in self.servers
        }
        self.in_folder = self._chance(0.4)
        """Whether the command names a file in the project's folder."""
        self.subfolder = self._chance(0.15)
        """Whether the entries have a `cwd`."""
        self._first = {server: self._offer(server) for server in self.servers}
        self._history = {}
        """By server, folder and flavour, every offer so far."""
        count = self._choice([1] * 5 + [2] * 4 + [3])
        self.starts = [self._start(roams=count > 2) for _ in range(count)]

    def _start(self, roams):
        folder = self._choice(["one", "two", "thrée 3"]) if roams or self._chance(0.3) else "one"
        flavour = "other" if self._chance(0.1) else "usual"
        note = self._choice(["", "a b", "é=\n${HOME}"])
        variables = {"CHOSEN": flavour, "NOTE": note, "BETA_KEY": "for beta alone"}
        self._place, self._changed, self._mortal = (folder, flavour), {}, set(self.servers)
        for server in self.servers:
            history = self._history.setdefault((server, *self._place), [])
            offer = history[-1] if history else self._first[server]
            history.append(self._altered(server, offer) if self._chance(0.45) else offer)
        offers = {server: self._now(server) for server in self.servers}
        steps = [
            self._step(s, method) for s in self.servers for method in ("instructions", "tools")
        ]
        for _ in range(self._random.randint(3, 10)):
            steps += self._act(self._choice(self.servers))
        return Start(folder, variables, offers, steps)

    def _now(self, server):
        return self._history[(server, *self._place)][-1]

    def _step(self, server, method, params=None, plan=None, answers=()):
        saved = list(self._history[(server, *self._place)])
        elsewhere = [
            offers
            for (name, _, flavour), offers in self._history.items()
            if (name, flavour) == (server, self._place[1]) and not self.in_folder
        ]
        for offers in elsewhere:
            saved += [o for o in offers if sum(o in others for others in elsewhere) > 1]
        known = self._now(server), saved, self._changed.get(server, "")
        return Step(server, method, params or {}, plan or {}, list(answers), *known)

    def _act(self, server):
        offer, acts = self._now(server), [self._call] * 8 + [self._list] * 2
        acts += [self._change, self._change, self._die, self._cancel]
        acts += [self._prompt] * 2 * bool(offer.get("prompts"))
        acts += [self._read] * 3 * bool(offer.get("resources") or offer.get("resourceTemplates"))
        return self._choice(acts)(server)

    def _list(self, server):
        return [self._step(server, self._choice(KINDS))]

    def _call(self, server):
        values, step = self._values, self._plain_call(server)
        arguments = step.params["arguments"]
        if self._chance(0.05):
            step.params["name"] = self._choice(TOOLS)
            if all(tool["name"] != step.params["name"] for tool in step.offer["tools"]):
                step.plan = {"error": {"code": -32602, "message": "Unknown tool"}}
            return [step]
        if self._chance(0.05):
            arguments["dry_run"] = True
            return [step]
        arguments |= {key: values.value() for key in values.some(["text", "count", "dryRun"])}
        if self._chance(0.2):
            step.params = self._choice([{}, {"arguments": {}}]) | {"name": step.params["name"]}
        result = values.tool_result(modern=self.eras[server] == ["modern"])
        step.plan = {"result": result, **values.maybe(remember=self._random.randrange(1000))}
        return [self._enliven(step)]

    def _plain_call(self, server, **plan):
        name = self._choice(self._now(server)["tools"])["name"]
        params = {"name": name, "arguments": {"target": self._values.value()}}
        result = {"content": [{"type": "text", "text": "Done."}]}
        return self._step(server, "tools/call", params, {"result": result, **plan})

    def _enliven(self, step):
        """Adds what may go with any request: `_meta`, progress, logs, questions, an error."""
        values, plan = self._values, step.plan
        step.params |= values.extras()
        if self._chance(0.3):
            token = self._choice([0, 1, "1", "tökén", 2**53 + 1])
            step.params["_meta"] = {**step.params.get("_meta", {}), "progressToken": token}
        if self._chance(0.4):
            more = [values.maybe(total=values.number(), message=values.text()) for _ in range(2)]
            plan["progress"] = [{"progress": n, **fields} for n, fields in enumerate(more)]
        if self._chance(0.2):
            plan["logs"] = [{"level": self._choice(["info", "error"]), "data": values.value()}]
        if self._chance(0.2) and step.method != "completion/complete":
            asked = [values.question() for _ in range(self._random.randint(1, 2))]
            plan["ask"], step.answers = map(list, zip(*asked, strict=True))
        if self._chance(0.03):
            plan["seconds"] = 0.1
        if self._chance(0.15):
            plan["error"] = values.error()
        return step

    def _prompt(self, server):
        values, name = self._values, self._choice(self._now(server)["prompts"])["name"]
        if self._chance(0.25):
            reference = {"type": "ref/prompt", "name": name}
            params = {"ref": reference, "argument": {"name": "topic", "value": values.text()}}
            method, result = "completion/complete", {"completion": {"values": [values.text()]}}
        else:
            params = {"name": name, **values.maybe(arguments={"topic": values.text()})}
            messages = [{"role": "user", "content": values.block()}]
            method, result = "prompts/get", {"messages": messages, **values.extras()}
        return [self._enliven(self._step(server, method, params, {"result": result}))]

    def _read(self, server):
        offer = self._now(server)
        kinds = {"resources": "uri", "resourceTemplates": "uriTemplate"}
        kind, uri = self._choice([(k, e[key]) for k, key in kinds.items() for e in offer[k]])
        uri = expanded(uri)
        # The client has the URI from a list, or from the text of a result.
        if self._chance(0.5):
            source = self._plain_call(server)
            source.plan["result"]["content"][0]["text"] = f"See {uri} for more."
        else:
            source = self._step(server, kind)
        result = {"contents": [self._values.contents(uri)], **self._values.extras()}
        read = self._step(server, "resources/read", {"uri": uri}, {"result": result})
        return [source, self._enliven(read)]

    def _cancel(self, server):
        return [self._plain_call(server, hang=True)]

    def _die(self, server):
        if server not in self._mortal:  # A server that keeps dying is paused.
            return []
        self._mortal.remove(server)
        return [self._plain_call(server, die=self._choice(["during", "after"]))]

    def _change(self, server):
        old = self._now(server)
        new = self._altered(server, old) | {"instructions": old["instructions"]}
        silent = not old["promises"] or self._chance(0.15)
        kinds = [kind for kind in KINDS if old.get(kind) != new.get(kind)]
        announced = [] if silent else sorted({k.replace("Templates", "s") for k in kinds})
        steps = [self._plain_call(server, become=new, announce=announced)]
        self._history[(server, *self._place)].append(new)
        if self._changed.get(server) != "silently":
            self._changed[server] = "silently" if silent else "announced"
        # A client that is told of a change lists again.
        return steps + [self._step(server, kind) for kind in kinds if not silent]

    def _offer(self, server):
        offer = {
            "eras": self.eras[server],
            "promises": self._chance(0.75),
            "page": self._choice([1, 100, 100]),
            "startSeconds": 0.15 if self._chance(0.03) else 0,
            "instructions": f"Use {server} with care.",
        }
        kinds = ["tools"] + ["prompts"] * self._chance(0.6)
        kinds += ["resources", "resourceTemplates"] * self._chance(0.6)
        return offer | {kind: self._entries(server, kind) for kind in kinds}

    def _altered(self, server, offer):
        if self._chance(0.3):
            bare = [{k: v for k, v in t.items() if k != "annotations"} for t in offer["tools"]]
            return offer | {"tools": [tool | self._choice(HINTS) for tool in bare]}
        kinds = self._values.some([kind for kind in KINDS if kind in offer], fewest=1)
        words = self._values.maybe(instructions=f"Rule {self._random.randrange(100)} of {server}.")
        return offer | {kind: self._entries(server, kind) for kind in kinds} | words

    def _entries(self, server, kind):
        values = self._values

        def about():
            text = f"Of {server}: " + self._choice(["plain", "naïve 日本", "<b>two</b>\nlines"])
            return {"description": text, **values.maybe(title="A title"), **values.extras()}

        if kind == "tools":
            return [self._tool(name) | about() for name in values.some(TOOLS, fewest=1, most=4)]
        if kind == "prompts":
            arguments = [{"name": "topic"}]
            return [{"name": n, "arguments": arguments, **about()} for n in values.some(PROMPTS)]
        key, uris = ("uri", URIS) if kind == "resources" else ("uriTemplate", TEMPLATES)
        return [{key: uri, "name": "A name", **about()} for uri in values.some(uris, most=2)]

    def _tool(self, name):
        limit = self._values.number() if self._chance(0.3) else 10
        properties = {
            "target": {},
            "text": True if self._chance(0.05) else {"type": "string"},
            "count": {"type": "number", "maximum": limit, "default": 1},
            "dryRun": {"type": "boolean"},
        }
        schema = {"type": "object", "properties": properties, "required": ["target"]}
        output = self._values.maybe(outputSchema={"type": "object"})
        output |= {"execution": {"taskSupport": "required"}} if self._chance(0.05) else {}
        return {"name": name, "inputSchema": schema, **output, **self._choice(HINTS)}
