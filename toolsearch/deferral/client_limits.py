"""Where clients cut what a server tells them."""

from typing import Literal

from msgspec import Struct

from toolsearch.errors import ConfigError


class ClientLimits(Struct, frozen=True):
    """The characters of two texts, and the number of tools, that a client takes. None for any."""

    description: int | None = None
    instructions: int | None = None
    tools: int | None = None
    large_results: Literal["spilled", "cut"] | None = None
    """Whether it is known to save a large result to a file, or to drop the middle."""
    apps: bool = False
    """It has declared that it draws Apps."""


NO_LIMITS = ClientLimits()
_SPILLS = ClientLimits(large_results="spilled")
# Claude Code cuts both at 4,096, and its older releases at 2,048. It keeps a parameter's
# description whole, so names go there. Codex drops a long one, so by default they do not.
_CLIENTS = {
    "claude-code": ClientLimits(description=2048, instructions=4096, large_results="spilled"),
    "vscode": ClientLimits(tools=128, large_results="spilled"),
    "codex": ClientLimits(large_results="cut"),
    **dict.fromkeys(("claude-desktop", "cursor", "gemini", "opencode", "copilot", "qwen"), _SPILLS),
    **dict.fromkeys(("cline", "zed", "kiro", "windsurf", "antigravity"), NO_LIMITS),
}
_OWN_NAMES = {
    "vscode": ("Visual Studio Code", "Code - OSS"),
    "codex": ("codex-mcp-client",),
    "claude-desktop": ("claude-ai",),
    "cursor": ("cursor-vscode", "Cursor"),
    "gemini": ("gemini-cli",),
    "copilot": ("github-copilot-developer", "copilot-cli"),
    "qwen": ("qwen-cli", "qwen-code"),
}
"""How the name in `clientInfo` begins, where it is not ours for that client."""


def limits_of(client: str | None) -> ClientLimits:
    """For a name that the user gave."""
    if client is not None and client not in _CLIENTS:
        raise ConfigError(f'--client: "{client}" is not one of {", ".join(_CLIENTS)}.')
    return limits_for_self_declared(client)


def limits_for_self_declared(name: object) -> ClientLimits:
    """For the name in a client's own `clientInfo`, which may be anything."""
    known = (ours for ours, theirs in _OWN_NAMES.items() if str(name).startswith(theirs))
    return _CLIENTS.get(next(known, str(name)), NO_LIMITS)
