"""The address to listen on."""

import socket
from dataclasses import dataclass

from toolsearch.config.service import is_loopback
from toolsearch.errors import ConfigError, ToolsearchError


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, _, port = text.rpartition(":")
        if not (port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 2**16):
            raise ConfigError(f'--http: "{text}" is not HOST:PORT, as in 127.0.0.1:8000.')
        return cls(host.strip("[]") or "127.0.0.1", int(port))

    @property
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
