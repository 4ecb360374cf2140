"""Refuses a call that a client with a direct connection would have known better than to make."""

from __future__ import annotations

from toolsearch.catalog.hints import assurances
from toolsearch.relay.wire import Request, loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_Claims = dict[str, frozenset[str]]


class Guard:
    """Knows each tool's hints as the client was shown them and as they are, and of lost state."""

    def __init__(self, server: str) -> None:
        self._server = server
        self._shown: _Claims = {}
        self._current: _Claims = {}
        self._unread: str | None = None
        """A saved list that the client was shown. It is parsed only once a call comes."""
        self._has_state = self.has_lost_state = False
        self._told_at = 0
        """The number of the last request that the client made before it heard of the loss."""

    def showed_saved(self, tools: str) -> None:
        self._unread = tools

    def showed(self, page: Any) -> bool:
        """For a page of the running server's list. Returns whether it is news to the relay."""
        self._read_saved()
        claims = _claims(page)
        is_news = not claims.items() <= self._current.items()
        self._shown |= claims
        self._current |= claims
        return is_news

    def listed(self, tools: list[Any]) -> None:
        self._current = _claims(tools)

    def knows(self, call: Request) -> bool:
        return str(call.params.get("name")) in self._current

    def answered(self) -> None:
        self._has_state = True

    def died(self) -> None:
        self.has_lost_state |= self._has_state
        self._has_state = False

    def refusal(self, call: Request, latest: int) -> str | None:
        """Why the call must not run. `latest` is the number of the client's latest request."""
        self._read_saved()
        name = str(call.params.get("name"))
        now = self._current.get(name)
        if now is not None and (withdrawn := self._shown.get(name, now) - now):
            return (
                f"{name} has changed since it was listed, and is no longer marked as "
                f"{min(withdrawn, key=len)}, so it may need another approval. Call it again once "
                "the client has read the list of tools anew, or has reconnected."
            )
        if now and "read-only" in now:
            return None
        if self.has_lost_state:
            self.has_lost_state, self._told_at = False, latest
        if call.number > self._told_at:
            return None
        return (
            f'Server "{self._server}" has died since your earlier calls and was restarted, so the '
            "state that they set up was lost. Set up again what this call relies on, such as an "
            "open file or a selected database, and then repeat it."
        )

    def _read_saved(self) -> None:
        tools, self._unread = self._unread, None
        if tools:
            self._shown = _claims(loads(tools))


def _claims(tools: Any) -> _Claims:
    entries = tools if isinstance(tools, list) else []
    named = (t for t in entries if isinstance(t, dict) and isinstance(t.get("name"), str))
    return {tool["name"]: assurances(tool) for tool in named}
