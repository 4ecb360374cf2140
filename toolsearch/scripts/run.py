"""One run of a script: its calls, its clock and what it prints, each within a limit."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

from toolsearch.catalog.names import CALL_TOOL
from toolsearch.catalog.text import counted, cut, one_line
from toolsearch.config.settings import ScriptLimits
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json
from toolsearch.scripts.values import TooLarge, as_json, text_in, value_of

_INLINE_BYTES = 50_000
"""A larger value is converted on a thread, so that other requests go on."""
_SHOWN_BYTES = 2000
_MAX_TOOLS_NAMED = 20
# By a call's outcome, how a failure reports it. The rest were refused or never sent.
_UNKNOWN = "Calls whose outcome is unknown"
_HEADINGS = {
    "ok": "Calls that had run",
    "error": "Calls that answered with an error",
    "failed": _UNKNOWN,
    "cancelled": _UNKNOWN,
}


class ScriptError(ToolsearchError):
    """Why a script stopped, and on which line if that is known."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


def past_limit(what: str, key: str, line: int | None = None) -> ScriptError:
    return ScriptError(f"{what} (toolSearch.scripts.{key}).", line)


@dataclass
class ScriptCall:
    """A call that a script has made."""

    name: str
    outcome: str = ""
    """As the proxy records it. Empty until the proxy is through with it."""


Send = Callable[[ScriptCall, Json], Awaitable[Json]]
"""Takes a call and its arguments, sets the call's outcome, and returns the MCP result."""


class Run:
    """All that a script can reach, and the account of what it has done."""

    def __init__(self, code: str, limits: ScriptLimits, send: Send) -> None:
        # Python reads any line end as "\n", even inside a string. The sandbox does not.
        self.code = code.replace("\r\n", "\n").replace("\r", "\n")
        self.limits, self._send = limits, send
        self.calls: list[ScriptCall] = []
        self._printed = bytearray()
        self._under_way: set[asyncio.Task[Any]] = set()
        self._slots = asyncio.Semaphore(limits.max_concurrent_calls)
        self._loop = asyncio.get_running_loop()
        self._stopped: asyncio.Future[ScriptError] = self._loop.create_future()
        self._clock: asyncio.TimerHandle | None = None
        self._seconds_left = limits.timeout_seconds
        self._questions = self._argument_bytes = 0
        self._a_call_raised = False

    async def answer(self, execution: Callable[["Run"], Awaitable[Any]]) -> Json:
        """Runs the script to its end. Raises `ScriptError`. No call outlives it."""

        async def execute() -> Any:
            value = await execution(self)
            # After a failure in `gather` that the script caught, the siblings are left over.
            if self._under_way and not self._a_call_raised:
                raise ScriptError(f"It ended with calls under way. Await every {CALL_TOOL}.")
            return value

        task = asyncio.create_task(execute())
        self._start_clock()
        try:
            await asyncio.wait([task, self._stopped], return_when=asyncio.FIRST_COMPLETED)
            if self._stopped.done():
                raise self._stopped.result()
        finally:
            self.stop(ScriptError("It has ended."))
            await _end({task, *self._under_way})
        try:
            result, _ = await _as_json(task.result(), self.limits.max_result_bytes)
        except TooLarge:
            what = f"Its result is larger than the limit of {self.limits.max_result_bytes:,} bytes"
            raise past_limit(what, "maxResultBytes") from None
        except (TypeError, ValueError) as error:
            raise ScriptError(f"Its result cannot be written as JSON: {error}.") from None
        answer = {"result": result, "printed": self.printed, "calls": len(self.calls)}
        if left := [call for call in self.calls if call.outcome == "cancelled"]:
            answer["note"] = f"{_UNKNOWN}, as the script ended before them: {_tally(left)}."
        return answer

    def report(self, error: ScriptError) -> str:
        """What the model needs to put a failed script right without repeating its effects."""
        lines = [f"The script failed{f' at line {error.line}' if error.line else ''}: {error}"]
        if error.line:
            source = self.code.split("\n")[error.line - 1 : error.line]
            lines += [f"    {one_line(text)}" for text in source]
        for heading in dict.fromkeys(_HEADINGS.values()):
            if calls := [call for call in self.calls if _HEADINGS.get(call.outcome) == heading]:
                lines.append(f"{heading}: {_tally(calls)}.")
        if not any(call.outcome in _HEADINGS for call in self.calls):
            lines.append("No call was run.")
        if self._printed:
            lines.append(f"Printed:\n{cut(self.printed, _SHOWN_BYTES)}")
        return "\n".join(lines)

    def stop(self, why: ScriptError) -> None:
        """Ends the script from outside, so that no `except` of its own can keep it going."""
        if not self._stopped.done():
            self._stopped.set_result(why)
        self._pause_clock()

    @contextlib.contextmanager
    def waiting_for_the_user(self) -> Iterator[None]:
        self._questions += 1
        self._pause_clock()
        try:
            yield
        finally:
            self._questions -= 1
            if not self._questions and not self._stopped.done():
                self._start_clock()

    @property
    def printed(self) -> str:
        return self._printed.decode(errors="ignore")

    # What the sandbox calls.

    async def call_tool(self, /, name: Any = None, arguments: Any = None, **stray: Any) -> Any:
        if stray or not isinstance(name, str) or not isinstance(arguments, dict | None):
            raise TypeError(f'Write {CALL_TOOL}("name", {{"argument": value}}).')
        if len(self.calls) >= self.limits.max_calls:
            what = f"It went past the limit of {counted(self.limits.max_calls, 'call')}"
            self.stop(past_limit(what, "maxCalls"))
        if self._stopped.done():
            raise asyncio.CancelledError
        # The sandbox runs each call as a task, and leaves it running when the script is over.
        task = asyncio.current_task()
        assert task is not None
        self._under_way.add(task)
        self.calls.append(call := ScriptCall(name))
        try:
            return await self._call(call, arguments or {})
        except Exception:
            self._a_call_raised = True
            raise
        finally:
            self._under_way.discard(task)

    def print(self, stream: str, text: str) -> None:
        limit = self.limits.max_printed_bytes
        if len(self._printed) <= limit:
            self._printed += text.encode()
        if len(self._printed) > limit:
            what = f"It printed more than the limit of {limit:,} bytes"
            self.stop(past_limit(what, "maxPrintedBytes"))

    def out_of_cpu(self, line: int | None = None) -> ScriptError:
        what = f"It went past the limit of {self.limits.cpu_seconds:g} s of CPU time"
        return past_limit(what, "cpuSeconds", line)

    def out_of_memory(self, line: int | None = None) -> ScriptError:
        what = f"It went past the memory limit of {self.limits.memory_megabytes:,} MB"
        return past_limit(what, "memoryMegabytes", line)

    async def _call(self, call: ScriptCall, arguments: Json) -> Any:
        name, limit = one_line(call.name), self.limits.max_argument_bytes
        try:
            arguments, size = await _as_json(arguments, limit)
        except TooLarge:
            what = f"The arguments of {name} are larger than the limit of {limit:,} bytes"
            raise ValueError(str(past_limit(what, "maxArgumentBytes"))) from None
        except (TypeError, ValueError) as error:
            raise TypeError(f"An argument of {name} cannot be sent: {error}.") from None
        # The sandbox has one copy of a value that many calls are given, but the proxy one for each.
        self._argument_bytes += size
        try:
            if self._argument_bytes > self.limits.memory_megabytes * 2**20:
                self.stop(self.out_of_memory())
                raise asyncio.CancelledError
            async with self._slots:
                result = await self._send(call, arguments)
        finally:
            self._argument_bytes -= size
        if result.get("isError"):
            said = text_in(result) or str(value_of(result))
            raise RuntimeError(said if call.outcome == "refused" else f"{name} failed: {said}")
        return value_of(result)

    def _start_clock(self) -> None:
        what = f"It went past the time limit of {self.limits.timeout_seconds:g} s"
        late = past_limit(what, "timeoutSeconds")
        self._clock = self._loop.call_later(self._seconds_left, self.stop, late)

    def _pause_clock(self) -> None:
        if self._clock is not None:
            self._seconds_left = self._clock.when() - self._loop.time()
            self._clock.cancel()
            self._clock = None


async def _as_json(value: Any, max_bytes: int) -> tuple[Any, int]:
    with contextlib.suppress(TooLarge):
        return as_json(value, min(max_bytes, _INLINE_BYTES))
    return await asyncio.to_thread(as_json, value, max_bytes)


async def _end(tasks: set[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
    if running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running)


def _tally(calls: list[ScriptCall]) -> str:
    counts = Counter(one_line(call.name) for call in calls)
    named = [name if n == 1 else f"{name} ({n} times)" for name, n in counts.items()]
    rest = len(named) - _MAX_TOOLS_NAMED
    return ", ".join(named[:_MAX_TOOLS_NAMED]) + (f" and {rest} more tools" if rest > 0 else "")
