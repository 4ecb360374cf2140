"""Finds the proxy listed as its own server, which would start copies of itself without end."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from toolsearch.config.settings import Config, ServerSettings
from toolsearch.errors import ConfigError

ANCESTORS = "TOOLSEARCH_SERVING"
"""Set for child processes: the config files that the proxies above them serve."""

_PROGRAM = re.compile(r"(.*[/\\])?toolsearch(\.exe|@.*|==.*)?", re.IGNORECASE)


def serve_arguments(words: list[str]) -> list[str] | None:
    """What follows `serve`, if this command line starts the proxy."""
    before = words[: words.index("serve")] if "serve" in words else []
    if "wrap" not in before and any(map(_PROGRAM.fullmatch, before)):
        return words[words.index("serve") + 1 :]
    return None


def starts_itself(server: ServerSettings, files: Collection[Path]) -> bool:
    """A proxy behind a proxy is fine, provided that it names a config of its own."""
    words = serve_arguments([server.command, *server.args])
    if words is None:
        return False
    split = [part for word in words for part in re.split("(?<=^--config)=", word)]
    named = [split[at + 1] for at, word in enumerate(split[:-1]) if word == "--config"]
    named = named or [path for path in [server.env.get("TOOLSEARCH_CONFIG")] if path]
    theirs = {
        os.path.realpath(server.environment.folder / (server.cwd or "") / path) for path in named
    }
    return not theirs or bool(theirs & _real(files))


def ancestors_with(config: Config) -> str:
    """The value of `ANCESTORS` for the servers of this config."""
    above = config.environment.variables.get(ANCESTORS)
    return os.pathsep.join(filter(None, [above, *sorted(_real(config.files))]))


def refuse_to_nest(config: Config) -> None:
    """Catches a loop that a wrapper script hid from `starts_itself`."""
    files = config.files
    above = set(config.environment.variables.get(ANCESTORS, "").split(os.pathsep))
    if files and _real(files) <= above:
        raise ConfigError(
            f"{', '.join(map(str, files))}: lists toolsearch itself as a server. Remove that entry."
        )


def _real(files: Collection[Path]) -> set[str]:
    return {os.path.realpath(file) for file in files}
