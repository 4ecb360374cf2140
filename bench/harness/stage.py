"""Puts recorded tools behind the real proxy: their servers, a config and a saved index."""

import argparse
import hashlib
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from bench.data.sets import ROOT, data_folder, has_set, read_rows
from toolsearch.config.load import load_config
from toolsearch.deferral.view import View
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json
from toolsearch.proxy.status import collect_status
from toolsearch.report.probe import Probe

SMITHERY = "catalog-smithery"
TOOLS = Path(os.environ.get("TOOLSEARCH_TOOLS") or ROOT / ".tools").expanduser().absolute()
"""Where `.ci/install-servers` puts the published servers."""
INDEXES = ROOT / "indexes"
REPLAY = ROOT / "tests" / "servers" / "replay.py"
PROGRAM = (sys.executable, "-P", "-m", "toolsearch")
# Their schemas are malformed as published, and one of them makes FastMCP drop its whole server.
_MALFORMED_ROWS = range(11_869, 11_875)
_LONGEST_NAME = 38
# A listing that is a day old would be refreshed in the middle of a run.
_FRESH_SECONDS = 12 * 3600


@dataclass(frozen=True)
class Stage:
    """A config, and the index that serves it. An index is kept, so a second run embeds nothing."""

    config: Path
    index: Path
    checkout: Path = ROOT
    """Whose `toolsearch` package runs."""

    @classmethod
    def build(cls, folder: Path, name: str, servers: Mapping[str, Json]) -> "Stage":
        """`servers` are recordings: `tools`, and perhaps `instructions`."""
        (folder / name).mkdir(parents=True, exist_ok=True)
        config = {}
        for number, (server, recording) in enumerate(servers.items()):
            path = folder / name / f"{number}.json"
            path.write_text(json.dumps(recording), encoding="utf-8")
            config[server] = {"command": sys.executable, "args": ["-S", str(REPLAY), str(path)]}
        stage = cls(folder / f"{name}.json", folder / "index")
        # Nothing is learned, so that a run does not depend on those before it.
        whole = {"mcpServers": config, "toolSearch": {"learn": False}}
        stage.config.write_text(json.dumps(whole), encoding="utf-8")
        return stage

    def always_loading(self, servers: Sequence[str]) -> "Stage":
        """Return a copy in which these servers, where it has them, are never deferred."""
        whole = json.loads(self.config.read_bytes())
        for server in whole["mcpServers"].keys() & servers:
            whole["mcpServers"][server]["alwaysLoad"] = True
        copy = self.config.with_suffix(".always.json")
        copy.write_text(json.dumps(whole), encoding="utf-8")
        return Stage(copy, self.index, self.checkout)

    def run_by(self, checkout: Path) -> "Stage":
        """Return a copy for another checkout. It has its own index, as its model may differ."""
        digest = hashlib.sha256(os.fsencode(checkout)).hexdigest()[:8]
        return Stage(self.config, self.index.with_name(f"index-{digest}"), checkout)

    @property
    def environment(self) -> dict[str, str]:
        state = os.path.join(_home().name, "state")
        return our_environment() | {"PYTHONPATH": str(self.checkout), "TOOLSEARCH_STATE": state}

    def command(self, name: str, *arguments: str) -> list[str]:
        places = ["--config", str(self.config), "--index", str(self.index)]
        return [*PROGRAM, name, *places, *arguments]

    @cached_property
    def servers(self) -> dict[str, Json]:
        """The config's entries, by name."""
        return dict(json.loads(self.config.read_bytes())["mcpServers"])

    def launch(self, server: str) -> list[str]:
        """Return the command that starts one of the servers."""
        return [self.servers[server]["command"], *self.servers[server]["args"]]

    def recording(self, server: str) -> Path:
        return Path(self.launch(server)[-1])

    def recorded_tools(self, server: str) -> list[Json]:
        return list(json.loads(self.recording(server).read_bytes())["tools"])

    def prepare(self, plant: Callable[["Stage"], None] | None = None) -> None:
        """Make the index, unless the same code has lately indexed the same tools.

        `plant` first saves a vector for every tool.
        """
        sources = sorted((self.checkout / "toolsearch").rglob("*.py"))
        digest = hashlib.sha256(os.fsencode(Path.cwd()))  # A listing is saved for a folder.
        for path in (self.config, *map(self.recording, self.servers), *sources):
            digest.update(path.read_bytes())
        receipt = self.index / "indexed"
        fresh = receipt.exists() and time.time() - receipt.stat().st_mtime < _FRESH_SECONDS
        if fresh and receipt.read_bytes() == digest.digest():
            return
        print(f"Making {self.index}. The first time, this can take minutes.", file=sys.stderr)
        if plant:
            plant(self)
        if (embedded := self.make_index()) and plant:
            raise ToolsearchError(f"The proxy missed {embedded:,} planted vectors. Fix their keys.")
        receipt.write_bytes(digest.digest())

    def make_index(self) -> int:
        """Run `toolsearch index`, and return how many tools it embedded."""
        done = subprocess.run(
            self.command("index", "--json"), env=self.environment, capture_output=True, text=True
        )
        if done.returncode:  # Also without the model, so no benchmark searches by keyword only.
            raise ToolsearchError(f"{self.config} could not be indexed: {done.stderr[-600:]}")
        return int(json.loads(done.stdout)["embedded"])

    def view(self, start: str = "none") -> View:
        """Return the catalog under its public names. `start="all"` lists the servers first."""
        return collect_status(load_config([self.config]), self.index, start=start, embed=False).view

    def serve(self, mode: str) -> Probe:
        return Probe("toolsearch", self.command("serve", "--mode", mode), self.environment)


@cache
def _home() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="bench-home-")


def clean_environment() -> dict[str, str]:
    """Return an environment with a throw-away home, no telemetry, and Python at its defaults."""
    kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    off = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off", "DO_NOT_TRACK": "1"}
    return kept | off | {"HOME": _home().name, "USERPROFILE": _home().name}


def our_environment() -> dict[str, str]:
    """Return the same, with the way to the embedding model."""
    from huggingface_hub.constants import HF_HUB_CACHE

    network = re.compile(r"HF_.*|SSL_CERT_.*|(HTTPS?|NO|ALL)_PROXY", re.IGNORECASE)
    hub = {name: value for name, value in os.environ.items() if network.fullmatch(name)}
    return clean_environment() | hub | {"HF_HUB_CACHE": HF_HUB_CACHE}


def one_server(count: int) -> list[Json]:
    """Return a fixed random sample of the Smithery tools, renamed so that one server has them all.

    FastMCP and mcp-compressor start every server before they answer. Behind hundreds of servers
    their figures would be those of starting hundreds of processes.
    """
    rows = read_rows(data_folder() / SMITHERY / "tools.jsonl")
    sound = [at for at in range(len(rows)) if at not in _MALFORMED_ROWS]
    random.Random(0).shuffle(sound)
    tools: dict[str, Json] = {}
    for at in [*sound, *_MALFORMED_ROWS][:count]:
        row = {key: value for key, value in rows[at].items() if key != "server"}
        name = re.sub(r"[^A-Za-z0-9_-]", "_", row["name"])[: _LONGEST_NAME - 6]
        name = f"{name}_{at}" if name in tools else name
        tools[name] = row | {"name": name}
    return list(tools.values())


def add_checkout_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--checkout",
        type=_checkout_folder,
        metavar="DIR",
        help="another checkout, such as a release",
    )


def _checkout_folder(text: str) -> Path:
    # Without this check, Python would fall back on the installed package and compare it to itself.
    if not Path(text, "toolsearch", "__main__.py").is_file():
        raise argparse.ArgumentTypeError(f"{text} is not the root of a checkout of toolsearch")
    return Path(text).resolve()


def run(main: Callable[[], Any], sets: Sequence[str] = ()) -> None:
    """Run a benchmark, and turn a missing set or a failed program into one line."""
    missing = [name for name in sets if not has_set(name)]
    if missing and not {"-h", "--help"} & set(sys.argv):
        sys.exit(
            f"{data_folder()} lacks {', '.join(missing)}. Set TOOLSEARCH_DATA to the folder of "
            "the sets; bench/README.md says where they come from."
        )
    os.environ["TOOLSEARCH_STATE"] = _home().name  # Servers' logs stay out of the user's own.
    try:
        main()
    except (ToolsearchError, OSError) as error:
        sys.exit(str(error))
