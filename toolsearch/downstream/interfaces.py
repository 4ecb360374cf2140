"""The interfaces between this package and the rest of the proxy, and its errors."""

import secrets
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from toolsearch.catalog.listing import Listing
from toolsearch.config.settings import ServerSettings
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json, RpcError
from toolsearch.protocol.peer import Peer, Route

if TYPE_CHECKING:
    from toolsearch.downstream.logs import ServerLog

INSTANCE_HEADER = "toolsearch-instance"
INSTANCE = secrets.token_hex(16)
"""Sent with HTTP requests, so that a proxy can tell when a server's URL leads back to itself."""

UNAUTHORIZED, NEEDS_LOGIN, OAUTH_FAILED = "HTTP 401", "it needs a login", "its authorization failed"
ABOUT_CREDENTIALS = (UNAUTHORIZED, NEEDS_LOGIN, OAUTH_FAILED)
"""In the record of a failure, each says that the credentials were at fault."""

Headers = Callable[[str], Sequence[str]]
"""Gives the values that a client's HTTP request has for a header."""


def no_headers(name: str) -> Sequence[str]:
    """The `Headers` of a request that did not come over HTTP."""
    return ()


class ServerFailure(ToolsearchError):
    """A server could not be reached, or gave no answer. The message is fit for a model."""

    cause = ""
    """The message without the server's name, where it begins with that."""


class ServerRun:
    """One run of a server, for those who must know later whether its state was lost."""

    died = False
    """Its process ended unasked."""


class Unanswered(RpcError):
    """A client has gone, or has let a server request expire."""


class AskElsewhere(Exception):
    """The call that carried a server request has ended, so another call must carry it."""


class Caller(Protocol):
    """The client on whose behalf a request is made."""

    @property
    def client(self) -> object:
        """The same object for all requests that are known to come from one client."""

    @property
    def identity(self) -> str: ...

    @property
    def headers(self) -> Headers: ...

    @property
    def modern(self) -> bool: ...

    @property
    def capabilities(self) -> Json: ...

    @property
    def log_level(self) -> str | None: ...

    @property
    def passes_input_required(self) -> bool:
        """Whether a modern server's `input_required` can go to the client as it is."""

    def notify(self, method: str, params: Json) -> None: ...

    async def ask(self, method: str, params: Json) -> Json: ...


class TransportUser(Protocol):
    """A session, as its transport sees it."""

    peer: Peer
    log: "ServerLog"

    def lost(self, cause: str) -> None:
        """The server has forgotten the conversation. Calls under way may still be answered."""

    def missed(self) -> None:
        """The transport was down for a while, so notifications may have been lost."""


class Transport(Protocol):
    """Moves messages to and from one server."""

    stale: bool
    """The server has forgotten this conversation, so new requests need a new one."""

    @property
    def needs_own_login(self) -> bool:
        """The server has refused a request for want of the identity's own login."""

    async def open(self, user: TransportUser) -> None:
        """From now on it feeds the user's peer, and closes it when the other side is gone."""

    def send(self, message: Json, route: Route) -> None:
        """Never blocks, and keeps the `Delivery` of a request up to date."""

    async def close(self) -> None: ...


class LoginStore(Protocol):
    """Where a service keeps its identities' logins. It fails with a `ToolsearchError`.

    A `row` is an identity, a server, a digest of the server's OAuth settings, and a key.
    """

    def url_for(self, identity: str) -> str:
        """The service's URL, for the command with which this identity logs in."""

    def has_login(self, identity: str, server: str) -> bool:
        """As far as this replica has heard."""

    async def check_key(self) -> None:
        """Raises `SecretKeyError` unless a login could be stored."""

    async def get(self, row: tuple[str, str, str, str]) -> str | None: ...

    async def compare_and_set(
        self, row: tuple[str, str, str, str], old: str | None, new: str | None, seconds: int | None
    ) -> bool: ...

    async def stamp(self, identity: str, server: str, login: str) -> None:
        """Tells every replica of a login."""

    async def erase(self, identity: str, server: str) -> bool:
        """Returns whether anything was stored."""


@dataclass
class ProxyCallbacks:
    """The proxy, as its connections see it."""

    known: Callable[[ServerSettings, str], Listing | None]
    """The listing that an identity sees."""
    listed: Callable[[ServerSettings, str, Listing], Awaitable[None]] | None
    """Takes a fresh listing from an identity's connection, and returns once requests see it.

    Without it, no server is listed.
    """
    failed: Callable[[ServerSettings], None]
    """Told of a start that failed."""
    announced: Callable[[str], None] = lambda kind: None
    """Told at once when a server says that a list has changed."""
    ancestors: str = ""
    seen: Callable[[ServerSettings, str], None] = lambda server, fault: None
    """Told whenever a server answers or fails. The fault is fit to be stored, or empty."""
    needs_own_login: Callable[[ServerSettings], None] = lambda server: None
    """Told of a server that cannot be listed without each identity's own login."""
    used_credentials: Callable[[Iterable[str]], None] = lambda values: None
    """Told the values of headers and secrets with which a server starts, so as to mask them."""
    logins: LoginStore | None = None
    """Set in a service with tokens or an issuer, where the empty identity is nobody's."""
    uses_host: bool = False
    """Shared servers run in the background host."""
    has_sessions: bool = False
    """All requests of a client are known to be its own, in either era."""
    names_servers: bool = True
    """An elicitation names its server, unless the proxy wraps a single one."""
    capabilities: Json = field(default_factory=dict)
    """What legacy servers are told that the client can do."""
    only_client: Caller | None = None
    """The only client there is, on stdio. It gets whatever a server says between calls."""
