"""The clients that `install` knows. `docs/reference/clients.md` says what was tested."""

from toolsearch.install.clients.base import Client
from toolsearch.install.clients.claude_code import ClaudeCode
from toolsearch.install.clients.codex import Codex
from toolsearch.install.clients.descriptions import (
    Antigravity,
    Cline,
    Copilot,
    Kiro,
    Qwen,
    Windsurf,
    Zed,
)
from toolsearch.install.clients.desktop import ClaudeDesktop, Cursor, VSCode
from toolsearch.install.clients.gemini import Gemini
from toolsearch.install.clients.opencode import OpenCode

CLIENTS: dict[str, Client] = {
    kind.name: kind()
    for kind in (
        *(ClaudeCode, ClaudeDesktop, Cursor, VSCode, Codex, Gemini, OpenCode),
        *(Copilot, Qwen, Cline, Zed, Kiro, Windsurf, Antigravity),
    )
}
