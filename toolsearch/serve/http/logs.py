"""The service's log: one JSON object a line, on stderr."""

import json
import logging
from datetime import UTC, datetime

from toolsearch.proxy.calls.record import CallRecord
from toolsearch.serve.http.replies import Denial

_log = logging.getLogger(__name__)


class _JsonLines(logging.Formatter):
    """Formats a record, with its `fields`, as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            **getattr(record, "fields", {}),
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)  # In ASCII, so that no server's text can forge a line.


def log_as_json() -> None:
    logging.captureWarnings(True)
    # Java's client offers HTTP/2 with every request. uvicorn answers it, but logs two warnings.
    logging.getLogger("uvicorn.error").addFilter(
        lambda record: not str(record.msg).startswith(("Unsupported upgrade", "No supported WebS"))
    )
    for handler in logging.getLogger().handlers:
        handler.setFormatter(_JsonLines())


def log_call(call: CallRecord) -> None:
    fields = {
        "event": "call",
        "identity": call.identity,
        "server": call.server,
        "tool": call.tool,
        "outcome": call.outcome,
        "seconds": round(call.seconds, 4),
    }
    _log.info("A call ended.", extra={"fields": fields})


def log_denial(denial: Denial, identity: str) -> None:
    fields = {"event": "denial", "identity": identity, "status": denial.status}
    _log.info("%s", denial, extra={"fields": fields})
