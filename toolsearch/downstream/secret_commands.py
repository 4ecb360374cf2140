"""Runs the commands of `toolSearch.secrets`, and keeps their output in memory."""

import asyncio
import os
import subprocess
from collections import defaultdict
from typing import cast

from msgspec.structs import replace

from toolsearch.catalog.text import one_line
from toolsearch.child.process_tree import ProcessTree, cause_of_end
from toolsearch.config.environment import SECRET_KEY, SERVICE_TOKEN
from toolsearch.config.settings import SecretCommand, ServerSettings
from toolsearch.downstream.masking import Masker
from toolsearch.downstream.spawn import spawn
from toolsearch.downstream.timing import Deadline
from toolsearch.protocol.messages import Undelivered

_MAX_BYTES = 64 * 1024
_LAST_OUTPUT_SECONDS = 1
"""The wait for the end of the output, which an agent that the command has left may hold open."""


class SecretValues:
    """Each command runs once for all servers and identities, until its value is forgotten."""

    def __init__(self) -> None:
        self._values: dict[SecretCommand, str] = {}
        self._locks: defaultdict[SecretCommand, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def read(self, server: ServerSettings) -> dict[str, str]:
        """By name, the secrets of one server. Raises `Undelivered`."""
        values = {}
        for secret in server.secrets:
            try:
                async with Deadline(server.start_seconds), self._locks[secret]:
                    if secret not in self._values:
                        self._values[secret] = await _output_of(secret, server)
                    values[secret.name] = self._values[secret]
            except TimeoutError:
                late = f"gave no answer within {server.start_seconds:g} s (startSeconds)"
                raise _failure(secret, late) from None
        return values

    def forget(self, server: ServerSettings) -> None:
        """For a server that has failed, perhaps since its key has been replaced."""
        for secret in server.secrets:
            self._values.pop(secret, None)


class _Run(asyncio.SubprocessProtocol):
    """One run of a command."""

    def __init__(self) -> None:
        self.output = {1: bytearray(), 2: bytearray()}
        loop = asyncio.get_running_loop()
        self.ended, self.closed = loop.create_future(), loop.create_future()
        self.process: asyncio.SubprocessTransport | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.process = cast(asyncio.SubprocessTransport, transport)
        self._tree = ProcessTree(self.process.get_pid())

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if len(self.output[fd]) <= _MAX_BYTES:
            self.output[fd] += data
        elif fd == 1:
            self.process_exited()

    def process_exited(self) -> None:
        if not self.ended.done():
            self.ended.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)

    async def end(self) -> None:
        if self.process is not None:
            try:
                for seconds in self._tree.ending():
                    await asyncio.sleep(seconds)
            finally:
                self.process.close()


async def _output_of(secret: SecretCommand, server: ServerSettings) -> str:
    run = _Run()
    try:
        await _start(run, secret, server)
        await asyncio.wait([run.ended])
        await asyncio.wait([run.closed], timeout=_LAST_OUTPUT_SECONDS)
    finally:
        await run.end()
    value, errors = (run.output[fd].decode("utf-8", "replace").strip() for fd in (1, 2))
    if len(run.output[1]) > _MAX_BYTES or "\0" in value:
        raise _failure(secret, f"printed a NUL, or more than {_MAX_BYTES // 1024} KiB")
    code = run.process.get_returncode() if run.process else None
    if code == 0 and value:
        return value
    # Its output is never quoted, since a command may fail after it has printed the secret.
    mask = Masker(replace(server, args=secret.words, credentials=(value,)))
    said = one_line(" ".join(mask(errors).splitlines()[-3:]), 500)
    raise _failure(secret, f"failed: {cause_of_end(code)}" if code else "printed nothing", said)


async def _start(run: _Run, secret: SecretCommand, server: ServerSettings) -> None:
    """It gets the proxy's variables, and none of those that the server's entry sets."""
    environment = server.environment
    program, *args = secret.words
    program = environment.expand_home(program)
    env = {k: v for k, v in environment.variables.items() if k not in (SECRET_KEY, SERVICE_TOKEN)}
    if os.path.dirname(program):
        program = os.path.join(secret.folder, program)
    try:
        await spawn(run, [program, *args], env, secret.folder, subprocess.DEVNULL)
    except FileNotFoundError:
        raise _failure(secret, "was not found", f'Install "{program}", or fix its path') from None
    except (OSError, ValueError) as error:
        raise _failure(secret, "cannot be run", str(error)) from None


def _failure(secret: SecretCommand, what: str, detail: str = "") -> Undelivered:
    ours = f"the command of toolSearch.secrets.{secret.name} {what}"
    return Undelivered(f"{ours}. {detail}" if detail else ours, sent=False, recorded=ours)
