"""The clients that `install` knows. `docs/clients.md` says which facts were run and which read."""

from toolsearch.clients.known.base import Client
from toolsearch.clients.known.claude_code import ClaudeCode
from toolsearch.clients.known.codex import Codex
from toolsearch.clients.known.desktop import ClaudeDesktop, Cursor, VSCode
from toolsearch.clients.known.gemini import Gemini
from toolsearch.clients.known.opencode import OpenCode

CLIENTS: dict[str, Client] = {
    kind.name: kind()
    for kind in (ClaudeCode, ClaudeDesktop, Cursor, VSCode, Codex, Gemini, OpenCode)
}
