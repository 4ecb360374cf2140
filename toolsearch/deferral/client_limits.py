"""Where clients cut what a server tells them."""

from msgspec import Struct

from toolsearch.errors import ConfigError


class ClientLimits(Struct, frozen=True):
    """The characters of two texts, and the number of tools, that a client takes. None for any."""

    description: int | None = None
    instructions: int | None = None
    tools: int | None = None


NO_LIMITS = ClientLimits()
# Claude Code cuts both at 4,096, and its older releases at 2,048. It keeps a parameter's
# description whole, so names go there. Codex drops a long one, so by default they do not.
_CLIENTS = {
    "claude-code": ClientLimits(description=2048, instructions=4096),
    "vscode": ClientLimits(tools=128),
    **dict.fromkeys(("claude-desktop", "cursor", "codex", "gemini", "opencode"), NO_LIMITS),
}
_NAMES_OF_VSCODE = ("Visual Studio Code", "Code - OSS")


def limits_of(client: str | None) -> ClientLimits:
    """For a name that the user gave."""
    if client is not None and client not in _CLIENTS:
        raise ConfigError(f'--client: "{client}" is not one of {", ".join(_CLIENTS)}.')
    return limits_for_self_declared(client)


def limits_for_self_declared(name: object) -> ClientLimits:
    """For the name in a client's own `clientInfo`, which may be anything."""
    return _CLIENTS.get(
        "vscode" if str(name).startswith(_NAMES_OF_VSCODE) else str(name), NO_LIMITS
    )
