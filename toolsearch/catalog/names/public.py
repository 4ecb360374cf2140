"""Public names: valid for every client, distinct, and the same from run to run."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The relay names its log with this module, and has no config.
    from toolsearch.config.settings import ServerSettings

MAX_NAME = 48
"""For prompts and log files. A stored rule may also name a tool by a name of this length."""
MAX_TOOL_NAME = 47
"""Model APIs allow 64 characters, and clients put `mcp__toolsearch__` in front."""
SEPARATOR = "__"

SEARCH_TOOLS = "search_tools"
CALL_TOOL = "call_tool"
CALL_READ_ONLY_TOOL = "call_read_only_tool"
CALL_DESTRUCTIVE_TOOL = "call_destructive_tool"
CALL_TOOLS = (CALL_TOOL, CALL_READ_ONLY_TOOL, CALL_DESTRUCTIVE_TOOL)
READ_RESULT = "read_result"
RUN_SCRIPT = "run_script"
"""Not reserved: a server may have this name while scripts are off."""
RESERVED = frozenset({SEARCH_TOOLS, *CALL_TOOLS, READ_RESULT})
"""No server's tool gets these names, whatever the config."""

_INVALID = re.compile(r"[^A-Za-z0-9_-]+")
_HASH_DIGITS = 6
_SHORTEST_PREFIX = 12


def is_valid_name(name: str) -> bool:
    return bool(name) and not _INVALID.search(name)


def valid_prefix(name: str) -> str:
    if not _INVALID.search(name):
        return name
    return _INVALID.sub("_", name).strip("_") or f"server_{_digest(name)}"


def unaltered_name(prefix: str, name: str) -> str:
    return f"{prefix}{SEPARATOR}{name}" if prefix else name


def name_in_client(server: str, tool: str) -> str:
    """What Claude Code calls a tool of a server that it has an entry for."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{tool}")


def public_name(prefix: str, name: str, limit: int = MAX_TOOL_NAME) -> str:
    """A pure function of a valid prefix and a server's own name for a tool or prompt."""
    joined = unaltered_name(prefix, name)
    if len(joined) <= limit and is_valid_name(name) and joined not in RESERVED:
        return joined
    return hashed_name(prefix, name, limit=limit)


def hashed_name(prefix: str, name: str, salt: str = "", limit: int = MAX_NAME) -> str:
    """The tool's part says more than the prefix does, so the prefix is shortened first."""
    room = limit - _HASH_DIGITS - 1
    readable = _INVALID.sub("_", name).strip("_") or "tool"
    kept = prefix[: max(_SHORTEST_PREFIX, room - len(SEPARATOR) - len(readable))]
    return f"{unaltered_name(kept, readable)[:room]}_{_digest(prefix, name, salt)}"


def prefix_group(public: str) -> str:
    """It is the same for all public names with one prefix, also where that was shortened."""
    return public[:_SHORTEST_PREFIX].partition(SEPARATOR)[0]


def prefixes(servers: "Collection[ServerSettings]") -> dict[str, str]:
    """Each server's prefix. Where two names are made the same, an altered one gets a hash."""
    chosen = {s.name: valid_prefix(s.name if s.prefix is None else s.prefix) for s in servers}
    wanted = Counter(chosen.values())
    for server in servers:
        prefix = chosen[server.name]
        if server.prefix is None and prefix != server.name and wanted[prefix] > 1:
            chosen[server.name] = f"{prefix}_{_digest(server.name)}"
    return chosen


class NameAllocator:
    """Hands out public names. Only a name that is already taken depends on what came before."""

    def __init__(self, is_taken: Callable[[str], bool] = lambda _: False) -> None:
        """`is_taken` knows the names that it did not hand out itself."""
        self._is_taken = is_taken
        self._taken: set[str] = set()

    def claim(self, server: str, prefix: str, name: str, limit: int = MAX_NAME) -> str:
        public, salt = public_name(prefix, name, limit), server
        while public in self._taken or self._is_taken(public):
            public = hashed_name(prefix, name, salt, limit)
            salt += "+"
        self._taken.add(public)
        return public

    def claim_for_tool(self, server: str, prefix: str, name: str) -> tuple[str, str]:
        """The name to list, and the first release's, which differs where it was too long."""
        former = self.claim(server, prefix, name)
        fits = len(former) <= MAX_TOOL_NAME
        return former if fits else self.claim(server, prefix, name, MAX_TOOL_NAME), former


def _digest(*parts: str) -> str:
    joined = "\0".join(parts).encode("utf-8", "surrogatepass")
    return hashlib.sha256(joined).hexdigest()[:_HASH_DIGITS]
