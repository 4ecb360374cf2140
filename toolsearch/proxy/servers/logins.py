"""A service's logins in the index, as its event loop sees them."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from cachetools import LRUCache

from toolsearch.config.settings import ServerSettings, ServiceSettings
from toolsearch.errors import SecretKeyError
from toolsearch.shell import shell_words
from toolsearch.store.database import Database, StoreError
from toolsearch.store.logins import LoginQueries, Row

_T = TypeVar("_T")
_THREADS = 4
_MAX_URLS = 10_000
_log = logging.getLogger(__name__)


class ServiceLogins:
    """The `LoginStore` of a service. It also learns of logins and logouts on other replicas."""

    def __init__(
        self, database: Database, secret: str, renew: Callable[[str, str, bool], Awaitable[None]]
    ) -> None:
        """`renew` is given a server, an identity whose login has changed, and if it has one now."""
        self._queries, self._renew = LoginQueries(database, secret), renew
        # A call must not wait for its token behind the writes of listings and of the history.
        self._threads = ThreadPoolExecutor(_THREADS, "logins")
        self._stamps: dict[tuple[str, str], bytes] = {}
        self._syncing = asyncio.Lock()
        self._problem = ""
        self.urls: LRUCache[str, str] = LRUCache(_MAX_URLS)
        """By identity, the URL at which it last reached the service."""

    async def open(self) -> None:
        """Reads who has logged in, and logs it if their logins cannot be decrypted."""
        try:
            self._stamps = await self._run(self._queries.stamps)
            if self._stamps:
                await self.check_key()
        except SecretKeyError as error:
            _log.error("Calls that need a login are refused: %s.", error)
        except StoreError:
            return  # The first `sync` that works catches up.

    async def sync(self) -> None:
        async with self._syncing:
            old, new = self._stamps, await self._run(self._queries.stamps)
            self._stamps = new
            changed = {owner for owner, _ in old.items() ^ new.items()}
            await asyncio.gather(
                *(self._renew(server, who, (who, server) in new) for who, server in changed)
            )

    async def in_use(self, servers: Iterable[ServerSettings]) -> list[ServerSettings]:
        """Of these servers, those to which an identity or the operator has logged in.

        A listing that is saved for all may show the operator's account, and lacks an identity's.
        """
        remote = [server for server in servers if server.url and not server.serves_everyone]
        named = {server for _, server in self._stamps}

        def find() -> list[ServerSettings]:
            from toolsearch.downstream import oauth  # The SDK takes a second to load.

            own = (s for s in remote if oauth.has_own_logins(s) and not oauth.why_no_oauth(s))
            return [s for s in own if s.name in named or oauth.login_stamp(s) is not None]

        return await asyncio.to_thread(find) if remote else []

    def warn_of_removed_tokens(self, settings: ServiceSettings) -> None:
        """Their logins are kept, since a token may be missing only by a slip in the config."""
        present = {f"token:{token.name}" for token in settings.tokens}
        for identity, server in sorted(self._stamps):
            if identity.startswith("token:") and identity not in present:
                _log.warning(
                    'The token "%s" is not in the config, and its login to server "%s" goes to '
                    "whoever gets that name. To remove the login, give the name a new token, and "
                    "run `toolsearch logout %s --service URL` with it.",
                    *(identity.removeprefix("token:"), server, shell_words(server)),
                )

    def url_for(self, identity: str) -> str:
        return self.urls.get(identity, "URL")

    def has_login(self, identity: str, server: str) -> bool:
        return (identity, server) in self._stamps

    async def check_key(self) -> None:
        await self._run(self._queries.check_key)

    async def get(self, row: tuple[str, str, str, str]) -> str | None:
        return await self._run(lambda: self._queries.get(Row(*row)))

    async def compare_and_set(
        self, row: tuple[str, str, str, str], old: str | None, new: str | None, seconds: int | None
    ) -> bool:
        return await self._run(lambda: self._queries.compare_and_set(Row(*row), old, new, seconds))

    async def stamp(self, identity: str, server: str, login: str) -> None:
        await self._run(lambda: self._queries.stamp(identity, server, login))
        await self._sync_now()

    async def erase(self, identity: str, server: str) -> bool:
        erased = await self._run(lambda: self._queries.erase(identity, server))
        await self._sync_now()
        return erased

    async def _sync_now(self) -> None:
        with contextlib.suppress(StoreError):  # The change is stored, so a later `sync` sees it.
            await self.sync()

    async def _run(self, work: Callable[[], _T]) -> _T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        except StoreError as error:
            if str(error) != self._problem:
                self._problem = str(error)
                _log.warning("Logins cannot be read or stored. %s", error)
            raise
