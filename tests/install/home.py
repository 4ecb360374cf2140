"""A throw-away home folder, and the command line run inside it."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from click.testing import CliRunner

from tests.install.samples import SAMPLES
from toolsearch.cli.main import main
from toolsearch.config.edit.document import Document
from toolsearch.config.edit.entries import edit_lock, entries
from toolsearch.install.client_files import Places
from toolsearch.install.clients import CLIENTS
from toolsearch.install.move import install, uninstall
from toolsearch.install.move.plan import InstallOptions, make_plan

_KEPT = ("PATH", "SYSTEMROOT", "PYTEST_CURRENT_TEST")


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


class Home:
    def __init__(self, root, refusing_port):
        self._refusing_port = refusing_port
        self.root, self.path, self.project = root, root / "home", root / "project"
        self.path.mkdir()
        self.project.mkdir()
        self.config = root / "ours" / "config.json"
        self.environ = {
            **{name: os.environ[name] for name in _KEPT if name in os.environ},
            **dict.fromkeys(("HOME", "USERPROFILE"), str(self.path)),
            **{f"TOOLSEARCH_{n.upper()}": str(root / "ours" / n) for n in ("index", "state")},
            "TOOLSEARCH_CONFIG": str(self.config),
            "HF_HUB_OFFLINE": "1",
        }

    @property
    def places(self):
        return Places.here(Path.cwd())

    def write(self, name, content):
        """`name` is under the home folder, unless it is absolute."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent=2)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    def sample(self, client):
        return SAMPLES[client].replace("//WEB", f"//127.0.0.1:{self._refusing_port}")

    def table(self, client, project=False):
        client = CLIENTS[client]
        if project:
            return client.project_tables(self.places, self.project)[0]
        return client.user_tables(self.places)[-1]

    def give(self, client, servers, project=False, **others):
        """Writes the client's file, with `others` as its other settings."""
        table = self.table(client, project)
        document = Document(table.path, None, "", {})
        for key, value in {**others, table.keys[0]: servers}.items():
            document = document.put((key,), value)
        return self.write(table.path, document.text)

    def servers(self, client, project=False):
        table = self.table(client, project)
        return Document.read(table.path).table(table.keys)

    def entries(self):
        return entries(Document.read(self.config))

    def files(self):
        """All that is the clients'."""
        found = [*self.path.rglob("*"), *self.project.rglob("*")]
        others = {".git", ".cache"}  # The embedding model is kept in the second.
        return {
            p: p.read_bytes()
            for p in found
            if p.is_file() and others.isdisjoint(p.relative_to(self.root).parts)
        }

    def track(self, path):
        for words in (["init", "-q"], ["add", str(path)]):
            subprocess.run(["git", *words], cwd=self.project, check=True)

    def run(self, *words, answers=None):
        argv = ["toolsearch", *map(str, words)]
        with CliRunner().isolation(answers) as streams, mock.patch.object(sys, "argv", argv):
            try:
                main()
            except SystemExit as end:
                sys.stdout.flush()
                sys.stderr.flush()
                return Result(end.code, *(stream.getvalue().decode() for stream in streams[:2]))

    def install(self, client, tools=None, **options):
        """As the command does it, but with `tools` in place of starting the servers."""
        listed = {(None, name): names for name, names in (tools or {}).items()}
        plan = make_plan(InstallOptions(CLIENTS[client], self.places, **options), listed)
        with edit_lock():
            install.apply(install.stage(plan, ()))
        return plan

    def uninstall(self, client, scope=None):
        with edit_lock():
            staged = uninstall.stage(CLIENTS[client], self.places, scope)
            if staged:
                uninstall.apply(staged)
        return staged


def reasons(plan):
    return {stay.found.name: stay.reason for part in plan.scopes for stay in part.stays}
