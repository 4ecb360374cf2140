"""A model behind an OpenAI-compatible `/chat/completions` endpoint."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass

import httpx

from toolsearch.catalog.text import one_line
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json

# A local model may take minutes to read a long list of tools.
_ANSWER_SECONDS = 600.0
_BUSY = (429, 500, 502, 503, 504)
# What endpoints answer to too many tools, too many tokens, or a schema that they do not take.
_REJECTED = (400, 413, 422)


class Rejected(ToolsearchError):
    """The endpoint works, and will not take this request. That is a result, not a fault."""


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Json


@dataclass(frozen=True)
class Completion:
    message: Json
    calls: Sequence[ToolCall]
    input_tokens: int | None
    """As the endpoint counted them, if it says."""


class Chat:
    def __init__(
        self, url: str, model: str, key: str | None, pauses: Sequence[float] = (2, 10, 30)
    ) -> None:
        """`url` is the API's base or the endpoint itself. `pauses` come before each retry."""
        self._url = url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self._model, self._key, self._pauses = model, key, pauses

    def complete(self, messages: Sequence[Json], tools: Sequence[Json]) -> Completion:
        """`tools` are as `tools/list` gives them."""
        body = {"model": self._model, "messages": messages, "tools": list(map(_function, tools))}
        response = self._post(body)
        for pause in self._pauses:
            if response.status_code in _BUSY:
                time.sleep(pause)
                response = self._post(body)
        if not response.is_success:
            # Some services quote the key that they refuse.
            said = response.text.replace(self._key, "***") if self._key else response.text
            cause = f"HTTP {response.status_code}: {one_line(said, 300)}"
            if response.status_code in _REJECTED:
                raise Rejected(cause)
            raise _failure(f"answered {cause}")
        try:
            answer = response.json()
            message = answer["choices"][0]["message"]
            calls = [_call(call) for call in message.get("tool_calls") or ()]
            return Completion(message, calls, (answer.get("usage") or {}).get("prompt_tokens"))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise _failure("did not answer with a chat completion") from None

    def _post(self, body: Json) -> httpx.Response:
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        try:
            return httpx.post(self._url, json=body, headers=headers, timeout=_ANSWER_SECONDS)
        except (httpx.LocalProtocolError, UnicodeError):  # The message would quote the key.
            raise _failure("cannot be sent this key") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise _failure(f"did not answer: {one_line(str(error)).rstrip('.')}") from None


def _failure(cause: str) -> ToolsearchError:
    return ToolsearchError(f"The endpoint {cause}. Check --url, --model and --key-variable.")


def _function(tool: Json) -> Json:
    function = {"name": tool["name"], "description": tool.get("description", "")}
    return {"type": "function", "function": function | {"parameters": tool["inputSchema"]}}


def _call(call: Json) -> ToolCall:
    arguments = call["function"].get("arguments")
    try:
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        arguments = None
    given = arguments if isinstance(arguments, dict) else {}
    return ToolCall(call.get("id", ""), str(call["function"]["name"]), given)
