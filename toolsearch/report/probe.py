"""A blocking MCP client on stdio, so thin that what it times is the program at the other end."""

import contextlib
import json
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from toolsearch import __version__
from toolsearch.catalog.text import one_line
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.eras import LEGACY
from toolsearch.protocol.messages import Json, encode

_ANSWER_SECONDS = 300.0
_EXIT_SECONDS = 10.0


@dataclass(frozen=True)
class Reply:
    """The result of one request, and how long it took."""

    result: Json
    seconds: float

    @property
    def text(self) -> str:
        return "".join(block.get("text", "") for block in self.result.get("content", ()))


class Probe:
    """A client of one child process, which it ends on exit. It raises `ToolsearchError`."""

    def __init__(
        self,
        title: str,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        answer_seconds: float = _ANSWER_SECONDS,
    ) -> None:
        self._title, self._answer_seconds = title, answer_seconds
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - It is closed with the process.
        self._sent = 0
        self._waiting_since: float | None = None
        self._closed, self._timed_out = threading.Event(), False
        self._spawned = time.perf_counter()
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, env=env
        )
        assert self._process.stdin is not None and self._process.stdout is not None
        self._input, self._output = self._process.stdin, self._process.stdout
        self.pid = self._process.pid
        # A reader thread would add its own hand-over to every figure, so this one only watches.
        threading.Thread(target=self._watch, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        with contextlib.suppress(OSError):
            self._input.close()
        try:
            self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._output.close()
        self._log.close()

    @property
    def age(self) -> float:
        """Seconds since the spawn."""
        return time.perf_counter() - self._spawned

    def open(self) -> tuple[list[Json], str]:
        """The handshake and `tools/list`. Returns the tools and the instructions."""
        info = {"name": "toolsearch-bench", "version": __version__}
        handshake = {"protocolVersion": LEGACY[-1], "capabilities": {}, "clientInfo": info}
        welcome = self.request("initialize", handshake).result
        self._send({"method": "notifications/initialized"})
        return self.request("tools/list", {}).result["tools"], welcome.get("instructions") or ""

    def call(self, name: str, arguments: Json) -> Reply:
        """Raises for an error result too: the time of a refusal is not that of the work."""
        reply = self.request("tools/call", {"name": name, "arguments": arguments})
        if reply.result.get("isError"):
            raise ToolsearchError(f"{self._title} refused {name}: {one_line(reply.text, 400)}")
        return reply

    def request(self, method: str, params: Json) -> Reply:
        self._sent += 1
        started = self._waiting_since = time.perf_counter()
        self._send({"id": self._sent, "method": method, "params": params})
        for line in self._output:
            seconds = time.perf_counter() - started
            message = json.loads(line)
            if "method" in message or message.get("id") != self._sent:
                continue
            self._waiting_since = None
            if "error" in message:
                cause = one_line(str(message["error"].get("message")), 400)
                raise ToolsearchError(f"{self._title} answered {method} with an error: {cause}")
            return Reply(message["result"], seconds)
        if self._timed_out:
            waited = f"{self._answer_seconds:g} s"
            raise ToolsearchError(f"{self._title} did not answer {method} within {waited}.")
        self._log.seek(0)
        last = one_line(self._log.read().decode(errors="replace").strip().rpartition("\n")[2], 400)
        raise ToolsearchError(f"{self._title} ended before it answered {method}. {last}".strip())

    def _send(self, message: Json) -> None:
        # If the program has ended, the read that follows says why.
        with contextlib.suppress(OSError):
            self._input.write(encode({"jsonrpc": "2.0", **message}) + b"\n")
            self._input.flush()

    def _watch(self) -> None:
        while not self._closed.wait(min(self._answer_seconds, 1)):
            since = self._waiting_since
            if since is not None and time.perf_counter() - since > self._answer_seconds:
                self._timed_out = True
                self._process.kill()
