"""The hook that puts our ranker inside Claude Code's own tool search."""

import contextlib
from pathlib import Path
from typing import Any

from toolsearch.config.edit.document import Document, Table
from toolsearch.errors import ConfigError
from toolsearch.install.client_files import Places, list_at, value_at
from toolsearch.install.clients import claude_files
from toolsearch.install.clients.claude_code import ClaudeCode
from toolsearch.install.dialect import Unmovable
from toolsearch.install.scopes import project_scope, servers_in
from toolsearch.install.wrapping import RANKER, is_wrapped, server_entry, unwrapped
from toolsearch.proxy.builtins.rerank import FIRST_ANSWER_SECONDS, RERANK

CLIENT = ClaudeCode()
_KEYS = ("hooks", "PostToolUse")
_HANDLER = {
    "type": "mcp_tool",
    "server": RANKER,
    "tool": RERANK,
    "input": {"response": "${tool_response}", "limit": "${tool_input.max_results}"},
    "timeout": FIRST_ANSWER_SECONDS + 2,
}


def settings_file(places: Places, project: Path | None) -> Path:
    """Of a project's two files, the one that is not shared with a team."""
    if project:
        return claude_files.project_settings(project)[-1]
    return claude_files.config_dir(places) / "settings.json"


def with_hook(settings: Document) -> Document:
    """After the user's own hooks. One that is there already keeps any edits."""
    groups = list_at(settings.table(_KEYS[:1]), _KEYS[1])
    if any(_is_ours(handler) for group in groups for handler in list_at(group, "hooks")):
        return settings
    return settings.put(_KEYS, [*groups, {"matcher": "ToolSearch", "hooks": [_HANDLER]}])


def without_hook(settings: Document) -> Document:
    groups, left = list_at(settings.data, *_KEYS), []
    for group in groups:
        handlers = list_at(group, "hooks")
        others = [handler for handler in handlers if not _is_ours(handler)]
        if others == handlers:
            left.append(group)
        elif others:
            left.append({**group, "hooks": others})
    if left == groups:
        return settings
    return settings.put(_KEYS, left) if left else settings.drop(_KEYS)


def wrapped_here(places: Places) -> Table:
    """The wrapped servers of a window in the working folder, as entries of the proxy's config."""
    tables = CLIENT.user_tables(places)
    for folder in reversed(places.repo_dirs):
        tables += project_scope(CLIENT, places, folder).tables
    natives: Table = {}
    for table in tables:
        with contextlib.suppress(ConfigError):  # The client goes on without that file too.
            natives |= {server.name: server.native for server in servers_in([table])}
    off, entries = claude_files.switched_off(places), {}
    for name, native in natives.items():
        if is_wrapped(native) and name not in off:
            with contextlib.suppress(Unmovable):
                entries[name] = server_entry(CLIENT, unwrapped(native))
    return entries


def _is_ours(handler: Any) -> bool:
    return (value_at(handler, "server"), value_at(handler, "tool")) == (RANKER, RERANK)
