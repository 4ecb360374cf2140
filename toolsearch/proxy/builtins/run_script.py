"""`run_script`: runs a model's Python, so that data moves between tools without it."""

from toolsearch.catalog.names import RUN_SCRIPT
from toolsearch.config.settings import ScriptLimits
from toolsearch.deferral.view import View
from toolsearch.protocol.eras import refuse_request_state
from toolsearch.protocol.messages import (
    Json,
)
from toolsearch.proxy.builtins.read_result import shorten
from toolsearch.proxy.calls.builtin import Builtin
from toolsearch.proxy.calls.call import CallState, Refusal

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


async def _run(call: CallState) -> Json:
    refuse_request_state(call.request.params)
    if not isinstance(code := (call.arguments or {}).get("code"), str) or not code.strip():
        raise Refusal(f'{RUN_SCRIPT} needs "code": the Python to run, as a string.')
    from toolsearch.proxy.calls.script_caller import ScriptCaller  # Not needed for the start.

    limits = call.view.settings.scripts or ScriptLimits()
    call.result = await ScriptCaller(call, code, limits).result()
    return await shorten(call)


def _describe(view: View) -> Json:
    reads = view.profile.read_only
    return {
        "name": RUN_SCRIPT,
        "description": _DESCRIPTION,
        "inputSchema": _SCHEMA,
        "annotations": {"readOnlyHint": reads, "destructiveHint": not reads, "openWorldHint": True},
    }


BUILTIN = Builtin(
    RUN_SCRIPT,
    _describe,
    _run,
    via_call_tool=False,
    enabled=lambda settings: settings.scripts is not None,
)
