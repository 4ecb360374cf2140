"""Reads a running server's lists, in the form in which they are saved."""

import contextlib
import time
from collections.abc import Container
from typing import Any

from toolsearch.protocol.plain import Json, object_at
from toolsearch.relay.session import Session
from toolsearch.relay.wire import LISTS, NO_SUCH_METHOD, Raw, dumps, loads

_MAX_PAGES = 10_000
_SIDE_LIST_SECONDS = 4
"""For prompts and resources, which must not hold up the tools for long."""


def read_lists(
    session: Session,
    envelope: Json,
    capabilities: Json,
    kinds: Container[str],
    old: dict[str, Raw],
    deadline: float,
) -> dict[str, Raw]:
    """`old`, with the lists of these kinds read again. A list that fails keeps its last good state.

    `deadline` is for the tools. Raises `Failure`, or `TimeoutError` once that has passed.
    """
    lists = dict(old)

    def read(method: str) -> list[Any] | None:
        kind = method.partition("/")[0]
        if kind not in capabilities and (capabilities or kind != "tools"):
            return []
        if kind == "tools":
            return _entries(session, method, envelope, deadline)
        with contextlib.suppress(TimeoutError):
            return _entries(session, method, envelope, time.monotonic() + _SIDE_LIST_SECONDS)
        return None

    def keep(method: str) -> None:
        if (entries := read(method)) is not None:
            lists[method] = _in_old_order(entries, old.get(method))

    for kind in ("tools", "prompts"):
        if kind in kinds:
            keep(f"{kind}/list")
    if "resources" in kinds:
        # Resources change from hour to hour, so a server that may have any is always asked.
        lists = {method: text for method, text in lists.items() if "resources/" not in method}
        if read("resources/list") == []:
            lists["resources/list"] = Raw("[]")
            keep("resources/templates/list")
    return lists


def _entries(session: Session, method: str, envelope: Json, deadline: float) -> list[Any] | None:
    """A whole list, or None if it fails. Of resources, only the first page that has any."""
    entries: list[Any] = []
    seen: set[str] = set()
    params = envelope
    while len(seen) < _MAX_PAGES:
        answer = session.ask(method, params, deadline)
        if object_at(answer, "error").get("code") == NO_SUCH_METHOD["code"] and not seen:
            return []
        result = object_at(answer, "result")
        page, cursor = result.get(LISTS[method]), result.get("nextCursor")
        if not isinstance(page, list):
            return None
        if params.get("cursor") == "" and entries[: len(page)] == page:
            return entries  # The server meant the empty cursor as the end, and has begun again.
        entries += page
        is_last = cursor is None or (cursor == "" and not envelope)
        if is_last or (entries and method == "resources/list"):
            return entries
        if str(cursor) in seen:
            return None
        seen.add(str(cursor))
        params = {**envelope, "cursor": cursor}
    return None


def _in_old_order(entries: list[Any], old: Raw | None) -> Raw:
    """A list in which only the order has changed stays as it was, to keep prompt caches warm."""
    texts = [dumps(entry) for entry in entries]
    new = Raw(f"[{','.join(texts)}]")
    is_shuffled = old and old != new and sorted(map(dumps, loads(old))) == sorted(texts)
    return old if old and is_shuffled else new
