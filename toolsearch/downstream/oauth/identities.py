"""The account that each identity has behind a service's authentication, and its vault."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from mcp.client import oauth as sdk

from toolsearch.config.settings import ServerSettings
from toolsearch.downstream.interfaces import LoginStore
from toolsearch.downstream.oauth.account import Account, LocalAccount, why_no_oauth
from toolsearch.downstream.oauth.failures import Commands
from toolsearch.downstream.oauth.vault import ISSUER, Vault, folder_of
from toolsearch.errors import DamagedLogin, SecretKeyError, ToolsearchError
from toolsearch.shell import shell_words


def has_own_logins(server: ServerSettings) -> bool:
    """Whether each identity of a service logs in to this server for itself."""
    return not server.serves_everyone and server.oauth.grant == "authorization_code"


def account_for(server: ServerSettings, logins: LoginStore | None) -> Account | None:
    """None if OAuth does not apply. `logins` is given behind a service's authentication."""
    if why_no_oauth(server):
        return None
    if logins is not None and has_own_logins(server):
        return IdentityAccount(server, logins)
    return LocalAccount(server)


def commands_for(server: ServerSettings, logins: LoginStore | None) -> Commands:
    if logins is None:
        return Commands.of(server)
    if not has_own_logins(server):
        return Commands.of(server, by=" as the user who runs the service")
    return Commands.of(server, f" --service {shell_words(logins.url_for(server.identity))}")


class IndexVault(Vault):
    """One identity's rows in the index, which all replicas share.

    Most servers never ask for a login. So tokens are looked for only if the identity is known to
    have logged in, or once the vault is `awake`, and other requests do not touch the database.
    """

    def __init__(self, server: ServerSettings, logins: LoginStore) -> None:
        self._logins, self._owner = logins, (server.identity, server.name)
        self._login = folder_of(server).name
        self.awake = False
        self._last: dict[sdk.StoreKey, str | None] = {}
        """What was last read or written, so that calls go on while the database is away."""

    async def get(self, key: sdk.StoreKey, /) -> str | None:
        self.awake = self.awake or self._logins.has_login(*self._owner)
        if key.kind == "tokens" and not self.awake:
            return None
        if key.kind == ISSUER and self._last.get(key):
            return self._last[key]
        try:
            with as_oauth_error():
                self._last[key] = await self._logins.get(self._row(key))
        except sdk.OAuthUnavailableError:
            if key not in self._last:
                raise
        return self._last[key]

    async def compare_and_set(
        self, key: sdk.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        with as_oauth_error():
            if stored := await self._logins.compare_and_set(self._row(key), expected, value, ttl):
                self._last[key] = value
        return stored

    async def stamp(self) -> None:
        with as_oauth_error():
            await self._logins.stamp(*self._owner, self._login)

    async def erase(self) -> None:
        with as_oauth_error():
            await self._logins.erase(*self._owner)

    def _row(self, key: sdk.StoreKey) -> tuple[str, str, str, str]:
        identity, server = self._owner
        # The client's secret is the service's, so no newcomer may have it sent to another issuer.
        return "" if key.kind == ISSUER else identity, server, self._login, str(key)


class IdentityAccount(Account):
    """The login of `server.identity`. The empty identity, which only lists, never has one."""

    vault: IndexVault

    def __init__(self, server: ServerSettings, logins: LoginStore, *, awake: bool = False) -> None:
        super().__init__(server, IndexVault(server, logins), server.identity or "nobody")
        self._logins, self.vault.awake = logins, awake

    async def start_login(self, session: str, port: int) -> tuple[str, str]:
        """The address to open, and the redirect URI, which has `port` unless the entry has one."""
        with as_oauth_error():
            await self._logins.check_key()
        if self.server.oauth.client_id:
            await self.bind_issuer()
        redirect = urlsplit((await self.auth.get_settings()).redirect_uri or "")
        if not redirect.port:
            redirect = redirect._replace(netloc=f"{redirect.hostname}:{port}")
        request = await self.auth.start_authorization(
            await self.last_challenge(), session_id=session, redirect_uri=redirect.geturl()
        )
        return request.url, redirect.geturl()

    async def finish_login(self, session: str, callback_url: str) -> tuple[str, ...]:
        """Stores the tokens, and returns the scopes that were granted."""
        try:
            await self.auth.finish_authorization(callback_url, session_id=session)
            await self.vault.stamp()
        finally:
            # Also after a failure: a scope that is never granted must not spoil every later login.
            await self.forget_challenge()
        return (await self.auth.status()).scopes

    async def _refuse(self, auth: sdk.UserAuth, challenge: sdk.Challenge | None) -> None:
        self.needs_own_login = True
        was_awake, self.vault.awake = self.vault.awake, True
        if not was_awake and await auth.get_tokens():
            # The login was made through another replica a moment ago. The SDK sends again.
            self.needs_own_login = False
            return
        with as_oauth_error():
            await self._logins.check_key()
        await super()._refuse(auth, challenge)


@contextmanager
def as_oauth_error() -> Iterator[None]:
    """The SDK hides the message of any other error, and retries only `OAuthUnavailableError`."""
    try:
        yield
    except SecretKeyError as error:
        raise sdk.OAuthError(str(error), reason="secret_key") from None
    except DamagedLogin as error:
        raise sdk.OAuthError(str(error), reason="damaged") from None
    except ToolsearchError:
        # The cause may name the database's address, so it is only in the service's log.
        cause = "The service's index, which holds its logins, cannot be used"
        raise sdk.OAuthUnavailableError(cause, reason="index_failed") from None
