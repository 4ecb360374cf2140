"""Reads hooks in the shape that Claude Code began, and that Codex and Gemini CLI also use."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolsearch.install.guards import Effect, Guard
from toolsearch.install.lenient import items, member, pairs

_TOOL_EVENTS = re.compile(r"(Pre|Post)ToolUse.*|Permission.*|(Before|After)Tool")
_NAME_LIST = re.compile(r"[\w\s,|-]+", re.ASCII)
_MENTION = re.compile(r"\bmcp__?[A-Za-z0-9][\w-]*", re.ASCII)


def hook_guards(hooks: Any, source: Path, *, exact_lists: bool = True) -> Iterator[Guard]:
    """With `exact_lists`, a matcher such as `Edit|Write` is whole names, not an expression."""
    for event, groups in pairs(hooks):
        kind = f"{event} hook"
        for group in items(groups):
            handlers = items(group, "hooks")
            for handler in handlers:
                if member(handler, "type") == "mcp_tool":
                    server = str(member(handler, "server"))
                    yield Guard(Effect.HOLD, kind, f"that calls {server}", source, server=server)
            if not _TOOL_EVENTS.fullmatch(event):
                continue
            matcher = str(member(group, "matcher") or "*")
            if matcher == "*":
                yield Guard(Effect.HOLD, kind, matcher, source)
            elif exact_lists and _NAME_LIST.fullmatch(matcher):
                for name in re.findall(r"[\w-]+", matcher):
                    # A server's bare name is meant for all its tools, as in a permission rule.
                    yield Guard(Effect.HOLD, kind, name, source, name)
            else:
                yield Guard(Effect.HOLD, kind, matcher, source, matcher, is_regex=True)
            # A hook on every tool may pick one out by name, in its `if` or in its command.
            for name in _MENTION.findall(json.dumps(handlers, default=str)):
                yield Guard(Effect.HOLD, kind, f"that names {name}", source, f"{name}*")
