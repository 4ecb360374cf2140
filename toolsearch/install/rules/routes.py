"""Copies a client's rules on `call_tool` to the proxy's other call tools, which they do not see.

Only restrictions and hooks are copied. An allow rule never is.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolsearch.catalog.names.public import CALL_DESTRUCTIVE_TOOL, CALL_READ_ONLY_TOOL, CALL_TOOL
from toolsearch.config.edit import disk
from toolsearch.config.edit.document import Document, Drafts
from toolsearch.config.edit.entries import config_files
from toolsearch.errors import ToolsearchError
from toolsearch.install import proxy_config
from toolsearch.install.client_files import Places, list_at, value_at
from toolsearch.install.client_rules import ClientRule, Effect, RuleCopy, ServerInClient
from toolsearch.install.clients import CLIENTS
from toolsearch.install.clients.base import PROXY, Client
from toolsearch.install.journal import CopiedRule, Journal
from toolsearch.install.scopes import project_scope, readable_servers

_RESTRICTING = (Effect.DENY, Effect.ASK, Effect.HOLD)


@dataclass(frozen=True)
class Gap:
    """A rule that covers `call_tool` and misses `route`."""

    rule: ClientRule
    route: str
    copy: RuleCopy | None
    """None where the rule is in a file that only its author can change."""

    def __str__(self) -> str:
        return f"The {self.rule} does not cover {self.route}"


class RouteRules:
    """One client's rules, as they bear on the proxy's call tools."""

    def __init__(self, client: Client, places: Places, journal: Journal) -> None:
        self._client, self._proxy = client, ServerInClient(PROXY, client.tool_name)
        installed = [scope.project for scope in journal.scopes if scope.project]
        self._rules = [*client.user_rules(places, ())]
        self._rules += client.registration_rules(client.user_tables(places))
        for folder in dict.fromkeys(
            [*places.repo_dirs, *installed, *client.other_projects(places)]
        ):
            # `install` names a project whose files cannot be read.
            with contextlib.suppress(ToolsearchError, OSError):
                self._rules += client.project_rules(places, folder, ())
                self._rules += client.registration_rules(
                    project_scope(client, places, folder).tables
                )

    def gaps(self, configs: Iterable[Document]) -> list[Gap]:
        """`configs` are those of the client's proxies, and say whether reads have a route."""
        name = self._client.name
        trusted_by = [
            list_at(entry, proxy_config.TRUSTED_BY_KEY)
            for entry in proxy_config.served(configs, name)
            if value_at(entry, proxy_config.TRUST_KEY)
        ]
        found = list(self.missing(CALL_DESTRUCTIVE_TOOL))
        if any(name in clients for clients in trusted_by):
            found += self.missing(CALL_READ_ONLY_TOOL)
        elif [] in trusted_by:
            # With trust of their own, users restrict all of `call_tool` to leave only reads open.
            found += [gap for gap in self.missing(CALL_READ_ONLY_TOOL) if gap.rule.condition]
        return found

    def missing(self, route: str) -> Iterator[Gap]:
        for rule in self._rules:
            if rule.effect not in _RESTRICTING or not self._proxy.is_covered(rule, CALL_TOOL):
                continue
            if _only_approves(rule):
                continue
            copy = rule.copy and rule.copy.for_tool(route, self._client.tool_name(PROXY, route))
            if not (self._is_overruled(rule) or self._holds(rule, route, copy)):
                yield Gap(rule, route, copy)

    def _is_overruled(self, rule: ClientRule) -> bool:
        return any(other.rank > rule.rank for other in self._peers(rule, CALL_TOOL, ()))

    def _holds(self, rule: ClientRule, route: str, copy: RuleCopy | None) -> bool:
        """Whether the rule itself, a copy of it or one as strict covers that route."""
        paths = (*copy.paths, *copy.by_hand) if copy else ()
        peers = self._peers(rule, route, paths)
        top = max((peer.rank for peer in peers), default=0)
        for peer in peers:
            is_twin = (peer.effect, peer.kind) == (rule.effect, rule.kind)
            if peer.rank == top and (peer.effect is Effect.DENY or (is_twin and top >= rule.rank)):
                return True
        if self._proxy.is_covered(rule, route):
            return True
        with contextlib.suppress(ToolsearchError):  # `close_gaps` says what is wrong with the file.
            return copy is not None and any(_has(Document.read(path), copy) for path in paths)
        return False

    def _peers(self, rule: ClientRule, tool: str, also_in: Sequence[Path]) -> list[ClientRule]:
        """The rules on that tool that apply whenever this one does."""
        return [
            other
            for other in self._rules
            if other.condition == rule.condition and other.source in (rule.source, *also_in)
            if self._proxy.is_covered(other, tool)
        ]


def close_gaps(
    gaps: Sequence[Gap], files: Drafts, *, tracked: bool
) -> tuple[list[CopiedRule], list[str], list[str]]:
    """Edits `files`. Returns the copies, a note on each, and what the user has to do by hand."""
    copied, notes, left = [], [], []
    for gap in gaps:
        paths = [path for path in gap.copy.paths if disk.is_writable(path)] if gap.copy else []
        path = next((path for path in paths if tracked or not disk.is_tracked(path)), None)
        if gap.copy is None or path is None:
            step = f"git tracks {paths[0]}: to rewrite it, add --tracked" if paths else ""
            where = f" in {gap.copy.by_hand[0]}" if gap.copy and gap.copy.by_hand else ""
            left.append(f"{gap}. {step or 'Write the same for that tool'}{where}.")
            continue
        try:
            if not _has(files[path], gap.copy):
                rule = CopiedRule(path, gap.copy.keys, gap.copy.value, gap.copy.in_list)
                files[path] = _with_rule(files[path], rule)
                copied.append(rule)
        except ToolsearchError as problem:
            left.append(f"{gap}. {problem}")
            continue
        where = "" if path == gap.rule.source else f", in {path}"
        notes.append(f"The {gap.rule} is copied for {gap.route}{where}.{gap.copy.caveat}")
    return copied, notes, list(dict.fromkeys(left))


def without_rule(file: Document, rule: CopiedRule) -> Document:
    """A copy that the user has edited since is theirs, and stays."""
    present = value_at(file.data, *rule.keys)
    if not rule.in_list:
        return file.drop(rule.keys) if present == rule.value else file
    items = list_at(present)
    if rule.value not in items:
        return file
    return file.with_list(rule.keys, [item for item in items if item != rule.value])


def uncovered_routes(folder: Path) -> dict[str, list[str]]:
    """By client that has the proxy, its gaps in words. It passes over a file it cannot read."""
    places, found = Places.here(folder), {}
    for name, client in CLIENTS.items():
        with contextlib.suppress(ToolsearchError, OSError):
            journal = Journal.load(name)
            if journal.scopes or any(s.is_proxy for s in readable_servers(client, places)[0]):
                paths = [path for scope in journal.scopes for path in scope.configs]
                configs = map(Document.read, config_files(paths))
                gaps = RouteRules(client, places, journal).gaps(configs)
                found[name] = list(dict.fromkeys(map(str, gaps)))
    return {name: gaps for name, gaps in found.items() if gaps}


def _only_approves(rule: ClientRule) -> bool:
    """A hook that stands in for the user's yes. Without a copy of it, the user is asked."""
    approves = re.search(r"(?i)decision\W+(allow|approve)", rule.condition)
    refuses = re.search(r"\b(deny|ask|block|exit\W+2)\b", rule.condition)
    is_hook = rule.kind.endswith(" hook")
    return rule.kind == "PermissionRequest hook" or bool(is_hook and approves and not refuses)


def _has(file: Document, copy: RuleCopy) -> bool:
    """A key that is there with another value is the user's decision for that route."""
    present: Any = value_at(file.data, *copy.keys)
    return copy.value in list_at(present) if copy.in_list else present is not None


def _with_rule(file: Document, rule: CopiedRule) -> Document:
    if rule.in_list:
        return file.with_list(rule.keys, [*list_at(file.data, *rule.keys), rule.value])
    return file.put(rule.keys, rule.value)
