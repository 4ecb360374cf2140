"""Times real proxies over stdio. None of the user's tools is called."""

import json
import math
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from toolsearch.catalog.names.public import CALL_TOOL
from toolsearch.config.settings import Config
from toolsearch.report.probe import Probe
from toolsearch.report.queries import WARM_UP_QUERY, Answer, Query, search

# With -P, a folder named toolsearch in the user's project is not taken for this package.
_MODULE = (sys.executable, "-P", "-m")
_STAND_IN = (*_MODULE, "toolsearch.demo.stdlib_server", "html")
_STAND_IN_TOOL, _STAND_IN_ARGUMENTS = "escape", {"s": "<b>"}
_CALLS = 200


@dataclass(frozen=True)
class Timing:
    """The median and the 95th percentile of some durations, in seconds."""

    median: float
    p95: float
    samples: int

    @classmethod
    def of(cls, seconds: Sequence[float]) -> "Timing":
        p95 = sorted(seconds)[math.ceil(len(seconds) * 0.95) - 1]
        return cls(median(seconds), p95, len(seconds))


@dataclass(frozen=True)
class SearchRun:
    """One proxy's seconds from its spawn to its first answers, and its answer to each query."""

    first_list: float
    first_search: float
    answers: Sequence[Answer]


def time_searches(
    config: Config, index: str | None, profile: str, queries: Sequence[Query]
) -> SearchRun:
    """Search through a proxy on the user's own config and index.

    The index learns and counts only when a call succeeds, and this proxy gets searches alone.
    They are kept out of the record.
    """
    command = [*_MODULE, "toolsearch", "serve", "--mode=true"]
    command += [f"--config={file}" for file in config.files]
    command += [f"--profile={profile}"] if profile else []
    command += [f"--client={config.client}"] if config.client else []
    # Not an argument, which every user of the machine can read: a URL may hold a password.
    environment = {**os.environ, **({"TOOLSEARCH_INDEX": index} if index else {})}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        unrecorded = Path(folder, "config.json")
        wrapped = {
            name: entry
            for source in config.setup.sources
            for name, entry in (source.wrapped or {}).items()
            if name in config.servers and config.servers[name].source == source.path
        }
        overlay = {"mcpServers": wrapped, "toolSearch": {"history": False}}
        unrecorded.write_text(json.dumps(overlay), encoding="utf-8")
        with Probe("The proxy", [*command, f"--config={unrecorded}"], environment) as proxy:
            proxy.open()
            first_list = proxy.age
            search(proxy, WARM_UP_QUERY)
            first_search = proxy.age
            return SearchRun(first_list, first_search, [search(proxy, q.text) for q in queries])


def time_calls() -> tuple[Timing, Timing]:
    """Time one of the demo's servers in turns: directly, then through a throw-away proxy."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        config = Path(folder, "config.json")
        entry = {"command": _STAND_IN[0], "args": _STAND_IN[1:]}
        config.write_text(json.dumps({"mcpServers": {"stand-in": entry}}), encoding="utf-8")
        # Upfront, so that no model is loaded meanwhile. `call_tool` answers in either mode.
        command = [*_MODULE, "toolsearch", "serve", "--mode=false", f"--config={config}"]
        places = {f"TOOLSEARCH_{name}": str(Path(folder, name)) for name in ("INDEX", "STATE")}
        wrapped = {"name": f"stand-in__{_STAND_IN_TOOL}", "arguments": _STAND_IN_ARGUMENTS}
        with (
            Probe("The stand-in server", _STAND_IN) as server,
            Probe("The proxy", command, {**os.environ, **places}) as proxy,
        ):
            server.open()
            proxy.open()
            pairs = [
                (server.call(_STAND_IN_TOOL, _STAND_IN_ARGUMENTS), proxy.call(CALL_TOOL, wrapped))
                for _ in range(_CALLS + 1)
            ][1:]
    return Timing.of([d.seconds for d, _ in pairs]), Timing.of([p.seconds for _, p in pairs])
