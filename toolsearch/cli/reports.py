"""The status as JSON and as lines, for `status` and `index`."""

from toolsearch.catalog.text import one_line
from toolsearch.downstream.logs import log_path
from toolsearch.protocol.messages import Json
from toolsearch.proxy.status import ServerReport, Status

_MAX_NAMED = 10


def as_document(found: Status) -> Json:
    search = found.search
    return {
        "mode": str(found.view.settings.mode),
        "deferred": found.view.deferred,
        "reason": found.reason,
        "tools": found.tools,
        "upfrontTokens": round(found.upfront_tokens),
        "residentTokens": round(found.view.resident_tokens),
        "search": search
        and {
            "kind": "hybrid" if search.semantic else "lexical",
            "model": search.model,
            "problem": search.problem,
        },
        "servers": [
            {
                "name": server.name,
                "state": server.state,
                "tools": server.tools,
                "tokens": round(server.tokens),
                "alwaysLoaded": server.always_loaded,
                "asksToBeLoaded": server.asks_to_be_loaded,
                "held": server.held,
                "changed": server.changed,
                "error": server.error,
                "problems": server.problems,
                "log": str(log_path(server.name)),
            }
            for server in found.servers
        ],
        "notices": found.notices,
    }


def remarks(server: ServerReport) -> list[str]:
    name = one_line(server.name)
    lines = [server.error.replace("\n", "\n    ")] if server.error else []
    if server.state == "failed":
        lines.append(f"    Log: {log_path(server.name)}")
    lines += [f'Server "{name}": {problem}.' for problem in server.problems]
    if server.held:
        lines.append(
            f'Server "{name}": held as new or changed: {_some(server.held)}. '
            "See `toolsearch changes`."
        )
    if server.changed:
        lines.append(
            f'Server "{name}": changed since it was approved: {_some(server.changed)}. '
            "See `toolsearch changes`."
        )
    if server.asks_to_be_loaded:
        lines.append(
            f'Server "{name}" asks that these always be loaded: {_some(server.asks_to_be_loaded)}. '
            'To grant that, set "alwaysLoad": "requested".'
        )
    return lines


def _some(names: tuple[str, ...]) -> str:
    rest = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(map(one_line, names[:_MAX_NAMED])) + rest
