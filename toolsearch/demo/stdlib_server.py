"""One demo server, on stdio: `python -m toolsearch.demo.stdlib_server NAME`."""

import inspect
import itertools
import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

from toolsearch.demo.functions import TAKES_BYTES, functions_of
from toolsearch.protocol.messages import METHOD_NOT_FOUND, Json, RpcError, encode

_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}
_MAX_ITEMS = 1000


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """By the name that a client uses. A method of `str` takes its text as the first."""
    return {
        "text" if name == "self" else name: parameter
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def _definition(name: str, function: Callable[..., Any]) -> Json:
    parameters = _parameters(function)
    properties = {
        key: {"type": _TYPES[type(p.default)], "default": p.default}
        if type(p.default) in _TYPES
        else {}
        for key, p in parameters.items()
    }
    required = [key for key, p in parameters.items() if p.default is p.empty]
    return {
        "name": name,
        "description": inspect.getdoc(function),
        "inputSchema": {"type": "object", "properties": properties, "required": required},
        "annotations": {"readOnlyHint": True, "openWorldHint": False},
    }


def definitions(server: str) -> list[Json]:
    return [_definition(*item) for item in functions_of(server).items()]


def _call(function: Callable[..., Any], arguments: Json) -> str:
    by_name = dict(arguments)
    in_order = [
        by_name.pop(key, p.default)
        for key, p in _parameters(function).items()
        if p.kind is p.POSITIONAL_ONLY
    ]
    value = function(*in_order, **by_name)
    if isinstance(value, Iterator):
        value = list(itertools.islice(value, _MAX_ITEMS))
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    value = getattr(value, "_asdict", lambda: value)()
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def _answer(server: str, method: str, params: Json) -> Json:
    if method == "initialize":
        info = {"name": f"stdlib-{server}", "version": sys.version.split()[0]}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "ping":
        return {}
    if method == "tools/list":
        return {"tools": definitions(server)}
    if method != "tools/call":
        raise RpcError(METHOD_NOT_FOUND, "Method not found")
    arguments = params.get("arguments") or {}
    if server in TAKES_BYTES:
        arguments = {k: v.encode() if isinstance(v, str) else v for k, v in arguments.items()}
    try:
        text, failed = _call(functions_of(server)[params["name"]], arguments), False
    except Exception as error:
        text, failed = f"{type(error).__name__}: {error}", True
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def _serve(server: str) -> None:
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if "id" not in request:
            continue
        try:
            result = _answer(server, request["method"], request.get("params") or {})
            answer = {"jsonrpc": "2.0", "id": request["id"], "result": result}
        except RpcError as error:
            answer = error.answer(request["id"])
        sys.stdout.buffer.write(encode(answer) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve(sys.argv[1])
