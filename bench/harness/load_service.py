"""Puts a catalog behind `serve --http`, as any checkout runs it."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.data.sets import ROOT
from bench.harness.load_client import PATIENCE_SECONDS
from bench.harness.stage import PROGRAM, REPLAY, our_environment
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json

Catalog = Mapping[str, list[Json]]
_FRESH_SECONDS = 12 * 3600
"""Listings a day old would be refreshed in the middle of the run."""


def write_config(catalog: Catalog, folder: Path) -> Path:
    """Write a config that replays the catalog. One that is the same as before is left as it is."""
    (folder / "servers").mkdir(parents=True, exist_ok=True)
    entries = {}
    for number, (server, tools) in enumerate(catalog.items()):
        file = folder / "servers" / f"{number}.json"
        file.write_text(json.dumps({"tools": tools}), encoding="utf-8")
        launch = {"command": sys.executable, "args": ["-S", str(REPLAY), str(file)]}
        entries[server] = {**launch, "cwd": str(folder), "shared": True}
    config, text = folder / "config.json", json.dumps({"mcpServers": entries})
    if not config.exists() or config.read_text(encoding="utf-8") != text:
        config.write_text(text, encoding="utf-8")
    return config


@dataclass(frozen=True)
class Service:
    """A config, its index, and whose `toolsearch` package runs."""

    config: Path
    index: Path | str
    """A folder, or a PostgreSQL URL."""
    checkout: Path = ROOT

    def make_index(self) -> None:
        """Run `toolsearch index`, unless a folder was indexed lately with this config."""
        receipt = self.index / "indexed" if isinstance(self.index, Path) else None
        fresh_since = max(time.time() - _FRESH_SECONDS, self.config.stat().st_mtime)
        if receipt and receipt.exists() and receipt.stat().st_mtime > fresh_since:
            return
        print(f"Indexing for {self.checkout}. The first time, it takes minutes.", file=sys.stderr)
        if self._start("index", stdout=sys.stderr).wait():
            raise ToolsearchError("The catalog could not be indexed; see above.")
        if receipt:
            receipt.touch()

    @contextmanager
    def running(self, tokens: Sequence[str], servers: Json, folder: Path) -> Iterator[str]:
        """Run it with its default limits and these further servers, and give its URL."""
        folder.mkdir()
        named = {f"client-{number}": {"token": token} for number, token in enumerate(tokens)}
        access, log = folder / "access.json", folder / "service.log"
        # Learning would change a client's rankings, and answers could no longer be compared.
        settings = {"tokens": named, "learn": False, "mode": True}
        whole = {"mcpServers": servers, "toolSearch": settings}
        access.write_text(json.dumps(whole), encoding="utf-8")
        with log.open("wb") as errors:
            arguments = ("--http", "127.0.0.1:0", "--config", str(access))
            process = self._start("serve", *arguments, stderr=errors)
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS * 2
            while "Serving at " not in (said := log.read_text(encoding="utf-8")):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise ToolsearchError(f"The service did not start:\n{said}")
                time.sleep(0.1)
            yield said.partition("Serving at ")[2].split()[0]
        finally:
            process.terminate()
            process.wait(PATIENCE_SECONDS)

    def _start(self, name: str, *arguments: str, **streams: object) -> subprocess.Popen[bytes]:
        places = ["--config", str(self.config), "--index", str(self.index)]
        environment = our_environment() | {"PYTHONPATH": str(self.checkout)}
        return subprocess.Popen([*PROGRAM, name, *places, *arguments], env=environment, **streams)
