"""Says in a clause why a remote server gave no answer."""

from http import HTTPStatus
from urllib.parse import urlsplit

import httpx2

from toolsearch.config.settings import ServerSettings
from toolsearch.downstream import oauth

_NO_CONNECTION = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)


def describe(error: BaseException, server: ServerSettings) -> str:
    if sentence := oauth.explain(error, server):
        return sentence
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, httpx2.HTTPStatusError):
        return describe_status(error.response.status_code, server)
    detail = str(error) or type(error).__name__
    if isinstance(error, _NO_CONNECTION):
        # The host alone: a path or a query may hold a key.
        return f"{urlsplit(server.url).netloc.rpartition('@')[2]} cannot be reached: {detail}"
    return f"the connection failed: {detail}"


def was_never_sent(error: BaseException, server: ServerSettings) -> bool:
    return isinstance(error, _NO_CONNECTION) or oauth.explain(error, server) is not None


def describe_status(status: int, server: ServerSettings) -> str:
    phrases = {known.value: known.phrase for known in HTTPStatus}
    said = f"it answered HTTP {status} {phrases.get(status, '')}".rstrip()
    if status == HTTPStatus.LOOP_DETECTED:
        return f"its URL leads back to this proxy. Remove the entry from {server.source}"
    if status not in (401, 403):
        return said
    if server.credential_variables:
        return f"{said}. Check the value of {', '.join(server.credential_variables)}"
    if server.headers:
        return f"{said}. Check its headers in {server.source}"
    return f"{said}. Run `toolsearch login {server.name}`"
