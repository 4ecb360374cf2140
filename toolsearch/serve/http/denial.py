"""A request that does not reach `/mcp`."""

from collections.abc import Mapping


class Denial(Exception):
    """Its cause is sent to the client and logged, so it quotes nothing from the request."""

    def __init__(self, status: int, cause: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(cause)
        self.status, self.headers = status, headers or {}
