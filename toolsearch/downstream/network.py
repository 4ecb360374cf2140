"""How a request reaches a host: through which proxy, and trusting which certificates."""

import asyncio
import contextlib
import ipaddress
import socket
import ssl
import urllib.request
from collections.abc import Mapping

import httpx2

from toolsearch.config.environment import Environment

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


class Network(httpx2.AsyncBaseTransport):
    """An httpx transport that chooses the proxy for each request.

    httpx itself reads the process's variables and not the config's, sends loopback through the
    proxy, and fails over a proxy that it does not support even where none applies.
    """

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
        address, proxy = proxy_for(url, self._variables), None
        try:
            if address is not None:
                trusted = self._trusted() if address.startswith("https:") else None
                proxy = httpx2.Proxy(address, ssl_context=trusted)
        except (ValueError, httpx2.InvalidURL):
            cause = "the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is no http or socks5 URL"
            raise httpx2.ProxyError(cause) from None
        verify = (
            self._trusted() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )
        return httpx2.AsyncHTTPTransport(
            verify, proxy=proxy, limits=_LIMITS, socket_options=_KEEP_ALIVE
        )

    def _trusted(self) -> ssl.SSLContext:
        file, folder = (self._variables.get(f"SSL_CERT_{kind}") or None for kind in ("FILE", "DIR"))
        if not (file or folder):
            return httpx2.create_ssl_context(trust_env=False)
        try:
            return ssl.create_default_context(cafile=file, capath=folder)
        except OSError as error:
            raise httpx2.ConnectError(f"SSL_CERT_FILE cannot be read: {error}") from None


def proxy_for(url: httpx2.URL, variables: Mapping[str, str]) -> str | None:
    """The proxy's address, by curl's variables or else by the settings of macOS or Windows."""
    named = {
        kind: value
        for kind in ("http", "https", "all", "no")
        if (value := variables.get(f"{kind}_proxy", variables.get(f"{kind.upper()}_PROXY")))
    }
    for lookup in ("getproxies_macosx_sysconf", "getproxies_registry"):
        named = named or getattr(urllib.request, lookup, dict)()
    address = named.get(url.scheme) or named.get("all")
    exempt = ["localhost", "127.0.0.0/8", "::1", "0.0.0.0", *named.get("no", "").split(",")]
    if not address or any(_covers(entry.strip().lower(), url) for entry in exempt):
        return None
    return address.replace("socks://", "socks5://") if "://" in address else f"http://{address}"


def _covers(entry: str, url: httpx2.URL) -> bool:
    """Whether one entry of NO_PROXY applies: a domain, a host with its port, or a network."""
    entry = entry.removeprefix(f"{url.scheme}://").removeprefix("all://")
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(url.host) in ipaddress.ip_network(entry.strip("[]"), False)
    host = f"[{url.host}]" if ":" in url.host else url.host
    port = url.port or (443 if url.scheme == "https" else 80)
    suffix = "." + entry.lstrip("*.")
    named = bool(entry) and any(f".{name}".endswith(suffix) for name in (host, f"{host}:{port}"))
    return named or entry == "*"
