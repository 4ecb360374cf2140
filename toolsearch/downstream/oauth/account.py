"""One server entry's OAuth settings and stored state, in the SDK's terms."""

import sqlite3
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
from mcp.client import oauth as sdk
from msgspec.structs import replace

from toolsearch.config.settings import Config, ServerSettings
from toolsearch.downstream.binding import bind
from toolsearch.downstream.oauth.migration import EarlierLogin
from toolsearch.downstream.oauth.providers import ProviderClient, ProviderSteps
from toolsearch.downstream.oauth.vault import ISSUER, FileVault, Vault, folder_of
from toolsearch.errors import ConfigError
from toolsearch.protocol.messages import Undelivered
from toolsearch.shell import shell_words

_CLIENT_NAME = "toolsearch"
_USER = "local"

# What the server last refused a request with. It may name scopes, or the place of the metadata,
# that `login` could not find out by itself.
_CHALLENGE = sdk.StoreKey(kind="challenge")
_CHALLENGE_SECONDS = 24 * 60 * 60
_UNREADABLE = (OSError, sqlite3.Error, ValueError)


def why_no_oauth(server: ServerSettings) -> str | None:
    """Say what keeps OAuth from applying to this entry, or None if it does apply."""
    if not server.url:
        return "it is a local command, not a URL"
    if any(name.lower() == "authorization" for name in server.headers):
        return "its entry sends an Authorization header of its own"
    try:
        if httpx2.URL(server.url).userinfo:
            return "its URL holds a user name and password"
        # The SDK is stricter about URLs than the transport is; such a server may need no login.
        sdk.BrowserAuth(_CLIENT_NAME).for_server(server.url)
    except (httpx2.InvalidURL, sdk.OAuthError):
        return "its URL is not a plain http or https one"
    return None


async def for_login(server: ServerSettings, identity: str = "") -> ServerSettings:
    """The entry with its templates filled in, but without the headers, which OAuth never sends."""
    try:
        return await bind(replace(server, headers={}), identity)
    except Undelivered as cause:
        raise ConfigError(f'Server "{server.name}" cannot be logged in to: {cause}.') from None


async def account_named(config: Config, name: str) -> "LocalAccount":
    """The account of a server named on the command line."""
    if name in config.problems:
        raise ConfigError(config.problems[name])
    if name in config.disabled:
        raise ConfigError(
            f'Server "{name}" is disabled. See `toolsearch enable {shell_words(name)}`.'
        )
    if name not in config.servers:
        remote = ", ".join(key for key, server in config.servers.items() if server.url) or "none"
        raise ConfigError(f'There is no server "{name}" in the config. Remote servers: {remote}.')
    server = config.servers[name]
    if reason := why_no_oauth(server):
        raise ConfigError(f'Server "{name}" in {server.source} does not use OAuth: {reason}.')
    return LocalAccount(await for_login(server))


class Account:
    """One login to a server entry: its OAuth settings, and the tokens in its vault."""

    needs_own_login = False
    """A request was refused for want of a login that only its identity can make."""

    def __init__(self, server: ServerSettings, vault: Vault, user: str) -> None:
        self.server, self.vault = server, vault
        self._url = server.url
        self._issuer = sdk.StoreKey(kind=ISSUER, id=server.oauth.client_id or "")
        app = sdk.OAuthApp(
            _CLIENT_NAME,
            # Tokens that one caller's own secret has fetched must serve no other caller.
            store=sdk.InMemoryOAuthStore() if self.unattended and server.personal else vault,
            server_settings=self._settings,
            steps=ProviderSteps(),
            client_metadata_url=server.oauth.client_metadata_url or None,
            authorization_handler=self._refuse,
            http_client_factory=self._http_client,
        )
        self.auth = app.auth(self._url, user_id=user)
        """For the server's HTTP client. It refreshes tokens, and never asks the user."""

    @property
    def unattended(self) -> bool:
        return self.server.oauth.grant == "client_credentials"

    async def last_challenge(self) -> sdk.Challenge | None:
        saved = await self.vault.get(_CHALLENGE)
        return sdk.Challenge.model_validate_json(saved) if saved else None

    async def forget_challenge(self) -> None:
        await self.vault.put(_CHALLENGE, None)

    async def bind_issuer(self) -> str:
        """The one authorization server that the configured client's secret may be sent to.

        A config names no issuer, so the first that the server lists is kept until `logout`.
        Otherwise a server could collect the secret by naming an authorization server of its own.
        """
        if issuer := await self.vault.get(self._issuer):
            return issuer
        anonymous = sdk.StepContext(
            server_url=self._url,
            settings=self._with_opt_ins(),
            challenge=await self.last_challenge(),
            http_client_factory=self._http_client,
        )
        issuer = (await sdk.OAuthSteps().discover(anonymous)).authorization_server.issuer
        await self.vault.put(self._issuer, issuer)
        return issuer

    async def log_out(self) -> tuple[bool, bool]:
        """Erase the vault. Return whether it held tokens, and whether they were revoked."""
        held = revoked = False
        # A vault that cannot be read must still be erased: this is the way to repair one.
        with suppress(sdk.OAuthError):
            held = await self.auth.get_tokens() is not None
            revoked = held and await self.auth.delete_tokens()
        await self.vault.erase()
        return held, revoked

    def _http_client(self) -> httpx2.AsyncClient:
        return ProviderClient(self.server.environment)

    async def _settings(self, context: sdk.AuthContext) -> sdk.ServerSettings:
        oauth = self.server.oauth
        port = oauth.callback_port or 0
        settings = partial(self._with_opt_ins, scopes=oauth.scopes or None)
        issuer = None
        if oauth.client_id:
            issuer = await (self.bind_issuer() if self.unattended else self.vault.get(self._issuer))
        if not (issuer and oauth.client_id):
            if oauth.redirect_uri:
                return settings(redirect_uri=oauth.redirect_uri, allow_fixed_redirect_uri=True)
            return settings(
                redirect_uri=f"http://127.0.0.1:{port}/{{issuer_hash}}/callback",
                # A metadata document lists the same redirect URIs for every issuer.
                allow_fixed_redirect_uri=bool(oauth.client_metadata_url),
            )
        client = sdk.RegisteredClient(
            issuer=issuer, client_id=oauth.client_id, client_secret=oauth.client_secret
        )
        if self.unattended:
            return settings(client=client, grant=sdk.client_credentials, scopes=oauth.scopes)
        # The default is the form that Claude Code uses, so a client registered for it works here.
        # The path need not name the issuer, since only one is ever accepted.
        redirect_uri = oauth.redirect_uri or f"http://localhost:{port}/callback"
        return settings(client=client, redirect_uri=redirect_uri, allow_fixed_redirect_uri=True)

    def _with_opt_ins(self, **settings: Any) -> sdk.ServerSettings:
        oauth = self.server.oauth
        left_out = {} if oauth.send_resource else {"resource": None}
        return sdk.ServerSettings(
            assume_pkce_support=oauth.assume_pkce_support,
            skip_issuer_metadata_validation=oauth.skip_issuer_metadata_validation,
            authorization_params={**dict(oauth.authorization_parameters), **left_out},
            token_params=left_out,
            **settings,
        )

    async def _refuse(self, auth: sdk.UserAuth, challenge: sdk.Challenge | None) -> None:
        """Where the SDK would ask the user, save the challenge for `login` and fail."""
        # A challenge names the URL, so it is not stored if a key was filled in there.
        if challenge and challenge.params and self._url == self.server.written_url:
            with suppress(OSError, sqlite3.Error, sdk.OAuthError):
                await self._note(challenge)
        if challenge and challenge.insufficient_scope:
            raise sdk.AuthorizationRequiredError(reason="insufficient_scope")
        lapsed = await auth.get_tokens() is not None
        raise sdk.AuthorizationRequiredError(reason="lapsed" if lapsed else "no_tokens")

    async def _note(self, challenge: sdk.Challenge) -> None:
        earlier = await self.last_challenge()
        if earlier and earlier.insufficient_scope:
            # Several tools may each have asked for a scope; one login should satisfy them all.
            scopes = " ".join(dict.fromkeys(earlier.scopes + challenge.scopes))
            params = {**challenge.params, "error": "insufficient_scope", "scope": scopes}
            challenge = sdk.Challenge(server_url=challenge.server_url, params=params)
        await self.vault.put(_CHALLENGE, challenge.model_dump_json(), _CHALLENGE_SECONDS)


class LocalAccount(Account):
    """The login of the user who runs toolsearch, in the state folder."""

    def __init__(self, server: ServerSettings) -> None:
        super().__init__(server, vault := FileVault(folder_of(server)), _USER)
        self._earlier = EarlierLogin(server, _USER, vault)
        self._looked_for_earlier = False

    async def bind_issuer(self) -> str:
        await self._adopt_earlier_once()
        return await super().bind_issuer()

    async def leave_earlier_login(self) -> Path | None:
        """Give up any claim to what 0.1.0 stored. Return its folder, if a login remains there."""
        with suppress(*_UNREADABLE):
            if not await self._earlier.decline():
                return None
        return self._earlier.vault.folder

    async def _settings(self, context: sdk.AuthContext) -> sdk.ServerSettings:
        await self._adopt_earlier_once()
        return await super()._settings(context)

    async def _adopt_earlier_once(self) -> None:
        if not self._looked_for_earlier:
            with suppress(sdk.OAuthError, *_UNREADABLE):
                await self._earlier.adopt(self._issuer)
            self._looked_for_earlier = True
