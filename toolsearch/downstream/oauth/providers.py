"""What Google, Microsoft Entra ID and Slack do otherwise than the specification says."""

import json
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import httpx2
from mcp.client import oauth as sdk

from toolsearch.downstream.network import QuietClient

_GOOGLE = "accounts.google.com"
_OFFLINE = {"access_type": "offline", "prompt": "consent"}
"""Google gives a refresh token only for the first, and without the second only once."""
_MAX_TOKEN_RESPONSE_BYTES = 2**16


def may_refuse_resource(error: sdk.OAuthError) -> bool:
    """Entra ID has several error codes for it, so its description counts too."""
    if error.error_code in ("access_denied", "invalid_scope"):
        return False
    named = re.search(r"\bresource\b|AADSTS901(002|0010)\b", error.description or "")
    return error.error_code in ("invalid_target", "invalid_request") or named is not None


class ProviderSteps(sdk.OAuthSteps):
    """The SDK's steps, with Google's parameters, and a refresh that can do without `resource`."""

    async def start_authorization(
        self,
        ctx: sdk.StepContext,
        discovery: sdk.Discovery,
        client: sdk.RegisteredClient,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> sdk.PendingAuthorization:
        server = discovery.authorization_server
        urls = (server.issuer, server.authorization_endpoint or "")
        if any(urlsplit(url).hostname == _GOOGLE for url in urls):
            params = {**_OFFLINE, **ctx.settings.authorization_params, **params}
        return await super().start_authorization(ctx, discovery, client, scopes, **params)

    async def refresh(
        self, ctx: sdk.StepContext, tokens: sdk.Tokens, /, **params: str | None
    ) -> sdk.Tokens:
        try:
            return await super().refresh(ctx, tokens, **params)
        except sdk.AuthorizationRequiredError as refusal:
            if not (tokens.resource and may_refuse_resource(refusal)):
                raise
        # The new tokens name no resource either, so later refreshes take one request.
        return await super().refresh(ctx, tokens.model_copy(update={"resource": None}), **params)


class ProviderClient(QuietClient):
    """The HTTP client for an authorization server. It reads Slack's token responses."""

    async def _send_single_request(self, request: httpx2.Request) -> httpx2.Response:
        response = await super()._send_single_request(request)
        if request.method == "POST" and isinstance(response.stream, httpx2.AsyncByteStream):
            response.stream = _UserTokenFirst(response.stream)
        return response


class _UserTokenFirst(httpx2.AsyncByteStream):
    """A response's body, with a token under `authed_user` moved to where the SDK looks for it."""

    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks, body = aiter(self._stream), b""
        while len(body) < _MAX_TOKEN_RESPONSE_BYTES and (chunk := await anext(chunks, None)):
            body += chunk
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            whole = json.loads(body)
            if not whole.get("access_token") and (user := whole["authed_user"])["access_token"]:
                scope = user.get("scope", "").replace(",", " ")
                body = json.dumps({**user, "scope": scope}).encode()
        yield body
        async for chunk in chunks:
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
