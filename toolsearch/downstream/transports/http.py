"""A remote server, over Streamable HTTP.

The SDK's transports cannot say whether a request was sent, and give up on a stream after two
tries. So only its OAuth and its rule for redirects are used.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import httpx2
from mcp.shared._httpx_utils import SERVER_URL_EXTENSION, stream_within_origin

from toolsearch.config.settings import ServerSettings
from toolsearch.downstream import oauth
from toolsearch.downstream.interfaces import INSTANCE, INSTANCE_HEADER, LoginStore, TransportUser
from toolsearch.downstream.network import QuietClient
from toolsearch.downstream.tasks import Tasks
from toolsearch.downstream.timing import Backoff, Deadline
from toolsearch.downstream.transports.event_stream import Position, read_events
from toolsearch.downstream.transports.http_faults import (
    StatusError,
    describe,
    read_body,
    read_status_error,
    undelivered,
)
from toolsearch.protocol.eras import MODERN
from toolsearch.protocol.messages import (
    INTERNAL_ERROR,
    METHOD_NOT_FOUND,
    Json,
    RpcError,
    Undelivered,
    encode_unmended,
    id_at_the_edges,
)
from toolsearch.protocol.peer import CANCELLED, Delivery, Route
from toolsearch.protocol.unparsed import decode_answer

_TIMEOUT = httpx2.Timeout(30, read=None, pool=None)
"""A quiet stream is no fault: calls have deadlines of their own."""
_GOODBYE_SECONDS = 1.5
_PING_SECONDS = 5
_NOTIFY_SECONDS = 30
_STRAY_SECONDS, _LONG_STRAY_SECONDS = 3, 30
"""How long an answer is awaited on other streams; the second, once the server has mixed them up."""
_POLL_SECONDS = 0.05
_RESUME_TRIES = 2
_STREAM_TRIES = 3
_SESSION, _VERSION = "mcp-session-id", "mcp-protocol-version"
_EVENTS = "text/event-stream"
_INITIALIZED, _LISTEN = "notifications/initialized", "subscriptions/listen"
_NOT_ACTED_ON = frozenset({301, 307, 308, 400, 401, 403, 404, 405, 406, 407, 410, 413, 415, 429})
"""The statuses which say that a request was turned away. Behind any other, it may have run."""
_ABOUT_THE_CLIENT = (401, 403, 407, 429)
_FORGOTTEN = "it has forgotten the session"
_NOT_MCP = "what it sent back is not an MCP answer"


class Post:
    """One request's POST. It keeps the request's `Delivery` true, from httpx's own trace."""

    task: asyncio.Task[None]
    answered = False
    closing: asyncio.TimerHandle | None = None

    def __init__(self, message: Json, delivery: Delivery, modern: bool) -> None:
        self.id, self.method, self.body = message["id"], message["method"], encode_unmended(message)
        self.delivery, self.modern, self._withdrawn = delivery, modern, False
        self.reading = self.method != _LISTEN
        """Its stream is open, and could bring another request's answer."""
        delivery.sent, delivery.withdraw = False, self._withdraw

    async def trace(self, event: str, info: dict[str, Any]) -> None:
        # A proxy's CONNECT is traced too.
        if event == "http11.send_request_body.started" and info["request"].method == b"POST":
            if self._withdrawn:
                raise Undelivered("it was withdrawn")
            self.delivery.sent = True
        elif event == "http11.receive_response_headers.complete":
            self.delivery.sent &= info["return_value"][1] not in _NOT_ACTED_ON

    def _withdraw(self) -> None:
        """Closing the socket cancels a modern request. A legacy one must first arrive whole."""
        self._withdrawn = True
        delay = _GOODBYE_SECONDS if self.delivery.sent and not self.modern else 0
        asyncio.get_running_loop().call_later(delay, self.task.cancel)


class HttpTransport:
    """The transport to a remote server over Streamable HTTP. Each message is a POST of its own."""

    stale = False
    may_be_sse = False
    """The endpoint answered as one that speaks only the older transport would."""

    def __init__(self, server: ServerSettings, logins: LoginStore | None) -> None:
        """`logins` is given behind a service's authentication."""
        self._server, self._endpoint, self._logins = server, server.url, logins
        self._account = oauth.account_for(server, logins)
        self._client = QuietClient(
            server.environment,
            # A compressed body could unpack past the limit for one message in a single step.
            headers={"accept-encoding": "identity", **server.headers, INSTANCE_HEADER: INSTANCE},
            auth=self._account.auth if self._account else None,
            timeout=_TIMEOUT,
        )
        self._headers: dict[str, str] = {}
        """The session's id and revision, once they are known."""
        self._tasks, self._notices = Tasks(), Tasks()
        self._must_precede: asyncio.Task[None] | None = None
        self._checking: asyncio.Task[None] | None = None
        self._posts: dict[str, Post] = {}
        """By id as text, since some servers echo a number as a string."""
        self._listening = False
        self._stray_seconds: float = _STRAY_SECONDS

    async def open(self, user: TransportUser) -> None:
        self._user, self._peer = user, user.peer

    def send(self, message: Json, route: Route) -> None:
        method, own = message.get("method"), route.headers or {}
        if method == "initialize":
            self._headers.pop(_VERSION, None)
        elif _VERSION in own:
            self._headers[_VERSION] = own[_VERSION]
        headers, modern = self._headers | own, self._headers.get(_VERSION) == MODERN
        if route.delivery is not None:
            post = Post(message, route.delivery, modern)
            post.task = self._tasks.start(self._request(post, headers, self._must_precede))
        elif not (modern and method == CANCELLED):
            notice = self._notices.start(self._notify(method, encode_unmended(message), headers))
            if method not in (None, CANCELLED):
                self._must_precede = notice
            if method == _INITIALIZED:
                self._tasks.start(self._listen())

    async def close(self) -> None:
        self.stale = True
        with contextlib.suppress(Exception):  # The server may be gone, in any way.
            async with asyncio.timeout(_GOODBYE_SECONDS):
                await self._notices.wait()
                await self._tasks.cancel()
                if _SESSION in self._headers:
                    async with self._exchange("DELETE", self._headers):
                        pass
        await asyncio.gather(self._tasks.cancel(), self._notices.cancel())
        await self._client.aclose()

    @property
    def needs_own_login(self) -> bool:
        return self._account is not None and self._account.needs_own_login

    @property
    def _commands(self) -> oauth.Commands:
        return oauth.commands_for(self._server, self._logins)

    def _undelivered(self, error: Exception) -> Undelivered:
        return undelivered(error, self._server, self._commands)

    @property
    def _in_session(self) -> bool:
        return _SESSION in self._headers

    @contextlib.asynccontextmanager
    async def _exchange(
        self,
        method: str,
        headers: dict[str, str],
        body: bytes | None = None,
        trace: Callable[[str, dict[str, Any]], Awaitable[None]] | None = None,
    ) -> AsyncIterator[httpx2.Response]:
        """A successful response, with its body unread. Raises `StatusError` for any other."""
        kinds = {"accept": f"application/json, {_EVENTS}", "content-type": "application/json"}
        async with stream_within_origin(
            self._client,
            method,
            self._endpoint,
            content=body,
            headers=({"accept": _EVENTS} if method == "GET" else kinds) | headers,
            extensions={SERVER_URL_EXTENSION: self._server.url, "trace": trace},
        ) as response:
            if not response.is_success:
                raise await read_status_error(response, self._server, self._commands)
            yield response

    async def _notify(self, method: str | None, body: bytes, headers: dict[str, str]) -> None:
        """Sends a notification or an answer, for which nobody waits."""
        try:
            async with Deadline(_NOTIFY_SECONDS), self._exchange("POST", headers, body):
                pass
        except Exception as error:
            cause = describe(error, self._server, self._commands)
            self._user.log.note(f"{method or 'an answer'} was not delivered: {cause}")
            if method == _INITIALIZED and not isinstance(error, StatusError):
                self._peer.close(cause)

    async def _request(
        self, post: Post, headers: dict[str, str], after: asyncio.Task[None] | None
    ) -> None:
        self._posts[str(post.id)] = post
        try:
            if after is not None and not after.done():
                await asyncio.wait([after])
            await self._post(post, headers)
        except StatusError as error:
            self._peer.fail(post.id, await self._failure_for(post, error))
        except Exception as error:
            self._peer.fail(post.id, self._undelivered(error))
        finally:
            del self._posts[str(post.id)]
            if post.closing is not None:
                post.closing.cancel()

    async def _post(self, post: Post, headers: dict[str, str]) -> None:
        position, fault = Position(), Undelivered("the connection was lost")
        try:
            async with self._exchange("POST", headers, post.body, post.trace) as response:
                if post.method == "initialize" and response.headers.get(_SESSION):
                    self._headers[_SESSION] = response.headers[_SESSION]
                if _is_stream(response):
                    await self._read_events(response, position, post)
                else:
                    fault = Undelivered(_NOT_MCP, recorded=_NOT_MCP)
                    self._take(await read_body(response), post)
        except (httpx2.NetworkError, httpx2.RemoteProtocolError) as error:
            if not position.last_id:
                fault = self._undelivered(error)
        except StatusError as error:
            if self._posts.get(str(error.rpc_id), post) is post:
                raise
            # The status belongs to another request's answer, so this request may have run.
            post.delivery.sent = True
            self._take_answer({"id": error.rpc_id, "error": error.rpc_error}, True, post)
        if position.last_id and not post.modern:
            await self._resume(position, post)
        post.reading = False
        await self._wait_for_stray_answer(post)
        if not post.answered:
            raise fault

    async def _resume(self, position: Position, post: Post) -> None:
        """Asks for the rest of a stream whose events have ids, until the answer has come."""
        failures = 0
        while failures < _RESUME_TRIES and not post.answered:
            await asyncio.sleep(max(position.retry_seconds or 1, 0.1))
            before = position.last_id
            with contextlib.suppress(StatusError, httpx2.NetworkError, httpx2.RemoteProtocolError):
                async with self._get(position) as response:
                    await self._read_events(response, position, post)
                    # A server may close the stream again and again, to be polled.
                    failures, before = 0, ""
            failures = failures + 1 if position.last_id == before else 0

    async def _wait_for_stray_answer(self, post: Post) -> None:
        """A request's stream has ended, but its answer may come on another that is still open."""
        began = time.monotonic()
        while (
            post.delivery.sent
            and not post.answered
            and post.method != _LISTEN
            and time.monotonic() - began < self._stray_seconds
            and (self._listening or any(other.reading for other in self._posts.values()))
        ):
            await asyncio.sleep(_POLL_SECONDS)

    async def _read_events(
        self, response: httpx2.Response, position: Position, post: Post | None = None
    ) -> None:
        async with contextlib.aclosing(read_events(response.aiter_bytes(), position)) as events:
            async for kind, data in events:
                if kind == b"message":
                    self._take(data, post)
                del data  # A quiet stream would keep it until the next event.

    def _take(self, data: bytes, post: Post | None = None) -> None:
        """Hands on a message. `post` is the request on whose stream it came."""
        related = post.id if post else None
        try:
            message, whole = decode_answer(data)
        except ValueError:
            broken = related or id_at_the_edges(data[:256], data[-256:])
            if broken is not None and b'"jsonrpc"' in data and b'"method"' not in data:
                self._peer.fail(broken, Undelivered(_NOT_MCP, recorded=_NOT_MCP))
            return
        for part in message if isinstance(message, list) else [message]:
            if not isinstance(part, dict) or "jsonrpc" not in part:
                continue
            if "method" not in part and ("result" in part or "error" in part):
                self._take_answer(part, whole, post)
            else:
                self._peer.feed(part, whole=whole, related=related)

    def _take_answer(self, answer: Json, whole: bool, post: Post | None) -> None:
        """Only the id says whose answer it is. The stream counts where the id names no request."""
        key = answer.get("id")
        # A server that could not read a request puts null, or a word, in its error.
        names_none = key is None or ("error" in answer and not str(key).isdigit())
        asker = self._posts.get(str(key), post if names_none else None)
        if post is not None and key == post.id:
            asker = post  # Also if 1 came back as 1.0.
        if asker is not None and not asker.answered:
            answer["id"], asker.answered = asker.id, True
            if asker is not post:
                self._stray_seconds = _LONG_STRAY_SECONDS
            # Its stream is read on: it may hold another answer, and a socket whose response has
            # ended can be used again.
            loop = asyncio.get_running_loop()
            asker.closing = loop.call_later(self._stray_seconds, asker.task.cancel)
        self._peer.feed(answer, whole=whole)

    async def _failure_for(self, post: Post, error: StatusError) -> Exception:
        """What a request's error status means: the server's own answer, or a fault on the way."""
        status = error.status
        self.may_be_sse |= status in (400, 404, 405)
        doubts_session = self._in_session and status >= 400 and status not in _ABOUT_THE_CLIENT
        if error.rpc_error and error.rpc_error.get("code") == METHOD_NOT_FOUND:
            if not (doubts_session and status < 500 and await self._refuses_every_method(status)):
                return RpcError.from_json(error.rpc_error)
            self._user.lost(_FORGOTTEN)
        if doubts_session:
            # Servers report a session that they have lost with any status, in words of their own.
            if not self.stale and (status == 404 or post.method == "ping"):
                self._user.lost(_FORGOTTEN)
            await self._check_session()
            if self.stale and status < 500:
                return Undelivered(_FORGOTTEN)
        if status in _ABOUT_THE_CLIENT or status >= (502 if error.rpc_error else 500):
            return self._undelivered(error)
        if error.rpc_error:
            return RpcError.from_json(error.rpc_error)
        if post.method == "tools/call":
            return self._undelivered(error)
        code = METHOD_NOT_FOUND if status == 404 else INTERNAL_ERROR
        return RpcError(code, self._user.log.mask(error.cause))

    async def _refuses_every_method(self, status: int) -> bool:
        """Tells a lost session from an unknown method, where both get "method not found".

        A ping alone cannot, since some servers do not know that method either.
        """
        for method in ("ping", "tools/list", "resources/list", "prompts/list"):
            probe = encode_unmended({"jsonrpc": "2.0", "id": self._peer.new_id(), "method": method})
            try:
                async with (
                    Deadline(_PING_SECONDS),
                    self._exchange("POST", self._headers, probe) as response,
                ):
                    await read_body(response)
                return False
            except Exception as error:
                if not (isinstance(error, StatusError) and error.status == status):
                    return False
        return True

    async def _check_session(self) -> None:
        """Sends one ping for all who doubt the session. An error status for it makes it stale."""

        async def ping() -> None:
            async with Deadline(_PING_SECONDS):
                await self._peer.request("ping")

        if not self.stale:
            if self._checking is None or self._checking.done():
                self._checking = self._tasks.start(ping())
            await asyncio.wait([self._checking])

    @contextlib.asynccontextmanager
    async def _get(self, position: Position) -> AsyncIterator[httpx2.Response]:
        resumed = {"last-event-id": position.last_id} if position.last_id else {}
        async with self._exchange("GET", self._headers | resumed) as response:
            if not _is_stream(response):
                raise StatusError(response.status_code, _NOT_MCP)
            yield response

    async def _listen(self) -> None:
        """Keeps open the stream on which a legacy server speaks between calls."""
        position, retries = Position(), Backoff()
        ever_opened, missed, refusals = False, False, 0
        while not self.stale and refusals < _STREAM_TRIES:
            try:
                async with self._get(position) as response:
                    ever_opened = True
                    if missed:
                        self._user.missed()
                    self._listening = True
                    await self._read_events(response, position)
                # The server itself replays what follows an id.
                missed = not position.last_id
            except StatusError as error:
                if error.status in (405, 501):
                    return
                missed = True
                if error.status not in _ABOUT_THE_CLIENT:
                    position.last_id = ""
                    if ever_opened:
                        await self._check_session()
                    else:  # Some servers offer no stream, and say so with another status than 405.
                        refusals += error.status < 500
            except Exception as error:
                missed = True
                if not isinstance(error, httpx2.NetworkError | httpx2.RemoteProtocolError):
                    position.last_id = ""  # The next event may be what cannot be read.
            self._listening = False
            await retries.pause(position.retry_seconds or 0)


def _is_stream(response: httpx2.Response) -> bool:
    return response.headers.get("content-type", "").partition(";")[0].strip().lower() == _EVENTS
