"""The clients that `install` knows. `docs/clients.md` says which facts were run and which read."""

from toolsearch.install.known.base import Client
from toolsearch.install.known.claude_code import ClaudeCode
from toolsearch.install.known.codex import Codex
from toolsearch.install.known.desktop import ClaudeDesktop, Cursor, VSCode
from toolsearch.install.known.gemini import Gemini
from toolsearch.install.known.opencode import OpenCode

CLIENTS: dict[str, Client] = {
    kind.name: kind()
    for kind in (ClaudeCode, ClaudeDesktop, Cursor, VSCode, Codex, Gemini, OpenCode)
}
