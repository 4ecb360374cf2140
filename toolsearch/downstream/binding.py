"""Fills in an entry's templates for one caller, as its server starts."""

import contextlib
import os
from collections.abc import Mapping

from msgspec.structs import replace

from toolsearch.config.servers import is_address, is_header
from toolsearch.config.settings import ServerSettings
from toolsearch.config.templates import IDENTITY, UnfitValue, fill, headers_in, slots_in
from toolsearch.downstream.secret_commands import SecretValues
from toolsearch.protocol.messages import Undelivered


async def bind(
    server: ServerSettings,
    identity: str = "",
    headers: Mapping[str, str] | None = None,
    secrets: SecretValues | None = None,
) -> ServerSettings:
    """The settings with which a transport is opened. `headers` are of `header_values`.

    Raises `Undelivered`.
    """
    if not server.templates:
        return replace(server, identity=identity) if identity else server
    headers = headers or {}
    # A login leaves the entry's headers out, and then needs no value for them.
    templates = {k: v for k, v in server.templates.items() if k != "headers" or server.headers}
    for name, required in headers_in(templates).items():
        if required and name not in headers:
            raise _unfit(f"it needs the header {name} of a request to the HTTP service")
    known = await (secrets or SecretValues()).read(server)
    try:
        bound = server.with_values(fill(templates, identity, headers, known))
    except UnfitValue as cause:
        raise _unfit(str(cause)) from None
    if bound.url and not is_address(bound.url):
        raise _unfit("with its secret, its url is not an address")
    if bound.url and not all(is_header(*header) for header in bound.headers.items()):
        raise _unfit("its secret has a character that HTTP does not allow in a header")
    if {slot.kind for slot in slots_in(server.templates.get("cwd"))} == {IDENTITY}:
        # The operator cannot know every name in advance. A failure is reported by the start.
        with contextlib.suppress(OSError):
            os.makedirs(server.environment.path(bound.cwd or ""), 0o700)
    return replace(
        bound,
        identity=identity,
        shared=server.shared and not identity,
        credentials=(*headers.values(), *known.values()),
    )


def _unfit(cause: str) -> Undelivered:
    return Undelivered(cause, sent=False, recorded=cause)
