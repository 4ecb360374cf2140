"""The stages that every tool call passes, whoever makes it.

A stage stops a call by raising `ToolsearchError`, which becomes a result with `isError`.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from toolsearch.downstream.interfaces import ServerFailure, ServerRun
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json, RpcError, list_at
from toolsearch.protocol.plain import NOT_RUN
from toolsearch.proxy.calls.call import Builtin, CallState, Refusal, ToolCall, text_result
from toolsearch.proxy.calls.checks import authorize, check_again, check_arguments, confirm
from toolsearch.proxy.calls.links import Links
from toolsearch.proxy.calls.paging import page_result, parse_unless_paged
from toolsearch.proxy.calls.record import CallRecord, reason_of, record_of
from toolsearch.proxy.calls.recorder import Recorder
from toolsearch.proxy.calls.resolving import resolve
from toolsearch.proxy.calls.result_shapes import ResultShapes
from toolsearch.proxy.search.searcher import Searcher
from toolsearch.proxy.servers.registry import Registry
from toolsearch.proxy.session import Session

_RELIST_SECONDS = 10
_log = logging.getLogger(__name__)


class Pipeline:
    """Each stage is handed what it needs here, and reads what earlier stages set in the call."""

    def __init__(
        self, registry: Registry, searcher: Searcher, builtins: Mapping[str, Builtin]
    ) -> None:
        self._registry, self._searcher, self._builtins = registry, searcher, builtins
        storage = registry.storage
        self.links, self.shapes = Links(), ResultShapes(storage)
        self.recorders: list[Callable[[CallRecord], None]] = [Recorder(storage, registry.mask)]
        """Told of every call that has ended."""
        self._stages: tuple[Callable[[CallState], Awaitable[None] | None], ...] = (
            partial(resolve, registry, searcher),
            authorize,
            check_arguments,
            confirm,
            self._execute,
            partial(parse_unless_paged, storage),
            self.links.rewrite_result,
            self._learn,
            self.shapes.note,
            partial(page_result, storage),
        )

    async def run(self, session: Session, request: ToolCall) -> Json:
        """The tool's result, or one with `isError` that says why not. Raises `RpcError`."""
        call = CallState(session, request, self._registry.view_of(session), request.name)
        outcome, reason = "cancelled", ""
        try:
            for stage in self._stages:
                if waiting := stage(call):
                    await waiting
            outcome = call.outcome
            return call.result
        except Exception as error:
            outcome = "refused" if isinstance(error, Refusal) else "failed"
            reason = reason_of(error)
            if not isinstance(error, ToolsearchError):
                raise
            return text_result(str(error), is_error=True)
        finally:
            self._record(call, outcome, reason)

    async def check_name(self, session: Session, request: ToolCall) -> None:
        """Raises the `Refusal` that the call would get for its name. Nothing runs."""
        call = CallState(session, request, self._registry.view_of(session), request.name)
        await resolve(self._registry, self._searcher, call)
        authorize(call)

    async def _execute(self, call: CallState) -> None:
        if call.tool.builtin and (run := self._builtins[call.tool.name].run):
            call.result = await run(call)
        elif call.view.is_skill(call.tool):
            call.result = await self._read_skill(call)
        else:
            call.result = await self._send(call)

    async def _send(self, call: CallState) -> Json:
        session, caller, server = call.session, call.request.caller, call.tool.server
        params = {k: v for k, v in call.request.params.items() if k not in ("task", "arguments")}
        params["name"] = call.tool.name
        if call.arguments is not None:
            params["arguments"] = call.arguments

        def before_sending(run: ServerRun) -> Json:
            call.run = run
            check_again(call, self._registry.view_of(session))
            return call.tool.raw

        try:
            connection = self._registry.pool.connection_for(server, caller)
        except ServerFailure as failure:
            raise ServerFailure(f"{NOT_RUN} {failure}") from None
        supervisor = connection.supervisor
        if call.tool.claims_read_only and session.memory.has_lost(server) and supervisor.session:
            # After a loss, only a tool that still only reads may run.
            await asyncio.wait([supervisor.relist(["tools"])], timeout=_RELIST_SECONDS)
        try:
            result = await connection.request(
                "tools/call", params, caller, before_sending, partial(setattr, call, "sent", True)
            )
        except RpcError as error:
            self.links.note_mentions(call.view, session.identity, server, error.answer(None))
            if call.run:
                session.memory.answered(server, call.run)
            if call.advice:
                raise RpcError(error.code, f"{error.message}\n{call.advice}", error.data) from None
            raise
        if call.run:
            session.memory.answered(server, call.run)
        if call.advice and result.get("isError"):
            result["content"] = [*list_at(result, "content"), *text_result(call.advice)["content"]]
        return result

    async def _read_skill(self, call: CallState) -> Json:
        from toolsearch.skills.reading import read_skill  # Most configs have no skills.

        folder = self._registry.snapshot.skills.folders[call.tool.name]
        file = (call.arguments or {}).get("file")
        try:
            return await asyncio.to_thread(read_skill, folder, file)
        except ToolsearchError as error:
            if not file:
                raise
            raise Refusal(str(error), recorded='The skill cannot give that "file".') from None

    def _learn(self, call: CallState) -> None:
        """Counts a successful call, and pairs it with the search that led to it."""
        session, tool = call.session, call.tool
        if tool.builtin or call.outcome != "ok":
            return
        self._registry.storage.count_call(tool.server, tool.name, session.identity)
        if call.request.from_script:  # Such a call may be any step of the job, so it is no lesson.
            self._searcher.learning.end_searches(session)
        else:
            self._registry.used.count_call(session.identity, tool.server)
            self._searcher.learn_from_call(session, call.view, tool)

    def _record(self, call: CallState, outcome: str, reason: str) -> None:
        if call.request.on_end:
            call.request.on_end(call)
        record = None
        for recorder in self.recorders:
            try:
                recorder(record := record or record_of(call, outcome, reason))
            except Exception:  # The tool may have run, and its result must not be lost.
                _log.exception("A call could not be recorded.")
