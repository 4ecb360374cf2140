"""One test's folder, with its config, its servers and the proxies that it starts."""

import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.harness.clients import HttpClient, StdioClient
from tests.harness.waiting import PATIENCE, until

SERVERS = Path(__file__).parents[1] / "servers"
PROGRAM = [sys.executable, "-m", "toolsearch"]


def program_after(code):
    """The program, in a process that runs `code` first to bring about a fault."""
    return [sys.executable, "-c", f"{code}\nfrom toolsearch.cli.main import main\nmain()"]


def tool(name, description=None, schema=None, **fields):
    description = f"The {name} tool." if description is None else description
    return {
        "name": name,
        "description": description,
        "inputSchema": schema or {"type": "object"},
        **fields,
    }


def replayed(file):
    """The config entry that replays a recorded server."""
    return {"command": sys.executable, "args": ["-S", str(SERVERS / "replay.py"), str(file)]}


def write_json(path, value):
    """In one step, since a running process may read it at any time."""
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(value), encoding="utf-8")

    def replaces():
        with contextlib.suppress(PermissionError):  # On Windows, while the file is being read.
            return draft.replace(path)

    until(replaces, f"{path} to be closed")


class Server:
    """A scripted server. `entry` is what a config needs to reach it."""

    def __init__(self, path, spec):
        self.path, self.spec = path, {}
        self.change(**spec)
        self.entry = {
            "command": sys.executable,
            "args": ["-S", str(SERVERS / "scripted.py"), str(path)],
        }

    def change(self, **spec):
        self.spec = {
            key: value for key, value in {**self.spec, **spec}.items() if value is not None
        }
        write_json(self.path, self.spec)

    def journal(self):
        path = Path(f"{self.path}.journal")
        lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def pids(self):
        return [event["pid"] for event in self.journal() if event.get("started")]

    def got(self, method):
        return [event.get("params") for event in self.journal() if event.get("method") == method]

    def wait_for(self, method, count=1):
        until(lambda: len(self.got(method)) >= count, f"{count} of {method}")


class Workshop:
    def __init__(self, folder):
        self.folder = folder
        self.config, self.index = folder / "config.json", folder / "index"
        # On a busy machine the default wait would make a sound server a late one.
        self.entries, self.settings = {}, {"openingWaitSeconds": PATIENCE}
        self.env = {**os.environ, "TOOLSEARCH_STATE": str(folder / "state")}
        self.program = PROGRAM
        self._processes = []

    def server(self, name="one", tools=None, entry=None, http=False, **spec):
        """Adds a scripted server to the config. By default it has one tool, `work`."""
        tools = (
            [tool("work")]
            if tools is None
            else [tool(t) if isinstance(t, str) else t for t in tools]
        )
        stem = name if name.isalnum() and name.isascii() else f"server{len(self.entries)}"
        server = Server(self.folder / f"{stem}.json", {"tools": tools, **spec})
        if http:
            self.host(server)
        self.entries[name] = {**server.entry, **(entry or {})}
        self.save()
        return server

    def host(self, server):
        """Runs a scripted server over HTTP; run again, on the same port."""
        command = [sys.executable, str(SERVERS / "scripted.py"), str(server.path), "--http"]
        server.process = self.spawn(command, stdout=subprocess.PIPE)
        server.change(port=int(server.process.stdout.readline()))
        server.url = f"http://127.0.0.1:{server.spec['port']}"
        server.entry = {"url": f"{server.url}/mcp"}

    def save(self, **settings):
        self.settings |= settings
        write_json(self.config, {"mcpServers": self.entries, "toolSearch": self.settings})

    def run(self, command, *arguments, status=0, **options):
        """Runs a command to its end, and checks its exit status."""
        options = {"cwd": self.folder, "env": self.env, "input": "", "timeout": 200, **options}
        done = subprocess.run(
            self._line(command, arguments),
            capture_output=True,
            encoding="utf-8",
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def report(self, command, *arguments, **options):
        return json.loads(self.run(command, *arguments, "--json", **options).stdout)

    def start_proxy(self, *arguments, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return self.start("serve", *arguments, **pipes, **options)

    def start(self, command, *arguments, **options):
        """A command that goes on running, with its stderr in a file that `process.log()` reads."""
        path = self.folder / f"proxy-{len(self._processes)}.stderr"
        with path.open("wb") as log:
            process = self.spawn(self._line(command, arguments), stderr=log, **options)
        process.log = lambda: path.read_text(encoding="utf-8")
        return process

    def connect(self, *arguments, cwd=None, **client):
        """A client that has opened a proxy of its own on stdio."""
        process = self.start_proxy(*arguments, cwd=cwd or self.folder)
        return StdioClient(process, **client).open()

    def serve_http(self, *arguments):
        """A proxy on a free port. `process.connect(...)` opens a client to it.

        `process.headers` has the token that the proxy made for its owner, if it made one.
        """
        process = self.start_proxy("--http", "127.0.0.1:0", *arguments)
        address = re.compile(r"http://127\.0\.0\.1:\d+/mcp")
        until(lambda: address.search(process.log()) or process.poll() is not None, "the address")
        assert process.poll() is None, process.log()
        process.url = address.search(process.log())[0]
        process.headers = {}
        if named := re.search(r'^\{.*"event": "token".*', process.log(), re.MULTILINE):
            token = Path(json.loads(named[0])["path"]).read_text(encoding="utf-8").strip()
            process.headers = {"authorization": f"Bearer {token}"}
        process.connect = lambda headers=None, **client: HttpClient(
            process.url, {**process.headers, **(headers or {})}, **client
        ).open()
        return process

    def spawn(self, command, **options):
        process = subprocess.Popen(command, **{"cwd": self.folder, "env": self.env, **options})
        self._processes.append(process)
        return process

    def close(self):
        for process in reversed(self._processes):
            process.terminate()
        for process in self._processes:
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()
        for process in self._processes:
            log = getattr(process, "log", str)()
            assert "Traceback" not in log, log

    def _line(self, command, arguments):
        places = ["--config", self.config, "--index", self.index]
        return [*self.program, command, *map(str, [*places, *arguments])]
