"""Reads a server's entry as READMEs print it: bare, under its name, or inside a client's file."""

from pathlib import Path
from typing import Any

from toolsearch.config.client_formats import as_vscode_starts
from toolsearch.config.reader import is_remark
from toolsearch.config.text import blank_comments, parse_jsonc
from toolsearch.errors import ConfigError

_SOURCE = Path("the entry")
_LAUNCH_KEYS = ("command", "url", "httpUrl", "serverUrl")
_TABLES = ("mcp", "mcpServers", "servers", "context_servers")


def is_pasted(text: str) -> bool:
    return text.lstrip().startswith(("{", "[", '"', "```", "// "))


def pasted_entry(name: str, text: str) -> dict[str, Any]:
    """Of several servers it takes the one called `name`, and a lone one whatever it is called."""
    if blank_comments(text).lstrip().startswith('"'):  # A member without the braces around it.
        text = f"{{{text}\n}}"
    data, from_vscode = parse_jsonc(text, _SOURCE), False
    while isinstance(data, dict) and not _is_entry(data):
        if key := next((key for key in _TABLES if isinstance(data.get(key), dict)), None):
            data, from_vscode = data[key], from_vscode or key == "servers"
            continue
        named = {key: value for key, value in data.items() if not is_remark(key)}
        servers = [key for key, value in named.items() if _is_entry(value)]
        if len(servers) > 1 and name not in servers:
            raise ConfigError(
                f"The JSON has several servers: {', '.join(servers)}. Give one of those as NAME."
            )
        data = named[name if name in servers else servers[0]] if servers else None
    if not isinstance(data, dict):
        raise ConfigError(
            'The JSON has no server. An entry has a "command" or a "url", as in '
            '{"command": "uvx", "args": ["mcp-server-time"]}.'
        )
    return as_vscode_starts(data) if from_vscode else data


def _is_entry(value: Any) -> bool:
    return isinstance(value, dict) and any(
        isinstance(value.get(key), str | list) for key in _LAUNCH_KEYS
    )
