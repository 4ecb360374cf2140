"""The server's end, where the server is a child of the relay."""

import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Callable
from functools import cached_property
from typing import IO, cast

from toolsearch.child.log import WRITE_AFTER_SECONDS, Output, append, file_name
from toolsearch.child.process_tree import GRACE_SECONDS, SPAWN_OPTIONS, ProcessTree, cause_of_end
from toolsearch.child.program import cause_of_no_start, command_line
from toolsearch.child.secrets import Finder, masker_of
from toolsearch.relay.launch import Launch
from toolsearch.relay.wire import Failure

_LAST_OUTPUT_SECONDS = 0.5
"""A child's exit and the end of its output come in either order, or one of them never does."""


class ChildServer:
    """One run of the server's command, with the relay's own variables and folder."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._process: subprocess.Popen[bytes] | None = None
        self._output = Output(lambda text: text and self._mask(text))
        self._path = os.path.join(launch.state, "logs", file_name(launch.name))
        self._logging, self._stopping = threading.Lock(), threading.Lock()
        self._exited, self._gone = threading.Event(), threading.Event()
        self._flushing = False

    def start(self, on_line: Callable[[bytes], None], on_end: Callable[[str], None]) -> None:
        command, *arguments = self._launch.words
        command = os.path.expanduser(command)
        try:
            process = _spawn(command, arguments)
        except (OSError, ValueError) as error:
            raise Failure(cause_of_no_start(command, error)) from None
        self._tree, self._process = ProcessTree(process.pid), process
        self._stdin = cast(IO[bytes], process.stdin)

        def read() -> None:
            with open(
                cast(IO[bytes], process.stdout).fileno(), "rb", 2**16, closefd=False
            ) as lines:
                for line in lines:
                    on_line(line)
            self._gone.set()

        def read_errors() -> None:
            while data := cast(IO[bytes], process.stderr).read(2**16):
                self.log(data)

        def wait() -> None:
            process.wait()
            self._exited.set()
            self._gone.wait(_LAST_OUTPUT_SECONDS)
            self._gone.set()

        def report() -> None:
            self._gone.wait()
            self._exited.wait(_LAST_OUTPUT_SECONDS)
            errors.join(_LAST_OUTPUT_SECONDS)
            on_end(cause_of_end(process.returncode))

        errors = _thread(read_errors)
        for job in (read, wait, report):
            _thread(job)

    def write(self, line: bytes) -> None:
        rest = memoryview(line)
        try:
            while rest:
                rest = rest[self._stdin.write(rest) :]
        except ValueError:  # `stop` has closed the pipe.
            raise BrokenPipeError from None

    def stop(self) -> None:
        with self._stopping:
            process, self._process = self._process, None
            if process is None:
                return
            _thread(self._close_input)  # On Windows this waits for a write that is blocked.
            self._exited.wait(GRACE_SECONDS)
            for seconds in self._tree.ending():
                time.sleep(seconds)
            self._exited.wait(GRACE_SECONDS)
            self._flush()

    def has_missed(self, key: object) -> bool:
        return False  # A write to a child that has died fails by itself.

    def log(self, data: bytes) -> None:
        with self._logging:
            self._output.add(data)
            if not self._flushing:
                self._flushing = True
                threading.Timer(WRITE_AFTER_SECONDS, self._flush).start()

    def report(self, what: str, cause: str) -> str:
        self._flush(f"{what}: {cause}")
        with self._logging:
            tail = self._output.tail()
        said = f"{what}: {self._mask(cause).removesuffix('.')}."
        return f"{said}\nIts last output:\n{tail}" if tail else said

    def _close_input(self) -> None:
        with contextlib.suppress(OSError):
            self._stdin.close()

    def _flush(self, event: str = "") -> None:
        with self._logging:
            self._flushing = False
            if data := self._output.take(event):
                append(self._path, data)

    @cached_property
    def _mask(self) -> Callable[[str], str]:
        found, (command, *arguments) = Finder(), self._launch.words
        for name, value in self._launch.env.items():
            found.in_variable(name, value)
        found.in_text(command)
        found.in_words(arguments)
        found.in_inherited(os.environ)
        return masker_of(found.secrets, found.suspects)


def _spawn(command: str, arguments: list[str]) -> subprocess.Popen[bytes]:
    words = command_line(command, arguments, os.environ, os.curdir)
    pipe, shell = subprocess.PIPE, isinstance(words, str)
    return subprocess.Popen(
        words, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, shell=shell, **SPAWN_OPTIONS
    )


def _thread(job: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=job, daemon=True)
    thread.start()
    return thread
