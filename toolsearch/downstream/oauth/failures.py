"""The SDK's OAuth errors in the user's terms."""

from typing import NamedTuple

from mcp.client.oauth import (
    AuthorizationRequiredError,
    OAuthError,
    OAuthUnavailableError,
    PreRegistrationRequiredError,
)

from toolsearch.config.environment import SERVICE_TOKEN
from toolsearch.config.settings import ServerSettings
from toolsearch.downstream.oauth.providers import may_refuse_resource
from toolsearch.downstream.oauth.vault import folder_of
from toolsearch.shell import shell_words

_STORE_FAULTS = ("store_failed", "server_settings_failed", "unsupported_version")


class Commands(NamedTuple):
    """How a message tells its reader to log in to a server, and out."""

    login: str
    logout: str
    at_service: bool
    """They are for a login that a service keeps for the reader."""

    @classmethod
    def of(cls, server: ServerSettings, option: str = "", *, by: str = "") -> "Commands":
        by = f" with your token in {SERVICE_TOKEN}" if option else by
        rest = f"{shell_words(server.name)}{option}`{by}"
        return cls(f"`toolsearch login {rest}", f"`toolsearch logout {rest}", bool(option))


def explain(error: BaseException, server: ServerSettings, commands: Commands) -> str | None:
    """Describe the authorization failure in or behind `error`; None if there is none."""
    failure = failure_in(error)
    return describe(failure, server, commands) if failure else None


def failure_in(error: BaseException) -> OAuthError | None:
    return _find(error, set())


def describe(error: OAuthError, server: ServerSettings, commands: Commands) -> str:
    """The cause and the next step, to follow the server's name and a colon."""
    login, logout, at_service = commands
    entry = f"its entry in {server.source}"
    # The SDK's later sentences advise on its Python arguments, which a user cannot set. The
    # server's own `error_description` is left out too: this text reaches the model.
    cause = str(error).partition(". ")[0]

    if isinstance(error, AuthorizationRequiredError):
        if error.reason == "insufficient_scope":
            return f"it needs a login with more permissions for this. Run {login}."
        if error.reason == "lapsed":
            return f"it needs a new login: the last one expired or was revoked. Run {login}."
        if sent := ", ".join(server.credential_variables or server.headers):
            return f"it needs a login: run {login}. If it takes a key instead, check {sent}."
        return f"it needs a login. Run {login}."
    if isinstance(error, PreRegistrationRequiredError):
        return (
            f"it does not let clients register themselves. Register one with {error.issuer} "
            "for the redirect URI http://localhost:PORT/callback, then set oauth.clientId and "
            f"oauth.callbackPort in {entry}."
        )
    if error.reason == "secret_key":
        return f"it needs a login, but {error}. After that, if you have none yet, run {login}."
    if error.reason == "damaged":
        return f"{error}. Run {logout}, then {login}."
    if error.reason in _STORE_FAULTS and not at_service:
        return (
            f"its login is kept in {folder_of(server)}, which cannot be read or written. "
            f"Check the folder's permissions and the disk, or run {logout} to start afresh."
        )
    if isinstance(error, OAuthUnavailableError):
        return f"it cannot be authorized just now. {cause}. Try again later."

    match error.reason:
        case "issuer_not_listed":
            step = f"If you expect it to have moved, run {logout}, then {login}."
            if at_service:
                step = f"If it has moved, register a client there, and set its clientId in {entry}."
            cause = "It names another authorization server than the one first used"
        case "client_rejected" if server.oauth.client_id:
            step = f"Check oauth.clientId and oauth.clientSecret in {entry}."
        case _ if server.oauth.send_resource and may_refuse_resource(error):
            step = (
                "It may refuse the resource parameter, as Microsoft Entra ID does. If so, set "
                f"oauth.sendResource to false in {entry}, and run {login}."
            )
        case "scope_not_granted" | "scope_excluded":
            step = f"Check oauth.scopes in {entry}."
        case _ if error.error_code == "invalid_scope":
            step = f"Check oauth.scopes in {entry}."
        case "port_unavailable":
            step = f"Free that port, or change oauth.callbackPort in {entry}."
        case "pkce_not_advertised":
            step = f"If you know that it supports S256, set oauth.assumePkceSupport in {entry}."
        case "issuer_mismatch":
            step = f"If you trust it, set oauth.skipIssuerMetadataValidation in {entry}."
        case "insecure_server_url":
            step = f"Use an https URL in {entry}."
        case "metadata_not_found" | "resource_mismatch" | "unsafe_url":
            step = f"Check the URL, or put a token in an Authorization header, in {entry}."
        case _:
            step = f"Run {login} to try again."
    return f"authorization failed. {cause}. {step}"


def _find(error: BaseException, seen: set[int]) -> OAuthError | None:
    if isinstance(error, OAuthError):
        return error
    seen.add(id(error))
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for inner in (*members, error.__cause__):
        if inner is not None and id(inner) not in seen and (found := _find(inner, seen)):
            return found
    return None
