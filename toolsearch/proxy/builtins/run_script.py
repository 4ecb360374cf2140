"""`run_script`: runs a model's Python, so that data moves between tools without it."""

from toolsearch.catalog.names import RUN_SCRIPT
from toolsearch.config.settings import ScriptLimits
from toolsearch.deferral.view import View
from toolsearch.protocol.eras import refuse_request_state
from toolsearch.protocol.messages import (
    Json,
)
from toolsearch.proxy.builtins.builtin import Builtin
from toolsearch.proxy.builtins.read_result import shorten
from toolsearch.proxy.call import CallState, Refusal

_DESCRIPTION = """\
Run Python that calls tools, to move or filter data without reading it. You get only the last \
expression and what is printed.

rows = await call_tool("db__query", {"sql": "select * from orders"})
late = [[r["id"], r["city"]] for r in rows if r["days"] > 30]
await call_tool("sheet__write", {"rows": late})
len(late)

call_tool gives structuredContent, else the text parsed as JSON, else the text, and raises on an \
error. A search hit's "returns" is its shape. asyncio.gather runs calls at once. Read a Python \
repr with ast.literal_eval, CSV with csv.DictReader(text.splitlines()).
Has json, re, math, datetime, collections, itertools, statistics. No files, network, del, yield, \
@property, Exception subclasses, next(x for ...), return_exceptions, io, operator or urllib."""
_SCHEMA = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}


async def _run(call: CallState) -> Json:
    refuse_request_state(call.request.params)
    if not isinstance(code := (call.arguments or {}).get("code"), str) or not code.strip():
        raise Refusal(f'{RUN_SCRIPT} needs "code": the Python to run, as a string.')
    from toolsearch.proxy.script_caller import ScriptCaller  # Not needed for the start.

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
