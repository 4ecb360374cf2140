"""Holds what came by a route against what came straight, and allows the listed differences."""

import os
import re
from decimal import Decimal

from tests.harness.clients import META
from tests.transparency import exact
from tests.transparency.differences import DIFFERENCES, OF_A_WRAPPER, OF_THE_HOST
from tests.transparency.routes import Python, Wrapped

_OF_THE_ERA = ("resultType", "ttlMs", "cacheScope", "inputResponses", "requestState")
_SHOWN = 1200
_IN_A_HIT = ("name", "description", "inputSchema", "annotations")


class Mismatch(AssertionError):
    def __init__(self, what, straight, routed):
        sides = [
            text if isinstance(text, str) else exact.dumps(text) for text in (straight, routed)
        ]
        # Of long texts, the part where they first differ.
        skip = max(len(os.path.commonprefix(sides)) - _SHOWN // 2, 0)  # noqa: RUF071
        straight, routed = ("…" * bool(skip) + side[skip : skip + _SHOWN] for side in sides)
        super().__init__(f"{what}\n  straight: {straight}\n  routed:   {routed}")


def same(one, other):
    return exact.dumps(one) == exact.dumps(other)


def text_in(answer):
    """The words of an error, or of a result."""
    if "error" in answer:
        return answer["error"]["message"]
    return "\n".join(block.get("text", "") for block in answer["result"].get("content", []))


def is_failure(answer):
    return "error" in answer or answer["result"].get("isError") is True


def without(mapping, *keys):
    return {key: value for key, value in mapping.items() if key not in keys}


class Comparison:
    """Each method takes the straight side first, and raises `Mismatch`."""

    def __init__(self, route, used):
        """`used` gathers the names of the differences that were needed."""
        self._route, self._used = route, used
        self.python, self.wrapped = isinstance(route, Python), isinstance(route, Wrapped)
        self.passes_lines = self.wrapped and not route.shares

    def allow(self, name):
        assert name in DIFFERENCES
        of_a_wrapper = OF_A_WRAPPER + OF_THE_HOST * self._route.shares
        assert name in of_a_wrapper or not self.wrapped, f"A wrapper may not differ in {name}."
        self._used.add(name)

    def equal(self, what, straight, routed):
        if not same(straight, routed):
            raise Mismatch(what, straight, routed)

    def equal_for_the_client(self, what, straight, routed):
        """What a server gets has neither of these allowances."""
        if not same(straight, routed) and self.python:
            self.allow("python")
            straight, routed = map(exact.by_value, (straight, routed))
        if not same(straight, routed) and not self.wrapped:
            self.allow("strict clients")
            straight, routed = map(exact.without_halves, (straight, routed))
        self.equal(what, straight, routed)

    def entries(self, server, kind, straight, routed):
        if self._route.prefixes and kind in ("tools", "prompts"):
            self.allow("names")
        straight, routed = ([_sorted(self._mended(e)) for e in side] for side in (straight, routed))
        if self._route.defers and kind == "tools":
            self.allow("search")
            straight = [
                {**t, "inputSchema": without(t["inputSchema"], "$schema")} for t in straight
            ]
            straight, routed = (
                [
                    {key: tool[key] for key in _IN_A_HIT if tool.get(key)}
                    for tool in sorted(side, key=lambda tool: tool["name"])
                ]
                for side in (straight, routed)
            )
        self.equal_for_the_client(
            f"The {kind} differ.", straight, self._unqualified(server, routed)
        )

    def request(self, straight, routed):
        """What the server recorded of one request."""
        if routed["client"] == "toolsearch":
            self.allow("handshake")
            routed = {**routed, "client": straight["client"]}
        others = ["BETA_KEY"] if self._route.prefixes and "beta" in self._route.clients else []
        withheld = others if straight["server"] != "beta" else []
        if self._route.shares:
            self.allow("shared")
            # The proxy's config names `CHOSEN`, where a wrapper's client has expanded it.
            named = ["CHOSEN", "BETA_KEY"] * self._route.prefixes
            withheld += [name for name in ("NOTE", "CHOSEN", "BETA_KEY") if name not in named]
            withheld += ["BETA_KEY"] * (straight["server"] != "beta")
        if self._route.shares or not self.wrapped:
            self.allow("variables")
            straight = {**straight, "variables": without(straight["variables"], *withheld)}
            routed = {**routed, "variables": without(routed["variables"], "TOOLSEARCH_SERVING")}
        sent, got = (self._bare(side["params"]) for side in (straight, routed))
        for params in () if self.passes_lines else (sent, got):
            if (meta := params.pop("_meta", {})).pop("progressToken", None) is not None:
                self.allow("envelope")
            params |= {"_meta": meta} if meta else {}
        if self.python:
            self.allow("python")
            sent = {key: sent[key] for key in ("arguments", "name") if key in sent}
        by_call_tool = straight["method"] == "tools/call" and (self._route.defers or self.python)
        if by_call_tool and "arguments" not in sent and got.get("arguments") == {}:
            self.allow("no arguments")
            del got["arguments"]
        self.equal("The server got another request.", sent, got)
        for key in without(straight, "params"):
            ours, theirs = straight[key], routed[key]
            if key == "variables":
                ours, theirs = (
                    dict(ours.items() - theirs.items()),
                    dict(theirs.items() - ours.items()),
                )
            self.equal(f'The server\'s "{key}" differs.', ours, theirs)

    def questions(self, server, straight, routed):
        straight, routed = (
            [{"method": q["method"], "params": dict(q.get("params") or {})} for q in side]
            for side in (straight, routed)
        )
        for question in straight:
            if question["method"] == "elicitation/create" and self._route.prefixes:
                self.allow("who asks")
                params = question["params"]
                params["message"] = f'Server "{server}" asks: {params["message"]}'
        self.equal_for_the_client("The client was asked other questions.", straight, routed)

    def answer(self, server, method, straight, routed, *, lacks_argument=False, bridged=False):
        """`bridged` says that the routed client's era is not the straight one's."""
        if bridged:
            self.allow("eras")
        hinted = lacks_argument and self._route.defers and is_failure(straight)
        if "error" in straight:
            self._error(method, straight["error"], routed, hinted, bridged)
            return
        if "error" in routed:
            raise Mismatch("The client got an error.", straight, routed)
        sent, got = self._bare(straight["result"]), self._bare(routed["result"])
        if hinted and len(got["content"]) == len(sent["content"]) + 1:
            self.allow("schema hint")
            got["content"] = got["content"][:-1]
        if bridged and isinstance(sent.get("structuredContent"), list):
            sent["structuredContent"] = {"result": sent["structuredContent"]}
        self.equal_for_the_client(
            "The client got another result.", sent, self._unqualified(server, got)
        )

    def _error(self, method, error, routed, hinted, bridged):
        if self.python:
            self.allow("python")
            error, routed = map(exact.without_halves, (error, routed))
            data = [exact.dumps(error["data"])] if error.get("data") is not None else []
            told = text_in(routed) + exact.dumps(routed)
            parts = [str(error["code"]), error["message"], *data]
            if not (is_failure(routed) and all(part in told for part in parts)):
                raise Mismatch("Part of the error is lost.", error, routed)
            return
        got = dict(routed.get("error", routed))
        if hinted and len(got.get("message", "")) > len(error["message"]):
            self.allow("schema hint")
            got["message"] = got["message"][: len(error["message"])]
        if bridged and method == "resources/read" and error["code"] == -32602:
            # Each era has its own code for a resource that is not found.
            got["code"] = -32602 if got.get("code") == -32002 else got.get("code")
        if error.get("data", "absent") is None and not self.passes_lines:
            self.allow("envelope")
            error = without(error, "data")
        self.equal_for_the_client("The client got another error.", _sorted(error), _sorted(got))

    def _mended(self, entry):
        if self.wrapped:
            return entry
        if entry.get("execution") == {"taskSupport": "required"}:
            self.allow("tasks")
            entry = without(entry, "execution")
        if (schema := entry.get("inputSchema", {})).get("properties", {}).get("text") is True:
            self.allow("strict clients")
            properties = schema["properties"] | {"text": {}}
            entry = entry | {"inputSchema": schema | {"properties": properties}}
        return entry

    def _bare(self, message):
        """Without what belongs to the era, and with the protocol's own fields in one order."""
        meta = {k: v for k, v in message.get("_meta", {}).items() if not k.startswith(META)}
        rest = without(message, "_meta", *_OF_THE_ERA)
        return _sorted(rest | ({"_meta": meta} if meta else {}))

    def _unqualified(self, server, value):
        prefix = f"toolsearch://server/{server}/"
        text = exact.dumps(value)
        if len(self._route.clients) == 1 or not self._route.prefixes or prefix not in text:
            return value
        self.allow("shared URI")
        return exact.loads(re.sub(rf'("uri(?:Template)?":"){prefix}', r"\1", text))


def _sorted(mapping):
    return dict(sorted(mapping.items()))


def as_decimals(value):
    """As a Python program holds them: a `Decimal` has its own way to write an exponent."""
    if isinstance(value, dict):
        return {key: as_decimals(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(as_decimals, value))
    return exact.loads(str(Decimal(repr(value)))) if isinstance(value, float) else value
