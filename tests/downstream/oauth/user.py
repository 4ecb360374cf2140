"""Someone with a config, a terminal and a browser."""

import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.published.rig import Rig

LOGIN = "`toolsearch login notes`"


class User(Rig):
    def __init__(self, folder):
        super().__init__(folder)
        self.visits = self.home / "visits.txt"
        self.visits.touch()
        browser = [sys.executable, str(Path(__file__).with_name("browser.py")), str(self.visits)]
        self.environment["BROWSER"] = f"{shlex.join(browser)} %s"
        self.printed = ""

    @property
    def browser_visits(self):
        return len(self.visits.read_text().split())

    def add(self, notes, **oauth):
        self.configure({"notes": {"type": notes.transport, "url": notes.url, "oauth": oauth}})

    def expect(self, status, *arguments):
        """Run a command that must end with that exit status, and return all that it printed."""
        finished = self.run(*arguments)
        output = finished.stdout + finished.stderr
        self.printed += output
        assert finished.returncode == status, output
        assert "Traceback" not in output
        return output

    def log_in(self):
        return self.expect(0, "login", "notes")

    def scopes(self):
        """What the server says that a call made now is allowed."""
        return self.expect(0, "call", "notes__scopes").splitlines()[0]

    def refusal(self):
        return self.expect(1, "call", "notes__scopes")

    @contextmanager
    def waiting_login(self, *options):
        """A `login` at its prompt, and the address that it printed."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = self.command("login", "notes", *options)
        with subprocess.Popen(command, env=self.environment, text=True, **pipes) as process:
            try:
                yield process, next(line.strip() for line in process.stderr if "://" in line)
            finally:
                process.kill()
