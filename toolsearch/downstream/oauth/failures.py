"""The SDK's OAuth errors in the user's terms."""

from mcp.client.oauth import (
    AuthorizationRequiredError,
    OAuthError,
    OAuthUnavailableError,
    PreRegistrationRequiredError,
)

from toolsearch.config.settings import ServerSettings
from toolsearch.downstream.oauth.providers import refuses_resource
from toolsearch.downstream.oauth.vault import folder_of
from toolsearch.shell import shell_words


def explain(error: BaseException, server: ServerSettings) -> str | None:
    """Describe the authorization failure in or behind `error`; None if there is none."""
    failure = failure_in(error)
    return describe(failure, server) if failure else None


def failure_in(error: BaseException) -> OAuthError | None:
    return _find(error, set())


def describe(error: OAuthError, server: ServerSettings) -> str:
    """The cause and the next step, to follow the server's name and a colon."""
    login = f"`toolsearch login {shell_words(server.name)}`"
    logout = f"`toolsearch logout {shell_words(server.name)}`"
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
    if error.reason in ("store_failed", "server_settings_failed", "unsupported_version"):
        return (
            f"its login is kept in {folder_of(server)}, which cannot be read or written. "
            f"Check the folder's permissions and the disk, or run {logout} to start afresh."
        )
    if isinstance(error, OAuthUnavailableError):
        return f"it cannot be authorized just now. {cause}. Try again later."

    match error.reason:
        case "issuer_not_listed":
            step = f"If you expect it to have moved, run {logout}, then {login}."
            cause = "It names another authorization server than the one first used"
        case "client_rejected" if server.oauth.client_id:
            step = f"Check oauth.clientId and oauth.clientSecret in {entry}."
        case _ if server.oauth.send_resource and refuses_resource(error):
            step = f"It refuses the resource parameter: set oauth.sendResource to false in {entry}."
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
