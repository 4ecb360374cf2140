"""Decides what becomes of each guard when a server moves: carried, in the way, or listed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from toolsearch.catalog.names import CALL_TOOL, SEARCH_TOOLS
from toolsearch.install.edit.document import Table
from toolsearch.install.guards import Effect, Guard, Subject
from toolsearch.install.known.base import PROXY, Client
from toolsearch.install.lenient import items

_KEYS = {Effect.DENY: "denyTools", Effect.ASK: "confirmTools"}


@dataclass(frozen=True)
class Verdict:
    entry: Table
    """With the guards that could be carried."""
    carried: tuple[str, ...]
    holds: tuple[str, ...]
    """Why the server stays, unless the user says otherwise."""
    listed: tuple[Guard, ...]
    """What loses its meaning or its view, and opens no door by that."""


def judge(client: Client, server: Subject, entry: Table, guards: Sequence[Guard]) -> Verdict:
    entry = dict(entry)
    carried, holds, listed = [], [], []
    grants = [guard for guard in guards if guard.effect is Effect.GRANT and server.meets(guard)]
    for guard in filter(server.could_meet, guards):
        if guard.effect is Effect.GRANT:
            listed += [guard] * (guard in grants and not _covers_proxy(client, guard))
        elif guard.effect is Effect.OFF:
            entry["disabled"] = True
        elif _covers_proxy(client, guard):
            listed.append(guard)
        elif (obstacle := _obstacle(client, guard, grants)) or guard.effect is Effect.HOLD:
            if server.meets(guard):
                holds.append(f"the {guard} does not match behind the proxy{obstacle}")
            else:
                listed.append(guard)
        else:
            key = _KEYS[guard.effect]
            known = ["*"] if entry.get(key) is True else map(str, items(entry, key))
            entry[key] = list(dict.fromkeys([*known, *server.globs(guard)]))
            carried.append(f"the {guard} becomes {key}")
            if server.tools is None and client.tool_name("", ".") == client.tool_name("", "_"):
                carried.append(
                    f"its tools were not listed: check that no _ in {key} stands for a ."
                )
    return Verdict(entry, tuple(dict.fromkeys(carried)), tuple(holds), tuple(listed))


def blocker(client: Client, guards: Sequence[Guard]) -> Guard | None:
    """A rule that would shut out the proxy itself, and with it every server behind it."""
    proxy = Subject(PROXY, client.tool_name)
    for tool in (SEARCH_TOOLS, CALL_TOOL):
        found = [guard for guard in guards if proxy.is_covered(guard, tool)]
        grants = [guard.rank for guard in found if guard.effect is Effect.GRANT]
        for guard in found:
            overruled = guard.effect is Effect.DENY and any(rank > guard.rank for rank in grants)
            if guard.effect in (Effect.OFF, Effect.DENY) and not overruled:
                return guard
    return None


def describe(client: Client, listed: Iterable[Guard]) -> list[str]:
    """One line for all the guards of one kind in one file."""
    groups: dict[tuple[str, str], list[str]] = {}
    for guard in dict.fromkeys(listed):
        if guard.effect is Effect.GRANT:
            fate = "No longer matches"
        elif _covers_proxy(client, guard):
            fate = f"Still applies, but sees {CALL_TOOL} in place of a tool's name"
        else:
            fate = "Fits no tool that moves, and would miss one that a server adds later"
        groups.setdefault((f"{fate}: {guard.kind}", str(guard.source)), []).append(guard.text)
    return [f"{what} {', '.join(texts)} in {file}" for (what, file), texts in groups.items()]


def _covers_proxy(client: Client, guard: Guard) -> bool:
    """A guard over every tool goes on matching, whichever way a tool is called."""
    proxy = Subject(PROXY, client.tool_name)
    general = guard.effect is not Effect.DENY
    return general and all(proxy.is_covered(guard, tool) for tool in (CALL_TOOL, "any__other"))


def _obstacle(client: Client, guard: Guard, grants: Sequence[Guard]) -> str:
    """Why a deny or ask rule cannot be carried, as the end of a sentence; else nothing."""
    if guard.effect is Effect.HOLD:
        return ""
    if guard.effect is Effect.ASK and not client.can_ask:
        return f", and the proxy cannot ask through {client.title}"
    for grant in grants:
        if grant.rank > guard.rank:
            return f", and the {grant.kind} {grant.text} makes an exception that cannot be carried"
    return ""
