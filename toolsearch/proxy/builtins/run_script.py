"""`run_script`: runs a model's Python, so that data moves between tools without it."""

from typing import TYPE_CHECKING

from toolsearch.catalog.names.public import RUN_SCRIPT
from toolsearch.config.settings import ScriptLimits
from toolsearch.deferral.view import View
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.eras import refuse_request_state
from toolsearch.protocol.messages import Json
from toolsearch.proxy.calls.call import Builtin, CallState, Refusal
from toolsearch.proxy.calls.pipeline import Pipeline

if TYPE_CHECKING:
    from toolsearch.scripts.sandbox import Sandbox

_DESCRIPTION = """\
Run Python that calls tools, to move or filter data without reading it. You get only the last \
expression and what is printed.

rows = await call_tool("db__query", {"sql": "select * from orders"})
late = [[r["id"], r["city"]] for r in rows if r["days"] > 30]
await call_tool("sheet__write", {"rows": late})
len(late)

call_tool gives structuredContent, else the text as JSON, else the text (raw=True: the whole \
result), and raises on an error. A search hit's "returns" is its shape. SQL rows often come as a \
repr: use ast.literal_eval. asyncio.gather runs calls at once.
Has json, re, csv, io, math, datetime, collections, itertools, statistics. No files, network, \
yield, @property, Exception subclasses, urllib or zoneinfo."""
_SCHEMA = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}


class RunScript:
    """Owns the sandbox, which is imported and started for the first script."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._sandbox: Sandbox | None = None
        self.builtin = Builtin(
            name=RUN_SCRIPT,
            describe=_describe,
            run=self._run,
            via_call_tool=False,
            enabled=lambda settings: settings.scripts is not None,
        )

    async def close(self) -> None:
        if self._sandbox is not None:
            await self._sandbox.close()

    async def _run(self, call: CallState) -> Json:
        refuse_request_state(call.request.params)
        if not isinstance(code := (call.arguments or {}).get("code"), str) or not code.strip():
            raise Refusal(f'{RUN_SCRIPT} needs "code": the Python to run, as a string.')
        try:
            from toolsearch.proxy.calls.script_caller import ScriptCaller
            from toolsearch.scripts.sandbox import Sandbox
        except ImportError as error:
            raise ToolsearchError(
                f"Scripts need pydantic-monty, which has no build for some platforms: {error}."
            ) from None
        self._sandbox = self._sandbox or Sandbox()
        limits = call.view.settings.scripts or ScriptLimits()
        return await ScriptCaller(self._pipeline, call, code, limits).result(self._sandbox)


def _describe(view: View) -> Json:
    reads = view.profile.read_only
    return {
        "name": RUN_SCRIPT,
        "description": _DESCRIPTION,
        "inputSchema": _SCHEMA,
        "annotations": {"readOnlyHint": reads, "destructiveHint": not reads, "openWorldHint": True},
    }
