"""The routes behind `login --service` and `logout --service`.

Each request is authenticated as one to `/mcp` is, and reaches only its own identity's rows. A login
under way is kept in the index too, so its two steps may land on different replicas.
"""

import logging
from typing import Annotated

import msgspec
from mcp.client.oauth import OAuthError, OAuthUnavailableError

from toolsearch.config.settings import ServerSettings
from toolsearch.downstream.oauth.account import for_login, why_no_oauth
from toolsearch.downstream.oauth.failures import describe
from toolsearch.downstream.oauth.identities import (
    IdentityAccount,
    as_oauth_error,
    commands_for,
    has_own_logins,
)
from toolsearch.errors import ConfigError
from toolsearch.protocol.messages import Json
from toolsearch.proxy.servers.logins import ServiceLogins
from toolsearch.proxy.servers.registry import Registry
from toolsearch.serve.http.auth import Principal
from toolsearch.serve.http.replies import Denial

_log = logging.getLogger(__name__)
_Session = Annotated[str, msgspec.Meta(min_length=16, max_length=256)]
"""A secret of the command that started the login, so that no other command can finish it."""


class _Logout(msgspec.Struct):
    """The body of `/mcp/logout`, with which the other two begin."""

    server: str


class _Start(_Logout):
    """The body of `/mcp/login`. The command listens for the redirect on `port`."""

    session: _Session
    port: Annotated[int, msgspec.Meta(ge=1, lt=2**16)]


class _Finish(_Logout):
    """The body of `/mcp/login/finish`, with the path and query of the redirect."""

    session: _Session
    callback: str


_BODIES = {"/mcp/login": _Start, "/mcp/login/finish": _Finish, "/mcp/logout": _Logout}


async def answer(
    path: str, body: bytes, principal: Principal, registry: Registry, logins: ServiceLogins
) -> Json:
    """Raises `Denial`."""
    try:
        asked = msgspec.json.decode(body, type=_BODIES[path])
    except (ValueError, RecursionError):
        raise Denial(400, "This route is for `toolsearch login` and `logout`.") from None
    identity = principal.identity
    if not identity:
        raise Denial(
            400,
            "This service has one user, and uses that user's own logins. Run the command on its "
            "machine, without --service.",
        )
    try:
        server = await _server_for(asked.server, principal, registry)
    except Denial:
        # A login stays its owner's to remove when the server has left the config or the profile.
        if type(asked) is _Logout and await _erase(identity, asked.server, logins):
            return {"held": True, "revoked": False}
        raise
    try:
        return await _run(asked, IdentityAccount(server, logins, awake=True))
    except OAuthError as error:
        cause = describe(error, server, commands_for(server, logins))
        what = "logout from" if type(asked) is _Logout else "login to"
        raise _refusal(
            error, f'The {what} server "{server.name}" did not finish: {cause}'
        ) from None


async def _run(asked: _Logout, account: IdentityAccount) -> Json:
    if isinstance(asked, _Start):
        url, redirect_uri = await account.start_login(asked.session, asked.port)
        return {"url": url, "redirectUri": redirect_uri}
    if isinstance(asked, _Finish):
        scopes = await account.finish_login(asked.session, asked.callback)
        _note("login", account.server)
        return {"scopes": scopes}
    held, revoked = await account.log_out()
    _note("logout", account.server)
    return {"held": held, "revoked": revoked}


async def _server_for(name: str, principal: Principal, registry: Registry) -> ServerSettings:
    """A server outside the profile is refused in the same words as one that does not exist."""
    server = registry.config.servers.get(name)
    if server is None or name not in registry.snapshot.view(principal.view_key).servers:
        raise Denial(404, "This service has no server of that name for you.")
    if reason := why_no_oauth(server):
        raise Denial(400, f'Server "{name}" does not use OAuth: {reason}.')
    if not has_own_logins(server):
        raise Denial(
            400, f'Server "{name}" has one account for everybody, which is set up on the service.'
        )
    try:
        return await for_login(server, principal.identity)
    except ConfigError as error:
        raise Denial(400, str(error)) from None


async def _erase(identity: str, server: str, logins: ServiceLogins) -> bool:
    try:
        with as_oauth_error():
            return await logins.erase(identity, server)
    except OAuthError as error:
        raise _refusal(error, f"The logout did not finish: {error}.") from None


def _refusal(error: OAuthError, cause: str) -> Denial:
    ours = isinstance(error, OAuthUnavailableError) or error.reason == "secret_key"
    return Denial(503 if ours else 400, cause)


def _note(event: str, server: ServerSettings) -> None:
    fields = {"event": event, "identity": server.identity, "server": server.name}
    _log.info("A %s finished.", event, extra={"fields": fields})
