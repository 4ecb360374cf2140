"""Moves a login that 0.1.0 stored to the entry that made it.

That release had one vault for all entries with one name and URL. The vault does not name an entry,
but its tokens record the client that they were issued to, and the scopes that were asked for.
"""

from mcp.client import oauth as sdk

from toolsearch.config.settings import ServerSettings
from toolsearch.downstream.oauth.vault import FileVault, folder_for


class EarlierLogin:
    """What 0.1.0 stored under an entry's name and URL."""

    def __init__(self, server: ServerSettings, user: str, target: FileVault) -> None:
        self.vault = FileVault(folder_for(server, f"{server.name}\0{server.url}"))
        self._oauth, self._target = server.oauth, target
        context = sdk.AuthContext(server_url=server.url, user_id=user)
        self._tokens = sdk.StoreKey(kind="tokens", context=context)
        self._declined = sdk.StoreKey(kind="declined", id=target.folder.name)

    async def adopt(self, issuer: sdk.StoreKey) -> None:
        """Moves the tokens, unless the entry asks for another client or other scopes."""
        if not self.vault.folder.exists() or await self.vault.get(self._declined):
            return
        # The key names its client, so this binds no other entry's secret.
        if bound := await self.vault.get(issuer):
            await self._target.compare_and_set(issuer, None, bound, None)
        stored = await self.vault.get(self._tokens)
        tokens = sdk.StoredTokens.model_validate_json(stored).tokens if stored else None
        if tokens is None or not self._is_own_client(tokens.client):
            return
        # An entry with no scopes sets no limit: it gets what the server suggests or later demands.
        # For any other, a login that gained a scope cannot be told from another entry's wider one.
        if self._oauth.scopes and set(self._oauth.scopes) != set(tokens.requested_scopes):
            return
        # Not left as a copy: a refresh token may work only once.
        await self._target.compare_and_set(self._tokens, None, stored, None)
        await self.vault.compare_and_set(self._tokens, stored, None, None)

    async def decline(self) -> bool:
        """After a logout nothing is adopted. Returns whether the vault still holds tokens."""
        if not self.vault.folder.exists():
            return False
        await self.vault.put(self._declined, "yes")
        return await self.vault.get(self._tokens) is not None

    def _is_own_client(self, client: sdk.RegisteredClient | None) -> bool:
        if client is None or self._oauth.grant != "authorization_code":
            return False
        configured = client.client_id if client.kind == "pre_registered" else ""
        return configured == (self._oauth.client or "")
