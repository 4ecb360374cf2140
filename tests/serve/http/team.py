"""A config with two servers, a profile for each, and three tokens."""

import json

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.harness.clients import META, MODERN, HttpClient
from tests.harness.waiting import PATIENCE

TOKENS = {"ann": "ann-9f2c41d7", "bob": "bob-5e8a03b6", "root": "root-77c1e0aa"}
HTTP = httpx.Client(
    trust_env=False, timeout=PATIENCE, limits=httpx.Limits(max_keepalive_connections=0)
)


def bearer(token):
    return {"authorization": f"Bearer {TOKENS.get(token, token)}"}


def connect(url, token, **client):
    return HttpClient(url, headers=bearer(token), **client).open()


def envelope(method, headers=None, **params):
    """The body and headers of one modern request, as arguments for httpx."""
    meta = {f"{META}protocolVersion": MODERN, f"{META}clientCapabilities": {}}
    named = {"mcp-name": params["name"]} if "name" in params else {}
    return {
        "json": {"jsonrpc": "2.0", "id": 1, "method": method, "params": {**params, "_meta": meta}},
        "headers": {
            "mcp-protocol-version": MODERN,
            "mcp-method": method,
            **named,
            **(headers or {}),
        },
    }


def post(url, token=None, **headers):
    """The HTTP response to a `tools/list`."""
    return HTTP.post(url, **envelope("tools/list", {**(bearer(token) if token else {}), **headers}))


def cause_of(response):
    return response.json()["error"]["message"]


def page(url, path):
    return HTTP.get(url.removesuffix("/mcp") + path)


def metric(service, name, **labels):
    families = text_string_to_metric_families(page(service.url, "/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def logged(service, event):
    lines = [json.loads(line) for line in service.log().split("\n")[:-1] if line.startswith("{")]
    return [line for line in lines if line.get("event") == event]


class Team:
    def __init__(self, shop):
        self.shop = shop
        self.mail = shop.server("mail", ["send_letter"], prompts=[{"name": "draft"}])
        self.bank = shop.server("bank", ["pay_invoice"], resources=[{"uri": "x://b", "name": "b"}])
        self.tokens = {name: {"token": f"${{{name.upper()}_PASS}}"} for name in TOKENS}
        self.tokens["ann"]["profile"], self.tokens["bob"]["profile"] = "office", "finance"
        shop.env |= {f"{name.upper()}_PASS": token for name, token in TOKENS.items()}
        profiles = {"office": {"servers": ["mail"]}, "finance": {"servers": ["bank"]}}
        shop.save(tokens=self.tokens, profiles=profiles)

    def serve(self, *arguments, **settings):
        self.shop.save(**settings)
        return self.shop.serve_http(*arguments)
