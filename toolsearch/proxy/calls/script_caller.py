"""Joins a script to its session: its calls enter the pipeline as calls of their own."""

import secrets

from toolsearch.catalog.names.public import CALL_TOOL
from toolsearch.catalog.text import compact, one_line
from toolsearch.config.settings import ScriptLimits
from toolsearch.protocol.eras import can_answer
from toolsearch.protocol.messages import (
    METHOD_NOT_FOUND,
    URL_ELICITATION_REQUIRED,
    Json,
    RpcError,
    encode,
)
from toolsearch.proxy.calls.call import CallState, Refusal, ToolCall, text_result
from toolsearch.proxy.calls.pipeline import Pipeline
from toolsearch.scripts.calls import ScriptCall, State
from toolsearch.scripts.run import Run
from toolsearch.scripts.sandbox import Sandbox
from toolsearch.scripts.source import ScriptError


class ScriptCaller:
    """One call of `run_script`. To servers it is the client, for which it stands in."""

    passes_input_required = False
    """A retry by the client must come back to the script, not to one of its calls."""

    def __init__(
        self, pipeline: Pipeline, call: CallState, code: str, limits: ScriptLimits
    ) -> None:
        self._pipeline, self._session, self._caller = pipeline, call.session, call.request.caller
        self.client, self.modern = self._caller.client, self._caller.modern
        self.identity, self.headers = self._caller.identity, self._caller.headers
        self._id = call.script = secrets.token_hex(4)
        self._run = Run(code, limits, self._send)
        self._calls_ended = self._signs_of_life = 0

    @property
    def capabilities(self) -> Json:
        return self._caller.capabilities

    @property
    def log_level(self) -> str | None:
        return self._caller.log_level

    def notify(self, method: str, params: Json) -> None:
        if method != "notifications/progress":
            self._caller.notify(method, params)
            return
        # Each server counts in its own way, and the client's figure may only grow.
        self._signs_of_life += 1
        self._report_progress(params.get("message"))

    async def ask(self, method: str, params: Json) -> Json:
        # Left to the client's side, this would replace the account of the calls that had run.
        if not can_answer(self.capabilities, method, params):
            raise RpcError(METHOD_NOT_FOUND, f"The client does not support this kind of {method}.")
        with self._run.waiting_for_the_user():
            return await self._caller.ask(method, params)

    async def result(self, sandbox: Sandbox) -> Json:
        """Runs the script, and gives the result of `run_script`, not yet paged."""
        try:
            await self._check()
            answer = await sandbox.run(self._run, self._session.identity)
        except ScriptError as error:
            return text_result(self._run.report(error), is_error=True)
        return text_result(encode(answer).decode())

    async def _check(self) -> None:
        """Raises `ScriptError` for what can be seen to be wrong before anything runs."""
        source = await self._run.parse()
        for name, line in source.tool_names.items():
            try:
                request = ToolCall(CALL_TOOL, {"name": name}, self, from_script=self._id)
                await self._pipeline.check_name(self._session, request)
            except Refusal as refusal:
                raise ScriptError(str(refusal), line) from None
        if mistake := source.mistake:
            raise ScriptError(mistake[1], mistake[0])

    async def _send(self, call: ScriptCall, arguments: Json) -> Json:
        def ended(state: CallState) -> None:
            if hasattr(state, "result"):  # Even if a later stage was cancelled.
                call.state = State.FAILED if state.result.get("isError") else State.RAN
            elif state.sent:
                call.state = State.UNKNOWN

        wrapped = {"name": call.name, "arguments": arguments}
        try:
            result = await self._pipeline.run(
                self._session,
                ToolCall(CALL_TOOL, wrapped, self, from_script=self._id, on_end=ended),
            )
        except RpcError as error:
            if call.state is State.UNKNOWN:
                call.state = State.FAILED
            pages = f" {compact(error.data)}" if error.code == URL_ELICITATION_REQUIRED else ""
            said = f"The server answered error {error.code}: {error}{pages}"
            result = text_result(said, is_error=True)
        self._calls_ended, self._signs_of_life = self._calls_ended + 1, 0
        self._report_progress(f"Called {call.name}")
        return result

    def _report_progress(self, message: object) -> None:
        progress = self._calls_ended + self._signs_of_life / (self._signs_of_life + 1)
        told = {"message": one_line(message)} if isinstance(message, str) else {}
        self._caller.notify("notifications/progress", {"progress": progress, **told})
