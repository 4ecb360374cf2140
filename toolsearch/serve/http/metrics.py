"""`/metrics`. It needs no token, so it names no identity, server or tool: the log does that."""

from collections.abc import Callable

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from starlette.responses import Response

from toolsearch.catalog.names.public import SEARCH_TOOLS
from toolsearch.proxy.calls.record import CallRecord
from toolsearch.proxy.core import ProxyCore
from toolsearch.serve.http.limits import OpenRequests
from toolsearch.serve.process import LogWriter

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Metrics:
    """The Prometheus counters and gauges of one replica."""

    def __init__(self, core: ProxyCore, requests: OpenRequests, log: LogWriter) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._responses = Counter(
            "toolsearch_http_responses", "Responses of /mcp.", ["status"], registry=registry
        )
        self._calls = Counter(
            "toolsearch_calls", "Searches and calls.", ["kind", "outcome"], registry=registry
        )
        self._seconds = Histogram(
            "toolsearch_call_seconds",
            "The time that searches and calls took.",
            ["kind"],
            buckets=_BUCKETS,
            registry=registry,
        )

        def is_semantic() -> bool:
            return core.searcher.indexer.complete is not None

        def failing() -> int:
            return len({s.server.name for s in core.pool.supervisors() if s.fault})

        database = core.storage.store.database
        gauges: dict[str, tuple[str, Callable[[], float]]] = {
            "open_requests": ("Calls and streams that are open.", lambda: len(requests)),
            "tools": ("Tools in the catalog.", lambda: len(core.snapshot.indexed.tools)),
            "server_processes": ("Running stdio servers.", lambda: core.pool.processes),
            "failing_servers": ("Servers that are down for some identity.", failing),
            "semantic_search": ("1 while search uses vectors, not only keywords.", is_semantic),
            "dropped_log_lines": ("Lines lost as stderr was not read.", lambda: log.dropped),
            "store_up": ("1 while the index's database is in use.", lambda: database.durable),
        }
        for name, (meaning, read) in gauges.items():
            Gauge(f"toolsearch_{name}", meaning, registry=registry).set_function(read)

    def count_response(self, status: int) -> None:
        self._responses.labels(status).inc()

    def count_call(self, call: CallRecord) -> None:
        kind = "search" if call.tool == SEARCH_TOOLS else "call"
        self._calls.labels(kind, call.outcome).inc()
        self._seconds.labels(kind).observe(call.seconds)

    def page(self) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)
