"""The worker processes of pydantic-monty, a Python that has no files, network or environment."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Callable
from importlib import metadata, resources
from typing import Any

import msgspec
import pydantic_monty as monty

from toolsearch.catalog.names.public import CALL_TOOL
from toolsearch.catalog.text import counted, cut
from toolsearch.protocol.messages import Json
from toolsearch.scripts.names import ADDED_MODULES, MODULES
from toolsearch.scripts.rewrite import BRIDGE, RESULT, SEND, STDLIB
from toolsearch.scripts.run import Ending, Run, past_limit
from toolsearch.scripts.source import ScriptError

MAX_WORKERS = 32
"""For all identities together. Further scripts wait, on their own clocks."""
_NO_LIMIT = 2**31 - 1
_CAUSE_BYTES = 4000
_SETTLE_SECONDS = 0.1
"""Python can abort if it exits while the pool's threads are still handing back results."""
_WATCH_SECONDS = 0.25
_DIED = "The sandbox's worker process died."
_Request = tuple[str, str, str, bool]
_GUEST_FILES = {
    f"/{module}.py": resources.files(__package__).joinpath("guest", file).read_text("utf-8")
    for file, modules in (
        ("reprs.py", ["ast"]),
        ("bridge.py", [BRIDGE]),
        ("stdlib.py", [STDLIB, *ADDED_MODULES]),
    )
    for module in modules
}
_PRELUDE = f"""\
import {BRIDGE}
{BRIDGE}, {RESULT} = {BRIDGE}.Bridge(), None
def {CALL_TOOL}(*arguments, **keywords): return {SEND}({BRIDGE}.request(*arguments, **keywords))
"""
_INSTEAD = {
    "zoneinfo": "Use datetime.timezone with a fixed offset, or a tool that converts times.",
    "urllib": "Take a URL apart with re or str.split.",
    "'exit'": "End the script with return.",
    "'super'": "Call Base.method(self, ...).",
    "'VERBOSE'": "Begin the pattern with (?x).",
    "from 'asyncio'": "asyncio has gather, create_task, wait, sleep, run, Semaphore and Lock.",
    "from 'typing'": "Use a dict or a dataclass.",
}
"""What to write instead, by a word of the error."""


class Sandbox:
    """Runs scripts, each in a fresh interpreter. Workers start when needed, and are used again."""

    def __init__(self) -> None:
        self._pool: monty.AsyncMonty | None = None
        self._opening = asyncio.Lock()
        self._running: dict[Run, tuple[str, asyncio.Event]] = {}
        """Each one's identity, and what is set when it has ended."""
        self._closed = False

    async def run(self, run: Run, identity: str) -> Json:
        """The script's answer. Raises `ScriptError`."""
        limit = run.limits.max_concurrent_scripts
        if sum(owner == identity for owner, _ in self._running.values()) >= limit:
            what = f"Wait for another to end, as the limit is {counted(limit, 'script')} at once"
            raise past_limit(what, "maxConcurrentScripts")
        if self._closed:
            raise ScriptError("The proxy is stopping.")
        self._running[run] = (identity, asyncio.Event())
        try:
            return await run.answer(self._execute)
        finally:
            self._running.pop(run)[1].set()

    async def close(self) -> None:
        self._closed = True
        for run in self._running:
            run.stop(ScriptError("The proxy is stopping."))
        for _, ended in list(self._running.values()):
            await ended.wait()
        if self._pool is not None:
            await self._pool.__aexit__(None, None, None)
            await asyncio.sleep(_SETTLE_SECONDS)

    async def _execute(self, run: Run) -> Ending:
        limits: monty.ResourceLimits = {
            "max_feed_duration_secs": min(run.limits.cpu_seconds, _NO_LIMIT),
            "max_memory": min(run.limits.memory_megabytes, _NO_LIMIT) * 2**20,
            "max_suspensions": _NO_LIMIT,  # The run counts calls itself.
        }
        try:
            async with (await self._open()).checkout(
                limits=limits,
                os_policy={"sleep_system_max": float("inf")},
            ) as session:
                watch = _Watch(session.worker_pid, run)
                try:
                    return await _feed(session, run)
                finally:
                    watch.cancel()
        except monty.MontyCrashedError as error:
            if error.timed_out:
                raise run.out_of_cpu() from None
            raise ScriptError(f"{_DIED} {error}") from None
        except (monty.MontyError, OSError, RuntimeError, ValueError, TypeError) as error:
            raise ScriptError(f"The sandbox could not run it: {error}") from None

    async def _open(self) -> monty.AsyncMonty:
        async with self._opening:
            if self._pool is None:
                self._pool = await monty.AsyncMonty(
                    binary_path=_worker_program(),
                    min_processes=0,
                    max_processes=MAX_WORKERS,
                    # Elsewhere it can only count the wall time between calls.
                    execution_clock="cpu" if sys.platform == "linux" else "wall",
                    request_timeout=_NO_LIMIT,
                ).__aenter__()
            return self._pool


class _Watch:
    """Notices a worker's death, which the library misses while the script waits for a call."""

    def __init__(self, worker: int | None, run: Run) -> None:
        self._worker, self._run = worker, run
        self._later(self._look)

    def cancel(self) -> None:
        self._timer.cancel()

    def _later(self, step: Callable[[], None]) -> None:
        self._timer = asyncio.get_running_loop().call_later(_WATCH_SECONDS, step)

    def _look(self) -> None:
        if sys.platform == "linux" and self._worker is not None:
            with contextlib.suppress(ChildProcessError):
                if not os.waitid(os.P_PID, self._worker, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    self._later(self._look)
                    return
            # If the library has seen it, it knows the cause.
            self._later(lambda: self._run.stop(ScriptError(_DIED)))


async def _feed(session: monty.AsyncMontySession, run: Run) -> Ending:
    """Tries what the script needs, runs it, and fetches its result."""
    source = run.source
    # A script can replace the bridge, so nothing that leaves the sandbox is taken on trust.
    functions = {SEND: lambda request: run.call_tool(*msgspec.convert(request, _Request))}

    async def feed(code: str, line_of: Callable[[int, int], int | None]) -> Any:
        try:
            return await session.feed_run(
                code, external_lookup=functions, print_callback=run.print, os=_read_module
            )
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            ours = ("<string>", *_GUEST_FILES)
            frames = [frame for frame in error.traceback() if frame.filename not in ours]
            # The prelude's frames have the name of another feed than the first frame's.
            frames = [frame for frame in frames if frame.filename == frames[0].filename]
            line = line_of(frames[-1].line, frames[-1].column - 1) if frames else None
            raise _script_error(run, error, line) from None

    # The needs are tried in a function, so that they bind no name. Line 1 is its `def`.
    needs = sorted(source.needs, key=source.needs.__getitem__)
    lines = {number: source.needs[need] for number, need in enumerate(needs, 2)}
    trial = "".join(f"\n {need}" for need in [*needs, "pass"])
    imports = "".join(f"import {module}\n" for module in source.implied)
    await feed(f"def _try():{trial}\n_try()\n{_PRELUDE}{imports}", lambda at, _: lines.get(at))
    await feed(source.rewritten, source.line_of)
    ending = f"(*{BRIDGE}.dump({RESULT}), {BRIDGE}.unfinished())"
    return msgspec.convert(await feed(ending, lambda *_: None), Ending)


def _read_module(*, name: str, args: tuple[Any, ...], **_: Any) -> Any:
    """The sandbox looks for a module that it lacks as a file. Ours are the only files there are."""
    text = _GUEST_FILES.get(str(args[0])) if name == "Path.read_text" else None
    return monty.NOT_HANDLED if text is None else text


def _worker_program() -> str | None:
    """The one that was installed with the library, which would otherwise search PATH for it."""
    for file in metadata.files("pydantic-monty-runtime") or ():
        if file.name in ("monty", "monty.exe") and os.path.isfile(file.locate()):
            return str(file.locate())
    return None


def _script_error(
    run: Run, error: monty.MontyRuntimeError | monty.MontySyntaxError, line: int | None
) -> ScriptError:
    cause = cut(error.display("type-msg"), _CAUSE_BYTES)
    match error.exception():
        case TimeoutError() if "time limit exceeded" in cause:
            return run.out_of_cpu(line)
        case MemoryError():
            return run.out_of_memory(line)
        case ImportError() | NameError() as lack:
            advice = [text for word, text in _INSTEAD.items() if word in cause]
            if isinstance(lack, ModuleNotFoundError):
                advice.append(f"These can be imported: {' '.join(sorted(MODULES))}.")
            elif isinstance(lack, ImportError) and not advice:
                advice.append("The sandbox has only part of this module. Write that step out.")
            cause = " ".join([f"{cause.partition(' (')[0]}.", *advice])
        case TypeError() | AttributeError() if "'coroutine'" in cause:
            cause += ". Is an await missing?"
    return ScriptError(cause, line)
