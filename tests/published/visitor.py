"""A tour of the `everything` server that makes each kind of request and keeps the answers."""

import base64
import json
import re

import anyio
import mcp_types as types
from mcp.shared.exceptions import MCPError
from pydantic import TypeAdapter

DOCUMENT = "demo://resource/static/document/features.md"
TEMPLATE = "demo://resource/dynamic/text/{resourceId}"
PLAIN_CALLS = {
    "text": ("echo", {"message": "naïve ✓"}),
    "image": ("get-tiny-image", {}),
    "annotations": ("get-annotated-message", {"messageType": "error", "includeImage": True}),
    "structured content": ("get-structured-content", {"location": "Chicago"}),
    "embedded resource": ("get-resource-reference", {"resourceType": "Blob", "resourceId": 2}),
    "resource links": ("get-resource-links", {"count": 2}),
    "tool error": ("get-sum", {"a": "one", "b": 2}),
    "sampling": ("trigger-sampling-request", {"prompt": "Say hello."}),
    "form elicitation": ("trigger-elicitation-request", {}),
    "URL elicitation": (
        "trigger-url-elicitation",
        {"url": "http://127.0.0.1/consent", "elicitationId": "first"},
    ),
    "roots": ("get-roots-list", {}),
}


class Visitor:
    """A client with every capability, which keeps all that it is told and asked."""

    def __init__(self, prefix, deferred=False):
        self.prefix, self.deferred = prefix, deferred
        self.seen = {}
        self.questions, self.notifications = [], []
        self.options = {
            "sampling_callback": self.sample,
            "elicitation_callback": self.elicit,
            "list_roots_callback": self.list_roots,
            "message_handler": self.notice,
        }

    async def sample(self, context, params):
        self.questions.append(dump(params))
        hello = types.TextContent(type="text", text="Hello.")
        return types.CreateMessageResult(role="assistant", content=hello, model="none")

    async def elicit(self, context, params):
        self.questions.append(dump(params))
        content = {"name": "a name", "integer": 7} if params.mode == "form" else None
        return types.ElicitResult(action="accept", content=content)

    async def list_roots(self, context):
        return types.ListRootsResult(roots=[types.Root(uri="file:///project", name="project")])

    async def notice(self, message):
        self.notifications.append(dump(message))

    async def notified(self, method, containing=""):
        with anyio.fail_after(60):
            while True:
                for notification in self.notifications:
                    if notification["method"] == method and containing in json.dumps(notification):
                        return notification
                await anyio.sleep(0.02)

    async def ask(self, method, on_progress=None, **params):
        """The result as it came, since the SDK's typed results drop what they do not know."""
        request = types.Request[dict, str](method=method, params=params)
        try:
            return await self.client.session.send_request(
                request, TypeAdapter(dict), progress_callback=on_progress
            )
        except MCPError as error:
            return {"error": dump(error.error)}

    async def call(self, name, arguments, on_progress=None):
        params = {"name": self.prefix + name, "arguments": arguments}
        if self.deferred:
            params = {"name": "call_tool", "arguments": params}
        return await self.ask("tools/call", on_progress, **params)

    async def tour(self, client):
        self.client = client
        await self.use_lists()
        await self.use_prompts()
        await self.use_resources()
        await self.use_tools()
        await self.use_notifications()
        return {kind: self.comparable(answer) for kind, answer in self.seen.items()}

    async def use_lists(self):
        self.seen["ping"] = await self.ask("ping")
        for method, key, order in (
            ("tools/list", "tools", "name"),
            ("prompts/list", "prompts", "name"),
            ("resources/list", "resources", "uri"),
            ("resources/templates/list", "resourceTemplates", "uriTemplate"),
        ):
            listed = (await self.ask(method))[key]
            self.seen[method] = {item[order]: item for item in listed}

    async def use_prompts(self):
        for name, arguments in (
            ("simple-prompt", {}),
            ("args-prompt", {"city": "Oslo"}),
            ("resource-prompt", {"resourceType": "Text", "resourceId": "3"}),
        ):
            self.seen[name] = await self.get_prompt(name, arguments)
        self.seen["prompt error"] = await self.get_prompt("args-prompt", {})
        self.seen["prompt completion"] = await self.ask(
            "completion/complete",
            ref={"type": "ref/prompt", "name": self.prefix + "completable-prompt"},
            argument={"name": "name", "value": ""},
            context={"arguments": {"department": "Sales"}},
        )

    async def get_prompt(self, name, arguments):
        return await self.ask("prompts/get", name=self.prefix + name, arguments=arguments)

    async def use_resources(self):
        self.seen["static resource"] = await self.ask("resources/read", uri=DOCUMENT)
        for kind in ("text", "blob"):
            uri = f"demo://resource/dynamic/{kind}/5"
            self.seen[f"{kind} template"] = await self.ask("resources/read", uri=uri)
        self.seen["template completion"] = await self.ask(
            "completion/complete",
            ref={"type": "ref/resource", "uri": TEMPLATE},
            argument={"name": "resourceId", "value": "4"},
        )
        # A link to a resource that did not exist when the proxy listed them.
        made = await self.call("gzip-file-as-resource", {"name": "a.gz", "data": "data:,hello"})
        self.seen["new link"] = made
        self.seen["linked resource"] = await self.ask(
            "resources/read", uri=made["content"][0]["uri"]
        )
        self.seen["list change"] = await self.notified("notifications/resources/list_changed")

    async def use_tools(self):
        for kind, (name, arguments) in PLAIN_CALLS.items():
            self.seen[kind] = await self.call(name, arguments)
        self.seen["questions"] = self.questions
        needs_a_visit = {"url": "http://127.0.0.1/consent", "errorPath": True}
        self.seen["URL elicitation error"] = await self.call(
            "trigger-url-elicitation", needs_a_visit
        )

        steps = self.seen["progress"] = []

        async def on_progress(*step):
            steps.append(step)

        long = {"duration": 0.3, "steps": 3}
        self.seen["long call"] = await self.call(
            "trigger-long-running-operation", long, on_progress
        )

    async def use_notifications(self):
        self.seen["log level"] = await self.ask("logging/setLevel", level="debug")
        self.seen["subscribe"] = await self.ask("resources/subscribe", uri=DOCUMENT)
        self.seen["log"] = await self.notified("notifications/message", "Received Subscribe")
        await self.call("toggle-subscriber-updates", {})
        self.seen["update"] = await self.notified("notifications/resources/updated")
        await self.call("toggle-subscriber-updates", {})
        self.seen["unsubscribe"] = await self.ask("resources/unsubscribe", uri=DOCUMENT)

    def comparable(self, value, key=None):
        """Without the prefix, and without the time of day and random ids that the server adds."""
        if isinstance(value, dict):
            return {k.removeprefix(self.prefix): self.comparable(v, k) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [self.comparable(item) for item in value]
        if not isinstance(value, str):
            return value
        if key == "blob":
            value = base64.b64decode(value).decode("latin-1")
        value = re.sub(r"created at .*|[0-9a-f]{8}-[0-9a-f-]{27}", "…", value)
        return value.removeprefix(self.prefix) if key == "name" else value


def dump(model):
    return model.model_dump(by_alias=True, mode="json", exclude_none=True)
