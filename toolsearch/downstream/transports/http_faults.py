"""Says in a clause why a remote server gave no answer."""

import contextlib
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp.client.oauth import AuthorizationRequiredError

from toolsearch.catalog.text import one_line
from toolsearch.config.settings import ServerSettings
from toolsearch.downstream import oauth
from toolsearch.downstream.interfaces import NEEDS_LOGIN, OAUTH_FAILED
from toolsearch.downstream.masking import Masker
from toolsearch.downstream.timing import Deadline
from toolsearch.protocol.messages import (
    MAX_MESSAGE_BYTES,
    TOO_LARGE,
    Undelivered,
    decode,
    object_at,
)

_NO_CONNECTION = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
_ERROR_BODY_SECONDS = 2
_PHRASES = {known.value: known.phrase for known in HTTPStatus}


@dataclass
class StatusError(Exception):
    """A response whose status is no success."""

    status: int
    cause: str
    rpc_error: Any = None
    """The JSON-RPC error in its body, if there is one."""
    rpc_id: Any = None


async def read_body(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_MESSAGE_BYTES:
            raise Undelivered(TOO_LARGE)
    return bytes(body)


async def read_status_error(
    response: httpx2.Response, server: ServerSettings, commands: oauth.Commands
) -> StatusError:
    status, body, parsed = response.status_code, b"", None
    with contextlib.suppress(TimeoutError, Undelivered, httpx2.HTTPError, ValueError):
        async with Deadline(_ERROR_BODY_SECONDS):
            body = await read_body(response)
        parsed, _ = decode(body)
    if status == HTTPStatus.LOOP_DETECTED:
        cause = f"its URL leads back to this proxy. Remove the entry from {server.source}"
        return StatusError(status, cause)
    cause = _answered(status)
    # The body of a 401 may quote the token that was refused.
    if status != 401 and (message := _message_in(body, parsed)):
        # Masked first: half of a secret would no longer be recognized.
        cause += f": {one_line(Masker(server)(message), 500).removesuffix('.')}"
    if step := _next_step(response, server, commands):
        cause += f". {step}"
    if isinstance(parsed, dict) and "jsonrpc" in parsed and object_at(parsed, "error"):
        return StatusError(status, cause, parsed["error"], parsed.get("id"))
    return StatusError(status, cause)


def describe(error: Exception, server: ServerSettings, commands: oauth.Commands) -> str:
    if isinstance(error, StatusError):
        return error.cause
    if isinstance(error, Undelivered):
        return str(error)
    if sentence := oauth.explain(error, server, commands):
        return sentence
    detail = str(error) or type(error).__name__
    if isinstance(error, _NO_CONNECTION):
        # The host alone: a path or a query may hold a key.
        return f"{urlsplit(server.url).netloc.rpartition('@')[2]} cannot be reached: {detail}"
    return f"the connection failed: {detail}"


def undelivered(error: Exception, server: ServerSettings, commands: oauth.Commands) -> Undelivered:
    """The failure of a request that ended with `error`."""
    if isinstance(error, Undelivered):
        recorded = error.recorded
    elif isinstance(error, StatusError):
        recorded = _answered(error.status)
    elif isinstance(refusal := oauth.failure_in(error), AuthorizationRequiredError):
        recorded = f"{NEEDS_LOGIN}. Run {commands.login}"
    elif refusal:
        recorded = OAUTH_FAILED
    elif isinstance(error, _NO_CONNECTION):
        recorded = "it cannot be reached"
    else:
        recorded = "the connection failed"
    return Undelivered(describe(error, server, commands), recorded=recorded)


def _answered(status: int) -> str:
    return f"it answered HTTP {status} {_PHRASES.get(status, '')}".rstrip()


def _message_in(body: bytes, parsed: Any) -> str:
    if isinstance(parsed, dict):
        places = (object_at(parsed, "error").get("message"), parsed.get("message"))
        if message := next((text for text in places if isinstance(text, str)), None):
            return message
    text = body[:20_000].decode("utf-8", "replace").strip()
    return "" if text.startswith("<") else text


def _next_step(
    response: httpx2.Response, server: ServerSettings, commands: oauth.Commands
) -> str | None:
    if wait := one_line(response.headers.get("retry-after", ""), 40):
        return f"Retry after {wait} s" if wait.isdigit() else f"Retry after {wait}"
    if response.next_request is not None:
        target = response.next_request.url.copy_with(userinfo=b"", query=None, fragment=None)
        return f"Its redirect to {target} was not followed. If that is the server, use that URL"
    if response.status_code not in (401, 403):
        return None
    if server.credential_variables:
        return f"Check the value of {', '.join(server.credential_variables)}"
    if server.headers:
        return f"Check its headers in {server.source}"
    return f"Run {commands.login}"
