"""Works out which of a server's tools a rule in a client speaks of."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from toolsearch.install.client_files import list_at, pairs_at, value_at
from toolsearch.install.dialect import each_string

_TOOL_EVENTS = re.compile(r"(Pre|Post)ToolUse.*|Permission.*|(Before|After)Tool")
_SERVER_EVENTS = re.compile(r"Elicitation.*")
"""The matchers of these events are over the names of servers."""
_NAME_LIST = re.compile(r"[\w\s,|-]+", re.ASCII)
_MENTION = re.compile(r"\bmcp__?[A-Za-z0-9][\w-]*", re.ASCII)
_SCRIPT_BYTES = 200_000
_DATA = (".log", ".jsonl", ".txt")
"""A hook's log names every tool that was ever called."""
_CALL_TOOL = re.compile(r"(toolsearch__?)call_tool\b")

TOOL, TOOL_IN_CLIENT = "\0tool", "\0name"
"""In a `RuleCopy`, these stand for a tool of the proxy's, and for the client's name for it."""


class Effect(Enum):
    """What a rule does to the tools that it matches."""

    OFF = auto()
    DENY = auto()
    ASK = auto()
    HOLD = auto()
    """The rule restricts or watches in a way that the proxy has no key for, as a hook does."""
    GRANT = auto()
    """The rule allows something. Without it the user is asked more, or a subagent has less."""


@dataclass(frozen=True)
class RuleCopy:
    """How a rule is written again, for another tool of the proxy's."""

    paths: tuple[Path, ...]
    """The files that it can go into, the best first."""
    keys: tuple[str, ...]
    value: Any
    in_list: bool = True
    """Whether `value` joins the list at `keys`."""
    caveat: str = ""
    by_hand: tuple[Path, ...] = ()
    """Where the user can write it, if `install` cannot."""

    def for_tool(self, tool: str, name_in_client: str) -> "RuleCopy":
        def fill(text: str) -> str:
            return text.replace(TOOL, tool).replace(TOOL_IN_CLIENT, name_in_client)

        return replace(self, keys=tuple(map(fill, self.keys)), value=each_string(self.value, fill))


@dataclass(frozen=True)
class ClientRule:
    """One rule, hook matcher or switch in a client's settings."""

    effect: Effect
    kind: str
    """What the client calls it, such as `deny rule`."""
    text: str
    source: Path
    names: str = "*"
    """A glob over the client's names for tools; with `server`, over the server's own."""
    is_regex: bool = False
    server: str | None = None
    """A glob over the names of servers. With `is_regex`, an expression over them."""
    rank: float = 0
    """Where a grant can overrule a restriction, the higher rank wins."""
    may_be_built_in: bool = False
    """A bare name, which is migrated only to a server that may have such a tool."""
    on_arguments: bool = False
    """Whether the rule has a pattern over a call's arguments, which `text` does not show."""
    condition: str = field(default="", compare=False)
    """All else that decides when it applies and what it does, such as a hook's commands."""
    copy: RuleCopy | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.kind} {self.text} in {self.source}"


ClientRules = Iterator[ClientRule]


@dataclass(frozen=True)
class ServerInClient:
    """A server as a client's rules see it."""

    name: str
    tool_name: Callable[[str, str], str]
    tools: Sequence[str] | None = None
    """None where the server could not be listed."""

    @property
    def prefix(self) -> str:
        return self.tool_name(self.name, "")

    def is_named_whole(self, rule: ClientRule) -> bool:
        """`mcp__a__b` is a tool of the server `a`, and also all of a server called `a__b`."""
        return rule.names.startswith("mcp__") and f"{rule.names}__" == self.prefix

    def is_server_of(self, rule: ClientRule) -> bool:
        if rule.server is None:
            return False
        return _search(rule.server, self.name) if rule.is_regex else _glob(self.name, rule.server)

    def is_covered(self, rule: ClientRule, tool: str) -> bool:
        if rule.server is not None:
            return self.is_server_of(rule) and _glob(tool, rule.names)
        if self.is_named_whole(rule):
            return True
        shown = self.tool_name(self.name, tool)
        return _search(rule.names, shown) if rule.is_regex else _glob(shown, rule.names)

    def globs(self, rule: ClientRule) -> list[str]:
        """The rule as globs over the server's own names, tools yet to come included."""
        if self.is_named_whole(rule) or (rule.is_regex and self.is_server_of(rule)):
            globs = ["*"]
        elif rule.is_regex or (rule.may_be_built_in and self.tools is not None):
            globs = []
        elif rule.server is None:
            globs = _globs_after(rule.names, self.prefix)
        else:
            globs = [rule.names] if _glob(self.name, rule.server) else []
        # A client respells `files.delete` as `files_delete`, and its rules follow that spelling.
        respelt = [
            literal(tool)
            for tool in self.tools or ()
            if self.is_covered(rule, tool) and not any(_glob(tool, glob) for glob in globs)
        ]
        return [glob.replace("[", "[[]") for glob in globs] + respelt

    def could_apply(self, rule: ClientRule) -> bool:
        """Whether it covers a tool that the server has, or might come to have."""
        return bool(self.globs(rule)) or (
            rule.is_regex and rule.server is None and _fits_prefix(rule.names, self.prefix)
        )

    def applies(self, rule: ClientRule) -> bool:
        """As `could_apply`, but a pattern over all servers must fit a tool that exists."""
        if self.tools is not None and any(self.is_covered(rule, tool) for tool in self.tools):
            return True
        has_own_prefix = self.prefix != self.tool_name("", "")
        named = rule.server == self.name or (has_own_prefix and self.prefix[:-1] in rule.names)
        named = named or (rule.is_regex and self.is_server_of(rule))
        return (named or self.tools is None) and self.could_apply(rule)


def literal(name: str) -> str:
    """A glob that matches only `name`."""
    return re.sub(r"[*?[]", r"[\g<0>]", name)


def _glob(name: str, pattern: str) -> bool:
    """Clients' globs have no character classes."""
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def _globs_after(pattern: str, prefix: str) -> list[str]:
    """The globs that a name must match after `prefix`, for the whole to match `pattern`."""

    def past_stars(positions: set[int]) -> set[int]:
        for at, char in enumerate(pattern):
            if char == "*" and at in positions:
                positions.add(at + 1)
        return positions - {len(pattern)}

    positions = past_stars({0})
    for char in prefix:
        taken = (at for at in positions if pattern[at] in ("*", "?", char))
        positions = past_stars({at + (pattern[at] != "*") for at in taken})
    return [pattern[at:] for at in sorted(positions) if pattern[at - 1 : at] != "*"]


def _compile(regex: str) -> re.Pattern[str] | None:
    try:
        return re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", regex))  # JavaScript's named groups.
    except (re.error, OverflowError):
        return None


def _search(regex: str, name: str) -> bool:
    compiled = _compile(regex)
    return bool(compiled.search(name)) if compiled else regex == name


def _fits_prefix(regex: str, prefix: str) -> bool:
    """Whether some beginning of `regex` matches the end of `prefix`."""
    for end in range(1, len(regex) + 1):
        piece = regex[:end]
        compiled = _compile(f"(?:{piece}{')' * (piece.count('(') - piece.count(')'))})$")
        if compiled and (found := compiled.search(prefix)) and found[0]:
            return True
    return _search(regex, prefix)


def hook_rules(
    hooks: Any, source: Path, copies_in: tuple[Path, ...] = (), *, exact_lists: bool = True
) -> ClientRules:
    """With `exact_lists`, a matcher such as `Edit|Write` is whole names, not an expression."""
    for event, groups in pairs_at(hooks):
        for group in list_at(groups):
            handlers, matcher = list_at(group, "hooks"), str(value_at(group, "matcher") or "*")
            hook = ClientRule(Effect.HOLD, f"{event} hook", matcher, source)
            names = _NAME_LIST.fullmatch(matcher) and exact_lists and re.findall(r"[\w-]+", matcher)
            for handler in handlers:
                if value_at(handler, "type") == "mcp_tool":
                    server = str(value_at(handler, "server"))
                    yield replace(hook, text=f"that calls {server}", server=server)
            if _SERVER_EVENTS.fullmatch(event):
                yield from _server_hook_rules(hook, names or (), handlers)
            elif _TOOL_EVENTS.fullmatch(event):
                copy = RuleCopy(copies_in, ("hooks", event), group)
                yield from _tool_hook_rules(hook, names or (), handlers, copy)


def _server_hook_rules(hook: ClientRule, names: Sequence[str], handlers: list[Any]) -> ClientRules:
    if names:
        yield from (replace(hook, text=name, server=name) for name in names)
        return
    yield replace(hook, server=".*" if hook.text == "*" else hook.text, is_regex=True)
    # A hook on every server may pick one out by name, in its command.
    for handler in handlers:
        for word in re.findall(r"[\w.-]+", str(value_at(handler, "command") or "")):
            yield replace(hook, text=f"that names {word}", server=word)


def _tool_hook_rules(
    hook: ClientRule, names: Sequence[str], handlers: list[Any], copy: RuleCopy
) -> ClientRules:
    def running(some: list[Any], condition: Any) -> ClientRule:
        renamed = each_string(some, lambda text: _CALL_TOOL.sub(lambda m: m[1] + TOOL, text))
        group = {**dict(pairs_at(copy.value)), "matcher": TOOL_IN_CLIENT, "hooks": renamed}
        return replace(hook, condition=str(condition), copy=replace(copy, value=group))

    whole = running(handlers, handlers)
    if names:
        # A server's bare name is meant for all its tools, as in a permission rule.
        yield from (replace(whole, text=name, names=name) for name in names)
    else:
        yield replace(whole, names=hook.text, is_regex=hook.text != "*")
    # A hook on every tool may pick one out by name, in its `if` or in its command.
    for handler in handlers:
        for name in _MENTION.findall(json.dumps(handler, default=str)):
            yield replace(running([handler], handler), text=f"that names {name}", names=f"{name}*")
        for script, text in hook_scripts(handler, hook.source):
            for name in dict.fromkeys(_MENTION.findall(text)):
                said = f"whose script {script} names {name}"
                yield replace(hook, text=said, names=f"{name}*", condition=str(script))


def hook_scripts(handler: Any, source: Path) -> Iterator[tuple[Path, str]]:
    """The text files that a hook's command names, each with its text."""
    line = " ".join(map(str, [*list_at(handler, "command"), *list_at(handler, "args")]))
    line = re.sub(r""">>?\s*(?:"[^"]*"|'[^']*'|[^\s;&|])+""", "", line)
    for quoted in re.findall(r"""(?:"[^"]*"|'[^']*'|[^\s"';&|<>])+""", line):
        word = re.sub(r"""^["']?\$\{?\w+_(DIR|ROOT)\}?["']?/|["']""", "", quoted)
        word = os.path.expanduser(re.sub(r"^\$\{?HOME\}?", "~", word))
        # The folder of the project or the plugin that has the hook, and the working folder.
        for path in dict.fromkeys([source.parent.parent / word, Path(word).absolute()]):
            with contextlib.suppress(OSError, ValueError):
                if (
                    path.suffix not in _DATA
                    and path.is_file()
                    and path.stat().st_size < _SCRIPT_BYTES
                ):
                    yield path, path.read_text("utf-8", "replace")
