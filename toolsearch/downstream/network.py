"""How a request reaches a host: through which proxy, and trusting which certificates."""

import asyncio
import socket
import ssl
from typing import Any
from weakref import WeakValueDictionary

import httpx2

from toolsearch.config.environment import Environment
from toolsearch.config.http_proxies import UNKNOWN_PROXY, proxy_for

_LIMITS = httpx2.Limits(max_connections=None, keepalive_expiry=2)
"""Servers commonly drop an idle socket at five seconds, and a call lost to that is not retried."""
# A quiet stream is no fault, so only TCP can tell that the network has dropped one in silence.
_PROBES = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
_KEEP_ALIVE = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *(
        (socket.IPPROTO_TCP, getattr(socket, k), v)
        for k, v in _PROBES.items()
        if hasattr(socket, k)
    ),
]
_contexts: WeakValueDictionary[tuple[str | None, ...], ssl.SSLContext] = WeakValueDictionary()
"""By where the certificates are. Loaded for each identity, they would outweigh all else of it."""


class Network(httpx2.AsyncBaseTransport):
    """An httpx transport that chooses the proxy for each request, by the config's variables."""

    def __init__(self, environment: Environment) -> None:
        self._variables = environment.variables
        self._routes: dict[tuple[str, bytes], httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        origin = request.url.scheme, request.url.netloc
        if origin not in self._routes:
            route = await asyncio.to_thread(self._route_to, request.url)
            self._routes.setdefault(origin, route)
        return await self._routes[origin].handle_async_request(request)

    async def aclose(self) -> None:
        for route in list(self._routes.values()):
            await route.aclose()

    def _route_to(self, url: httpx2.URL) -> httpx2.AsyncHTTPTransport:
        """Slow, since it may load certificates."""
        address, proxy = proxy_for(str(url), self._variables), None
        try:
            if address is not None:
                trusted = self._trusted() if address.startswith("https:") else None
                proxy = httpx2.Proxy(address, ssl_context=trusted)
        except (ValueError, httpx2.InvalidURL):
            raise httpx2.ProxyError(UNKNOWN_PROXY) from None
        verify = (
            self._trusted() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )
        return httpx2.AsyncHTTPTransport(
            verify, proxy=proxy, limits=_LIMITS, socket_options=_KEEP_ALIVE
        )

    def _trusted(self) -> ssl.SSLContext:
        file, folder = (self._variables.get(f"SSL_CERT_{kind}") or None for kind in ("FILE", "DIR"))
        if (known := _contexts.get((file, folder))) is not None:
            return known
        if not (file or folder):
            return _contexts.setdefault((file, folder), httpx2.create_ssl_context(trust_env=False))
        try:
            context = ssl.create_default_context(cafile=file, capath=folder)
            return _contexts.setdefault((file, folder), context)
        except OSError as error:
            raise httpx2.ConnectError(f"SSL_CERT_FILE cannot be read: {error}") from None


class QuietClient(httpx2.AsyncClient):
    """An httpx client on a `Network`, which keeps its URLs out of the host program's log."""

    def __init__(self, environment: Environment, **options: Any) -> None:
        self._network = Network(environment)
        super().__init__(transport=self._network, trust_env=False, **options)

    async def _send_single_request(self, request: httpx2.Request) -> httpx2.Response:
        """httpx's own logs the whole URL at INFO, and a path or a query may hold a key."""
        response = await self._network.handle_async_request(request)
        response.request = request
        self.cookies.extract_cookies(response)
        return response
