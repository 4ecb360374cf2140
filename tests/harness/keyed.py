"""Entries for the server that is another one for each key."""

import json
import subprocess
import sys

from tests.harness.workshop import SERVERS


class Keyed:
    """Adds itself to the config. With `path` it is a remote server, whose URL ends so."""

    def __init__(self, shop, name="vault", path=None, args=(), **entry):
        self._journal = shop.folder / f"{name}.journal"
        words = ["-S", str(SERVERS / "keyed.py"), str(self._journal)]
        if path is None:
            self.entry = {"command": sys.executable, "args": [*words, *args], **entry}
        else:
            self.process = shop.spawn([sys.executable, *words, "--http"], stdout=subprocess.PIPE)
            port = int(self.process.stdout.readline())
            self.entry = {"url": f"http://127.0.0.1:{port}{path}", **entry}
        shop.entries[name] = self.entry
        shop.save()

    def events(self, having):
        text = self._journal.read_text(encoding="utf-8") if self._journal.exists() else ""
        return [event for line in text.split("\n")[:-1] if having in (event := json.loads(line))]

    def calls(self):
        return self.events("method")

    def starts(self):
        return self.events("started")


def files_with(shop, *values):
    """The files of the index, the state and the proxies' output that have one of these values."""
    folders = [*shop.index.rglob("*"), *(shop.folder / "state").rglob("*")]
    files = [path for path in (*folders, *shop.folder.glob("*.stderr")) if path.is_file()]
    assert files
    return [path for path in files if any(v.encode() in path.read_bytes() for v in values)]
