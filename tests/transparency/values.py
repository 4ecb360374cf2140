"""Awkward JSON, and the protocol's messages filled with it."""

from tests.transparency.exact import Number

NUMBERS = (
    *("1.123456789012345678", "0.1000000000000000055511151231257827", "1.10", "1.0", "-0.0"),
    *("1e400", "-1E-400", "1E5", "2.5e+3", "9007199254740993.0", "5e-324"),
)
INTEGERS = (0, -1, 2**53 + 1, 2**63, -(2**64) - 1, 10**40 + 1)
STRINGS = (
    *("", " padded ", "plain", "naïve 日本 🙂", "e\u0301 \u00e9", "\u202eabc", "\ufeff\uffff"),
    *("a\r\nb\rc\n", "\x00\x07\x1b[31m\x7f\x85", "\u2028\u2029", 'q"\\/\\u0041', "</b>&amp;"),
    *("${HOME} $FLAVOUR %s {0}", '{"a": 1.10}', "1.10", "null", "data: x\n\nid: 1", "memo://a"),
)
KEYS = ("z", "a", "10", "2", "", "ключ", "a.b", "_meta", "name", "arguments", "__proto__", "uri")
URIS = ("memo://insights", "memo://a", "file:///notes/a%20b.txt", "db://rows?id=1#top")


class Values:
    def __init__(self, random):
        self.random = random

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, items, fewest=0, most=3):
        return self.random.sample(items, self.random.randint(fewest, min(most, len(items))))

    def maybe(self, **fields):
        return {key: value for key, value in fields.items() if self.chance(0.3)}

    def text(self):
        if self.chance(0.02):
            return "cut \ud83d"
        return "long é " * 2000 if self.chance(0.002) else self.random.choice(STRINGS)

    def number(self):
        if self.chance(0.03):
            return Number("-0")
        if self.chance(0.6):
            return Number(self.random.choice(NUMBERS))
        return self.random.choice(INTEGERS)

    def value(self, depth=2):
        makers = [self.text, self.number, self.number, lambda: self.random.choice([None, True])]
        if depth:
            makers += [lambda: self.object(depth - 1), lambda: self.array(depth - 1)]
        return self.random.choice(makers)()

    def array(self, depth=1):
        return [self.value(depth) for _ in range(self.random.randint(0, 3))]

    def object(self, depth=2):
        return {key: self.value(depth) for key in self.some(KEYS)}

    def extras(self):
        """What any message may carry besides its own fields."""
        return self.maybe(_meta={"example.com/k": self.value()}, unknownField=self.value())

    def contents(self, uri):
        body = self.random.choice([{"text": self.text()}, {"blob": "AAEC/w=="}])
        return {"uri": uri, **body, **self.maybe(mimeType="text/plain"), **self.extras()}

    def block(self):
        uri = self.random.choice(URIS)
        block = self.random.choice(
            [
                {"type": "text", "text": self.text()},
                {"text": self.text(), "type": "text"},
                {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"},
                {"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"},
                {"type": "resource_link", "uri": uri, "name": self.text()},
                {"type": "resource", "resource": self.contents(uri)},
                {"type": "hologram", "frames": self.value()},
            ]
        )
        return block | self.maybe(annotations={"audience": ["user"]}) | self.extras()

    def tool_result(self, modern):
        result = {"content": [self.block() for _ in range(self.random.randint(0, 3))]}
        structured = self.array() if modern and self.chance(0.3) else self.object()
        failed = self.chance(0.5)
        return result | self.maybe(structuredContent=structured, isError=failed) | self.extras()

    def error(self):
        code = self.random.choice([-32602, -32603, -32000, 42])
        data = {"data": self.value()} if self.chance(0.4) else {}
        return {"code": code, "message": f"No: {self.text()}", **data}

    def question(self):
        """With the client's answer."""
        schema = {"type": "object", "properties": {"n": {"type": "number", "default": 1}}}
        schema["properties"]["n"]["default"] = self.number()
        form = {"message": self.text(), "requestedSchema": schema, **self.extras()}
        said = {"role": "user", "content": {"type": "text", "text": self.text()}}
        sample = {"messages": [said], "maxTokens": 9, "temperature": self.number()}
        number = self.number()
        filled = {"action": "accept", "content": {"n": number, "s": self.text()}}
        method, params, answer = self.random.choice(
            [
                ("elicitation/create", form, filled),
                ("elicitation/create", form, {"action": "decline"}),
                ("sampling/createMessage", sample, {**said, "model": "m", **self.extras()}),
                ("roots/list", {}, {"roots": [{"uri": "file:///a", "name": self.text()}]}),
            ]
        )
        return {"method": method, "params": params}, answer
