"""Which HTTP or SOCKS proxy a request goes through.

httpx's own choice sends loopback through the proxy, and fails over a proxy that it does not
support even where none applies.
"""

import contextlib
import ipaddress
import urllib.request
from collections.abc import Mapping
from urllib.parse import SplitResult, urlsplit

UNKNOWN_PROXY = "the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is no http or socks5 URL"


def proxy_for(target: str, variables: Mapping[str, str]) -> str | None:
    """The proxy's address, by curl's variables or else by the settings of macOS or Windows."""
    url = urlsplit(target)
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


def _covers(entry: str, url: SplitResult) -> bool:
    """Whether one entry of NO_PROXY applies: a domain, a host with its port, or a network."""
    entry = entry.removeprefix(f"{url.scheme}://").removeprefix("all://")
    host = url.hostname or ""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), False)
    host = f"[{host}]" if ":" in host else host
    port = url.port or (443 if url.scheme == "https" else 80)
    suffix = "." + entry.lstrip("*.")
    named = bool(entry) and any(f".{name}".endswith(suffix) for name in (host, f"{host}:{port}"))
    return named or entry == "*"
