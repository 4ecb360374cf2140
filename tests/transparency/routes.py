"""The ways from a client to its servers: straight, and each way through toolsearch."""

import contextlib
import http.client
import json
import re
import socket
import subprocess
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from tests.harness.clients import ALL_CAPABILITIES, META, MODERN, Client, StdioClient
from tests.harness.waiting import PATIENCE, is_running, until
from tests.transparency import exact
from toolsearch.config.settings import EmbeddingSettings
from toolsearch.index.documents import Document
from toolsearch.index.segments.sections import Documents
from toolsearch.proxy.search.ahead import note_embedded
from toolsearch.sharing.link import host_status

CHECKOUT = Path(__file__).parents[2]
LISTS = {
    "tools": "tools/list",
    "prompts": "prompts/list",
    "resources": "resources/list",
    "resourceTemplates": "resources/templates/list",
}
_CHANGES = {f"{kind}ListChanged": True for kind in ("tools", "prompts", "resources")}


class Wire(Client):
    """A client that reads and writes numbers as they are spelt."""

    def open(self):
        super().open()
        self.listen(**_CHANGES)
        return self

    def exchange(self, method, params):
        """The last answer whole, be it a result or an error, after any questions."""
        retry = {}
        while True:
            answer = self.begin(method, {**params, **retry}).result(PATIENCE)
            result = answer.get("result", {})
            if result.get("resultType") != "input_required":
                return {key: answer[key] for key in answer.keys() & {"result", "error"}}
            asked = result["inputRequests"]
            self.questions += asked.values()
            answers = {key: self.answer(q["method"], q.get("params")) for key, q in asked.items()}
            retry = {"inputResponses": answers, "requestState": result["requestState"]}

    def begin(self, method, params):
        if self.modern:  # A legacy client gets log messages unasked.
            params = {**params, "_meta": {**params.get("_meta", {}), f"{META}logLevel": "debug"}}
        return self.start(method, **params)

    def entries(self, kind):
        """A whole list, page by page."""
        if LISTS[kind].partition("/")[0] not in self.opening["capabilities"]:
            return []
        entries, cursor = [], {}
        while True:
            page = self.request(LISTS[kind], **cursor)
            entries += page[kind]
            if "nextCursor" not in page:
                return entries
            cursor = {"cursor": page["nextCursor"]}


class StdioWire(Wire, StdioClient):
    def send(self, message):
        self.write(exact.line(message))

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self.receive(exact.loads(line))
        for future in list(self._waiting.values()):
            future.set_exception(EOFError("its output has ended"))


class HttpWire(Wire):
    def __init__(self, port, headers, **options):
        super().__init__(**options)
        self._port, self._sockets = port, {}
        self._headers = {
            "accept": "application/json, text/event-stream",
            "content-type": "application/json",
            **headers,
        }

    def open(self):
        super().open()
        if not self.modern:
            stream = self._request("GET", {}).getresponse()
            threading.Thread(target=self._take, args=[stream], daemon=True).start()
        return self

    def send(self, message):
        connection = self._request("POST", message)
        if "method" in message and "id" in message:
            self._sockets[message["id"]] = connection.sock
            threading.Thread(target=lambda: self._await(connection), daemon=True).start()
        else:
            self._await(connection)

    def cancel(self, future):
        if self.modern:
            self._sockets[future.id].shutdown(socket.SHUT_RDWR)
        else:
            super().cancel(future)

    def _request(self, verb, message):
        headers = dict(self._headers)
        if self.modern:
            headers |= {"mcp-protocol-version": MODERN, "mcp-method": message["method"]}
            if name := message["params"].get("name") or message["params"].get("uri"):
                headers["mcp-name"] = name
        connection = http.client.HTTPConnection("127.0.0.1", self._port)
        connection.request(verb, "/mcp", exact.line(message) if message else None, headers)
        return connection

    def _await(self, connection):
        with contextlib.closing(connection), contextlib.suppress(OSError):
            self._take(connection.getresponse())

    def _take(self, response):
        if session := response.headers["mcp-session-id"]:
            self._headers["mcp-session-id"] = session
        with response, contextlib.suppress(OSError, http.client.IncompleteRead):
            if "event-stream" in response.headers.get("content-type", ""):
                for line in response:
                    if line.startswith(b"data: "):
                        self.receive(exact.loads(line[6:]))
            elif body := response.read():
                self.receive(exact.loads(body))


@dataclass
class Launch:
    """One start of a client, in a project's folder."""

    servers: dict
    """Their config entries, whose `env` may name variables as `${NAME}`."""
    eras: dict
    """By server, the eras that it speaks."""
    folder: Path
    variables: dict
    home: Path
    """Where the config, the index and the state are kept from one start to the next."""
    modern: bool
    defers: bool
    """For the routes that can have tools either way."""
    answer: object
    spawn: object
    settings: dict

    def is_modern_with(self, server):
        """The client's era if the server speaks it, and otherwise the server's."""
        eras = self.eras[server]
        return self.modern if len(eras) > 1 else "modern" in eras

    def variables_of(self, server):
        named = self.servers[server].get("env", {})
        expanded = {
            key: re.sub(r"\$\{(\w+)\}", lambda found: self.variables[found[1]], value)
            for key, value in named.items()
        }
        return self.variables | expanded


class Route:
    """Open in a `with` block. `clients` has the client that reaches each server."""

    prefixes = defers = shares = False

    def __init__(self, launch):
        self.launch, self.clients, self._processes = launch, {}, []
        self.shown = {server: {} for server in launch.servers}
        """By server and name, the tools that the client saw when it last looked."""

    def __enter__(self):
        self._log = (self.launch.home / "stderr").open("ab")
        try:
            self.open()
        except BaseException as error:
            self.__exit__(error)
            raise
        return self

    def __exit__(self, failure=None, *_):
        for process in self._processes:
            with contextlib.suppress(OSError):
                process.stdin.close()
        for process in self._processes:
            try:
                process.wait(PATIENCE)
            finally:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self._log.close()
        assert failure or "Traceback" not in self.log(), self.log()

    def log(self):
        return (self.launch.home / "stderr").read_text(errors="replace")

    def public(self, server, name):
        return f"{server}__{name}" if self.prefixes else name

    def entries(self, server, kind):
        """What the client is shown of one server, under the server's own names."""
        searches = self.defers and kind == "tools"
        entries = self._search(server) if searches else self.clients[server].entries(kind)
        if kind == "tools":
            # One list shows the tools of every server behind the proxy.
            for name in self.clients if self.prefixes and not searches else [server]:
                self.shown[name] = {tool["name"]: tool for tool in self._own(name, entries)}
        return self._own(server, entries) if kind in ("tools", "prompts") else entries

    def _own(self, server, entries):
        prefix = self.public(server, "")
        own = [entry for entry in entries if entry["name"].startswith(prefix)]
        return [{**entry, "name": entry["name"].removeprefix(prefix)} for entry in own]

    def address(self, server, params):
        """The parameters of a `tools/call`, as this route needs them."""
        params = {**params, "name": self.public(server, name := params["name"])}
        if not self.defers:
            return params
        inner = {key: params.pop(key) for key in ("name", "arguments") if key in params}
        via = self.shown[server].get(name, {}).get("callWith", "call_tool")
        return {"name": via, "arguments": inner, **params}

    def _search(self, server):
        self.clients[server].entries("tools")

        def select(names):
            result = self.clients[server].direct("search_tools", query=f"select:{names}")
            assert not result.get("isError"), result
            return exact.loads(result["content"][0]["text"])

        found = select(f"{server}__*")
        return found["tools"] + [select(hit["name"])["tools"][0] for hit in found["more"]]

    def _start(self, words, variables=None, folder=None):
        launch = self.launch
        variables = launch.variables if variables is None else variables
        process = launch.spawn(list(map(str, words)), folder or launch.folder, variables, self._log)
        self._processes.append(process)
        return process

    def _connect(self, wire, target, modern):
        able = {"capabilities": ALL_CAPABILITIES, "answer": self.launch.answer}
        return wire(target, modern=modern, **able).open()

    def _configure(self):
        """Writes the config, and returns the flags for it."""
        launch = self.launch
        settings = {"mode": str(self.defers).lower(), "openingWaitSeconds": PATIENCE}
        servers = {name: {**entry, "shared": self.shares} for name, entry in launch.servers.items()}
        config = {"mcpServers": servers, "toolSearch": settings | launch.settings}
        (launch.home / "config.json").write_text(json.dumps(config))
        return ["--config", launch.home / "config.json", "--index", launch.home / "index"]


class Straight(Route):
    def open(self):
        for server in self.launch.servers:
            self.restart(server)

    def restart(self, server):
        launch = self.launch
        entry = launch.servers[server]
        process = subprocess.Popen(
            [entry["command"], *entry["args"]],
            cwd=launch.folder / entry.get("cwd", ""),
            env=launch.variables_of(server),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        self._processes.append(process)
        self.clients[server] = self._connect(StdioWire, process, launch.is_modern_with(server))


class Listed(Route):
    prefixes = True

    def open(self):
        process = self._start(["toolsearch", "serve", *self._configure()])
        client = self._connect(StdioWire, process, self.launch.modern)
        self.clients = dict.fromkeys(self.launch.servers, client)


class Deferred(Listed):
    defers = True

    def open(self):
        """Nothing is searched by words here, so a note spares the process that embeds ahead."""
        settings = EmbeddingSettings(**self.launch.settings.get("embedding", {}))
        note_embedded(
            self.launch.home / "index", settings, Documents.of([Document("", "", "", {})])
        )
        super().open()


class Wrapped(Route):
    def open(self):
        launch = self.launch
        for server, entry in launch.servers.items():
            named = [word for variable in entry.get("env", {}) for word in ("--env", variable)]
            words = ["toolsearch", "wrap", "--name", server, "--index", launch.home / "index"]
            words += [*named, *["--shared"] * self.shares, "--", entry["command"], *entry["args"]]
            folder = launch.folder / entry.get("cwd", "")
            process = self._start(words, launch.variables_of(server), folder)
            # A wrapper translates nothing, so its client speaks what it would speak straight.
            self.clients[server] = self._connect(StdioWire, process, launch.is_modern_with(server))


class Hosted(Route):
    """Its servers are shared. One host serves all the sessions of a test, at the same time."""

    shares = True

    def __init__(self, launch):
        super().__init__(launch)
        self._state = launch.variables["TOOLSEARCH_STATE"] = str(launch.home.parents[1] / "state")

    def __exit__(self, *failure):
        """Ends the servers, as a minute without windows would."""

        def left():
            servers = (host_status(self._state) or {}).get("servers", ())
            own = [
                s["pid"] for s in servers if Path(s["folder"]).is_relative_to(self.launch.folder)
            ]
            for pid in filter(None, own):
                with contextlib.suppress(psutil.NoSuchProcess):
                    psutil.Process(pid).terminate()
            return own

        try:
            super().__exit__(*failure)
        finally:
            until(lambda: not left(), "the end of the shared servers")
        assert "no background host" not in self.log()


class Shared(Hosted, Listed):
    pass


class WrappedShared(Hosted, Wrapped):
    pass


class Http(Route):
    prefixes = True

    def open(self):
        self.defers, before = self.launch.defers, len(self.log())
        process = self._start(["toolsearch", "serve", "--http", "127.0.0.1:0", *self._configure()])
        process.stdout.close()
        address = re.compile(r"http://127\.0\.0\.1:(\d+)/mcp")
        until(lambda: address.search(self.log(), before) or not is_running(process.pid), "its port")
        log, headers = self.log()[before:], {}
        assert address.search(log), log
        if named := re.search(r'^\{.*"event": "token".*', log, re.MULTILINE):
            token = Path(json.loads(named[0])["path"]).read_text().strip()
            headers = {"authorization": f"Bearer {token}"}
        wire = partial(HttpWire, headers=headers)
        client = self._connect(wire, int(address.search(log)[1]), self.launch.modern)
        self.clients = dict.fromkeys(self.launch.servers, client)

    def __exit__(self, *failure):
        for process in self._processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()
        super().__exit__(*failure)


class Python(Route):
    prefixes = True

    def open(self):
        launch, self.defers = self.launch, self.launch.defers
        _, config, _, index = map(str, self._configure())
        options = {"config": config, "index": index, "cwd": str(launch.folder)}
        words = ["tests.transparency.python_host", json.dumps(options | {"env": launch.variables})]
        process = self._start(words, {"HOME": launch.variables["HOME"]}, CHECKOUT)
        self.clients = dict.fromkeys(launch.servers, self._connect(StdioWire, process, False))

    def address(self, server, params):
        return {**params, "name": self.public(server, params["name"])}


ROUTES = {
    route.__name__.lower(): route
    for route in (Listed, Deferred, Wrapped, Shared, WrappedShared, Http, Python)
}
