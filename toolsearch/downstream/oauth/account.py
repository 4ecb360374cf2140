"""One server entry's OAuth settings and stored state, in the SDK's terms."""

import hashlib
import shutil
import sqlite3
from contextlib import suppress
from functools import partial
from typing import Any

import httpx2
from mcp.client import oauth as sdk

from toolsearch.config.settings import Config, ServerSettings
from toolsearch.downstream.network import QuietClient
from toolsearch.errors import ConfigError

_CLIENT_NAME = "toolsearch"
_USER = "local"
_STAMP = "logged-in"

# What the server last refused a request with. It may name scopes, or the place of the metadata,
# that `login` could not find out by itself.
_CHALLENGE = sdk.StoreKey(kind="challenge")
_CHALLENGE_SECONDS = 24 * 60 * 60


def _why_no_oauth(server: ServerSettings) -> str | None:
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


def account_named(config: Config, name: str) -> "Account":
    """The account of a server named on the command line."""
    if name in config.problems:
        raise ConfigError(config.problems[name])
    if name in config.disabled:
        raise ConfigError(f'Server "{name}" is disabled. Switch it on in the config first.')
    if name not in config.servers:
        remote = ", ".join(key for key, server in config.servers.items() if server.url) or "none"
        raise ConfigError(f'There is no server "{name}" in the config. Remote servers: {remote}.')
    server = config.servers[name]
    if reason := _why_no_oauth(server):
        raise ConfigError(f'Server "{name}" in {server.source} does not use OAuth: {reason}.')
    return Account(server)


def auth_for(server: ServerSettings) -> httpx2.Auth | None:
    """The `auth` for this server's HTTP client. It refreshes tokens, and never asks the user."""
    return None if _why_no_oauth(server) else Account(server).auth


def login_stamp(server: ServerSettings) -> int | None:
    """A value that changes with each `login` and `logout`, and is cheap enough to poll."""
    try:
        return (Vault(server).folder / _STAMP).stat().st_mtime_ns
    except OSError:
        return None


class Vault:
    """The SDK's file store in a folder for each server, made at the first write.

    Most servers never ask for a login. Their requests cost one `stat` here and leave no file,
    and a damaged folder costs one server its login rather than all of them.
    """

    def __init__(self, server: ServerSettings) -> None:
        # The name counts, so that two entries for one URL can be two people's accounts.
        identity = hashlib.sha256(f"{server.name}\0{server.url}".encode()).hexdigest()
        self.folder = server.environment.state_dir / "oauth" / identity[:32]
        # A key kept beside the file would protect nothing that the file's mode does not.
        self._store = sdk.FileOAuthStore(self.folder, encryption_key=None)

    async def get(self, key: sdk.StoreKey, /) -> str | None:
        return await self._store.get(key) if self.folder.exists() else None

    async def compare_and_set(
        self, key: sdk.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await self._store.compare_and_set(key, expected, value, ttl)

    async def put(self, key: sdk.StoreKey, value: str | None, ttl: int | None = None) -> None:
        """Store `value`, or delete it if None, unless another process writes at the same time."""
        current = await self.get(key)
        if current != value:
            await self.compare_and_set(key, current, value, ttl)

    def stamp(self) -> None:
        (self.folder / _STAMP).touch(mode=0o600)

    def erase(self) -> None:
        if self.folder.exists():
            shutil.rmtree(self.folder)


class Account:
    """One server entry's login: its OAuth settings, and the tokens in its vault."""

    def __init__(self, server: ServerSettings) -> None:
        self.server = server
        self.vault = Vault(server)
        self._url = server.url
        self._issuer = sdk.StoreKey(kind="issuer", id=server.oauth.client_id or "")
        app = sdk.OAuthApp(
            _CLIENT_NAME,
            store=self.vault,
            server_settings=self._settings,
            authorization_handler=self._refuse,
            http_client_factory=self._http_client,
        )
        self.auth = app.auth(self._url, user_id=_USER)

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
        if self.vault.folder.exists():
            # A vault that cannot be read must still be erased: this is the way to repair one.
            with suppress(sdk.OAuthError):
                held = await self.auth.get_tokens() is not None
                revoked = await self.auth.delete_tokens()
        self.vault.erase()
        return held, revoked

    def _http_client(self) -> httpx2.AsyncClient:
        return QuietClient(self.server.environment)

    async def _settings(self, _: sdk.AuthContext) -> sdk.ServerSettings:
        oauth = self.server.oauth
        port = oauth.callback_port or 0
        settings = partial(self._with_opt_ins, scopes=oauth.scopes or None)
        issuer = None
        if oauth.client_id:
            issuer = await (self.bind_issuer() if self.unattended else self.vault.get(self._issuer))
        if not (issuer and oauth.client_id):
            if oauth.redirect_uri:
                return settings(redirect_uri=oauth.redirect_uri, allow_fixed_redirect_uri=True)
            return settings(redirect_uri=f"http://127.0.0.1:{port}/{{issuer_hash}}/callback")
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
        return sdk.ServerSettings(
            assume_pkce_support=self.server.oauth.assume_pkce_support,
            skip_issuer_metadata_validation=self.server.oauth.skip_issuer_metadata_validation,
            **settings,
        )

    async def _refuse(self, auth: sdk.UserAuth, challenge: sdk.Challenge | None) -> None:
        """Where the SDK would ask the user, save the challenge for `login` and fail."""
        if challenge and challenge.params:
            with suppress(OSError, sqlite3.Error):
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
