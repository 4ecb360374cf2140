"""The address to listen on, and the checks of Host and Origin that keep web pages away from it."""

import re
import socket
from dataclasses import dataclass
from functools import cached_property

from starlette.datastructures import Headers

from toolsearch.config.service import is_loopback
from toolsearch.config.settings import ServiceSettings
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.serve.http.replies import Denial

_AUTHORITY = r"(?P<name>[^:/\[\]]+|\[[^/\]]+\])(?::[0-9]+)?"
_HOST, _ORIGIN = re.compile(_AUTHORITY), re.compile(f"https?://{_AUTHORITY}")
_ADVICE = "To allow it, add its name to toolSearch.http.allowedHosts."


@dataclass(frozen=True)
class Address:
    """The value of `--http`."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, _, port = text.rpartition(":")
        if not (port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 2**16):
            raise ConfigError(f'--http: "{text}" is not HOST:PORT, as in 127.0.0.1:8000.')
        return cls(host.strip("[]") or "127.0.0.1", int(port))

    @cached_property
    def is_loopback(self) -> bool:
        return is_loopback(self.host)

    @property
    def url_host(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    def listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            listener = socket.create_server((self.host, self.port), family=family, backlog=2048)
        except OSError as error:
            raise ToolsearchError(
                f"Cannot listen on {self.url_host}:{self.port}: {error}."
            ) from None
        # Accepted sockets inherit it. Without it a reply's body waits for its headers to be acked.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener


def public_url(headers: Headers, settings: ServiceSettings) -> str | None:
    """The service's URL for the sender of this request, who is the only one to be shown it."""
    if settings.oidc:
        return settings.oidc.resource
    host = _HOST.fullmatch(headers.get("host", ""))
    if host is None or not re.fullmatch(r"[\w.:\[\]-]{1,260}", host[0], re.ASCII):
        return None
    # A token may go beyond loopback only over TLS, which ends in front of the service.
    return f"{'http' if is_loopback(host['name'].strip('[]')) else 'https'}://{host[0]}/mcp"


def check_hosts(headers: Headers, address: Address, settings: ServiceSettings) -> None:
    """Raises `Denial` if the request names a host or comes from a page that is not ours."""
    # A page that rebinds its name to our address has no token. So for a team any Host will do, and
    # it has to: a reverse proxy sends whatever name its own config has for us.
    checks_host = settings.allowed_hosts or not settings.needs_token
    if not (origins := headers.getlist("origin")) and not checks_host:
        return
    known = {"127.0.0.1", "localhost", "[::1]", *map(str.lower, settings.allowed_hosts)}
    if address.is_loopback:
        known.add(address.url_host.lower())
    if settings.oidc and (public := _ORIGIN.match(settings.oidc.resource.lower())):
        known.add(public["name"])

    def allowed(values: list[str], form: re.Pattern[str]) -> bool:
        found = form.fullmatch(values[0].lower()) if len(values) == 1 else None
        return found is not None and found["name"] in known

    if checks_host and not allowed(headers.getlist("host"), _HOST):
        raise Denial(421, f"The Host header is not one of this service's names. {_ADVICE}")
    if origins and not allowed(origins, _ORIGIN):
        raise Denial(403, f"Pages of that Origin may not use this service. {_ADVICE}")
