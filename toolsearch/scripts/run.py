"""One run of a script: its calls, its clock and what it prints, each within a limit."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, NamedTuple

from toolsearch.catalog.names.public import CALL_TOOL
from toolsearch.catalog.text import counted, cut, one_line, size
from toolsearch.config.settings import ScriptLimits
from toolsearch.protocol.messages import Json, encode
from toolsearch.scripts.calls import ScriptCall, State, account, outcomes
from toolsearch.scripts.source import ScriptError, Source
from toolsearch.scripts.values import RAW, Carrier, beginning, left_out, text_in, value_of

_INLINE_CODE = 5000
"""A longer script is parsed on a thread, so that other requests go on."""
_LAST_ANSWERS_SECONDS = 0.25
"""How long calls that outlast their script may take to answer. A cancelled one stays unknown."""
_SHOWN_BYTES = 2000
_MAX_NOTES = 20
_MAX_NAME = 1000
"""No tool has so long a name, and a call's name is kept until the script ends."""


class Ending(NamedTuple):
    """What the sandbox has of a script that has run to its end."""

    result: str
    """As JSON."""
    fault: str
    """Why the result has no JSON, if it has none."""
    unfinished: list[str]
    """The name of the `async def`, for each call of one that has not finished."""


def past_limit(what: str, key: str, line: int | None = None) -> ScriptError:
    return ScriptError(f"{what} (toolSearch.scripts.{key}).", line)


Send = Callable[[ScriptCall, Json], Awaitable[Json]]
"""Takes a call and its arguments, sets the call's state, and returns the MCP result."""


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
        self._carrier = Carrier()
        self._notes: dict[str, None] = {}
        self._last: tuple[str, Any] | None = None
        """The tool and the value of the last result that the script got."""

    async def parse(self) -> Source:
        """Raises `ScriptError`."""
        if size(self.code) > (limit := self.limits.max_code_bytes):
            what = f"Its code is longer than the limit of {limit:,} bytes"
            raise past_limit(what, "maxCodeBytes")
        short = len(self.code) <= _INLINE_CODE
        self.source = Source(self.code) if short else await asyncio.to_thread(Source, self.code)
        return self.source

    async def answer(self, execution: Callable[["Run"], Awaitable[Ending]]) -> Json:
        """Runs the script to its end. Raises `ScriptError`. No call outlives it."""

        async def execute() -> Ending:
            ending = await execution(self)
            self._check_finished(ending)
            return ending

        task = asyncio.create_task(execute())
        self._start_clock()
        try:
            ends: list[asyncio.Future[Any]] = [task, self._stopped]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            stopped = self._stopped.done()
            self.stop(ScriptError("It has ended."))
            if self._under_way:
                await _end({task})
            if self._under_way:
                await asyncio.wait(self._under_way, timeout=_LAST_ANSWERS_SECONDS)
            if stopped:
                raise self._stopped.result()
        finally:
            self.stop(ScriptError("It has ended."))
            await _end({task, *self._under_way})
        result, notes = self._result(task.result()), list(self._notes)
        if not self.source.gives_a_value and not self._printed:
            notes.append("The script ends in a statement, so it has no result.")
        counts = outcomes(self.calls)
        answer = {"result": result, "printed": self.printed}
        answer["calls"] = len(self.calls) - counts[State.NOT_SENT]
        if counts[State.RAN] < len(self.calls):
            answer, notes = {"outcomes": counts, **answer}, account(self.calls) + notes
        # The note comes first, so that it is on the first page of a long answer.
        return {"note": " ".join(notes), **answer} if notes else answer

    def report(self, error: ScriptError) -> str:
        """What the model needs to put a failed script right without repeating its effects."""
        lines = [f"The script failed{f' at line {error.line}' if error.line else ''}: {error}"]
        if error.line:
            source = self.code.split("\n")[error.line - 1 : error.line]
            lines += [f"    {one_line(text)}" for text in source]
        if all(call.state is State.NOT_SENT for call in self.calls):
            lines.append("No call was run.")
        lines += [*account(self.calls), *self._notes]
        if error.line and self._last:
            name, value = self._last
            lines.append(f"The last result, from {one_line(name)}, was {beginning(value)}")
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

    def call_tool(
        self, name: str, arguments: str, fault: str, raw: bool
    ) -> Coroutine[Any, Any, Any]:
        """Not async, so that a call is counted, and its arguments too, before the script goes on.

        `arguments` is JSON, and stays so while the call waits: as objects it is many times larger.
        """
        if len(self.calls) >= self.limits.max_calls:
            what = f"It went past the limit of {counted(self.limits.max_calls, 'call')}"
            self.stop(past_limit(what, "maxCalls"))
        self.calls.append(call := ScriptCall(name[:_MAX_NAME]))
        written, limit = arguments.encode(), self.limits.max_argument_bytes
        refusal: Exception | None = None
        if fault:
            refusal = TypeError(f"An argument of {one_line(name)} cannot be sent: {fault}.")
        elif len(written) > limit:
            what = f"The arguments of {one_line(name)} are larger than the limit of {limit:,} bytes"
            refusal = ValueError(str(past_limit(what, "maxArgumentBytes")))
        if refusal or self._stopped.done():
            written = b""
        self._argument_bytes += len(written)
        if self._argument_bytes > self.limits.memory_megabytes * 2**20:
            self.stop(self.out_of_memory())
        return self._call(call, written, refusal, raw)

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

    async def _call(
        self, call: ScriptCall, written: bytes, refusal: Exception | None, raw: bool
    ) -> Any:
        # The sandbox runs each call as a task, and leaves it running when the script is over.
        task = asyncio.current_task()
        assert task is not None
        self._under_way.add(task)
        try:
            if refusal:
                raise refusal
            async with self._slots:
                if self._stopped.done():
                    raise asyncio.CancelledError
                result = await self._send(call, self._carrier.carry_out(written.decode()))
            return self._value(call, result, raw)
        except Exception:
            self._a_call_raised = True
            raise
        finally:
            call.ended = True
            self._argument_bytes -= len(written)
            self._under_way.discard(task)

    def _value(self, call: ScriptCall, result: Json, raw: bool) -> Any:
        if result.get("isError") and not (raw and call.state is State.FAILED):
            said = text_in(result) or encode(value_of(result)).decode()
            said, _ = self._carrier.carry_in(said)
            if left_out(result):
                self._note(f"An error of {one_line(call.name)} has more than its text. {RAW}")
            refused = call.state is State.NOT_SENT
            raise RuntimeError(said if refused else f"{one_line(call.name)} failed: {said}")
        value, changes = self._carrier.carry_in(result if raw else value_of(result))
        if not raw and (missing := left_out(result)):
            self._note(f"The value from {one_line(call.name)} leaves out {missing}. {RAW}")
        for change in changes:
            self._note(f"A result of {one_line(call.name)} {change}.")
        if not self._stopped.done():
            self._last = (call.name, value)
        return value

    def _note(self, note: str) -> None:
        if len(self._notes) < _MAX_NOTES:
            self._notes[note] = None
        elif note not in self._notes:
            self._notes[f"Other values left something out too. {RAW}"] = None

    def _check_finished(self, ending: Ending) -> None:
        counts = Counter(ending.unfinished)
        left = ", ".join(f"{counted(n, 'call')} of {name}" for name, n in counts.items())
        # After a failure in `gather` that the script caught, the siblings are left over.
        if self._a_call_raised:
            if left:
                self._note(f"The script ended before {left} had finished.")
        elif left and not ending.fault:
            raise ScriptError(f"It ended before {left} had finished. Is an await missing?")
        elif not all(call.ended for call in self.calls):
            raise ScriptError(f"It ended with calls under way. Await every {CALL_TOOL}.")

    def _result(self, ending: Ending) -> Any:
        if size(ending.result) > (limit := self.limits.max_result_bytes):
            what = f"Its result is larger than the limit of {limit:,} bytes"
            raise past_limit(what, "maxResultBytes")
        try:
            if ending.fault:
                raise ValueError(ending.fault)
            return self._carrier.carry_out(ending.result)
        except ValueError as error:
            raise ScriptError(f"Its result cannot be written as JSON: {error}.") from None

    def _start_clock(self) -> None:
        what = f"It went past the time limit of {self.limits.timeout_seconds:g} s"
        late = past_limit(what, "timeoutSeconds")
        self._clock = self._loop.call_later(self._seconds_left, self.stop, late)

    def _pause_clock(self) -> None:
        if self._clock is not None:
            self._seconds_left = self._clock.when() - self._loop.time()
            self._clock.cancel()
            self._clock = None


async def _end(tasks: set[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
    if running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running)
